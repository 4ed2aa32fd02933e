"""Alembic from the repository, and code and schema of different ages."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from alembic.config import main as alembic_main
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from contextsage import ProvenanceStore, SchemaError
from contextsage.store.db import migrate, tables
from tests.store.builders import KEY, READS, all_rows, edit, editing, entry, record

ROOT = Path(__file__).parents[2]
NEXT = f"{int(migrate.REVISION) + 1:04}"


def alembic(url, *arguments, root=ROOT):
    alembic_main(["--raiseerr", "-c", str(root / "alembic.ini"), "-x", f"url={url}", *arguments])


def table_names(url):
    with editing(url) as connection:
        return set(inspect(connection).get_table_names())


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Stands in for a release that has one more revision, made from the repository's template."""
    root = tmp_path / "release"
    shutil.copytree(ROOT / "migrations", root / "migrations")
    shutil.copy(ROOT / "alembic.ini", root)
    alembic("unused", "revision", "--rev-id", NEXT, "--message", "next", root=root)
    [script] = root.glob(f"migrations/versions/{NEXT}_*.py")

    @contextmanager
    def running(oldest_code=NEXT):
        allowed = f"OLDEST_CODE = {oldest_code!r}"
        script.write_text(script.read_text().replace("OLDEST_CODE = revision", allowed))
        with monkeypatch.context() as patch:
            patch.setattr(migrate, "REVISION", NEXT)
            patch.setattr(migrate, "migrations_folder", lambda: root / "migrations")
            yield

    return running


def test_the_code_knows_the_newest_revision():
    assert ScriptDirectory(str(migrate.migrations_folder())).get_heads() == [migrate.REVISION]


def test_alembic_upgrades_checks_and_downgrades_beside_an_applications_tables(database_url):
    edit(database_url, "CREATE TABLE orders (id INTEGER)")
    alembic(database_url, "upgrade", "head")
    alembic(database_url, "check")
    assert table_names(database_url) == {"orders", tables.VERSION_TABLE, *tables.metadata.tables}

    for summary_id in ("before the downgrade", "after it"):
        with ProvenanceStore(database_url, key=KEY) as store:
            record(store, entry(summary_id))
            assert store.verify().records == 1
        alembic(database_url, "downgrade", "base")
        assert table_names(database_url) == {"orders", tables.VERSION_TABLE}


def test_alembic_check_notices_a_missing_index(filled, database_url):
    edit(database_url, "DROP INDEX contextsage_facts_by_id")

    with pytest.raises(Exception, match="contextsage_facts_by_id"):
        alembic(database_url, "check")


def test_the_alembic_command_runs_in_the_repository_on_the_environments_database(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", str(tmp_path / "100%.db"))
    subprocess.run([sys.executable, "-m", "alembic", "upgrade", "head"], cwd=ROOT, check=True)

    with ProvenanceStore() as store:
        assert store.upgrade().before == migrate.REVISION


def test_alembic_writes_sql_that_makes_a_working_store(postgres_url, capsys):
    alembic(postgres_url, "upgrade", "head", "--sql")
    assert table_names(postgres_url) == set()
    edit(postgres_url, capsys.readouterr().out)

    alembic(postgres_url, "check")
    with ProvenanceStore(postgres_url, key=KEY) as store:
        record(store, entry("s"))
        assert store.verify().records == 1


def test_a_schema_that_is_too_new_is_refused_even_by_a_worker_that_was_running(
    filled, database_url, next_release
):
    with next_release(), ProvenanceStore(database_url) as newer:
        newer.upgrade()
    before = all_rows(database_url)

    calls = [lambda s: record(s, entry("s")), lambda s: s.forget("t"), lambda s: s.upgrade()]
    for call in (*calls, *READS.values()):
        with pytest.raises(SchemaError, match=rf"\({NEXT}\) is too new.*upgrade ContextSage"):
            call(filled)
    assert all_rows(database_url) == before


def test_old_workers_keep_recording_when_the_new_schema_allows_them(
    filled, database_url, next_release
):
    with next_release(migrate.REVISION), ProvenanceStore(database_url) as newer:
        newer.upgrade()
    record(filled, entry("by an old worker"))

    checked = filled.verify()
    assert (checked.ok, checked.records) == (True, 7)
    assert filled.upgrade().after == NEXT


def test_a_revision_that_names_no_oldest_code_is_refused(filled, database_url):
    edit(database_url, f"UPDATE {tables.VERSION_TABLE} SET version_num = '{NEXT}'")

    with pytest.raises(SchemaError, match="too new"):
        filled.threads()


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_servers_schema_is_upgraded_only_on_request(filled, database_url, next_release):
    current = migrate.REVISION
    with next_release():
        with pytest.raises(SchemaError, match="run `contextsage db upgrade`"):
            record(filled, entry("s"))

        assert filled.upgrade().model_dump() == {"before": current, "after": NEXT}
        record(filled, entry("s"))
        assert filled.verify().records == 7


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_file_is_upgraded_by_a_write_and_never_by_a_read(filled, database_url, next_release):
    with next_release():
        assert len(filled.threads()) == 2
        assert NEXT not in str(all_rows(database_url)[tables.revisions.name])

        record(filled, entry("s"))
        assert filled.upgrade().before == NEXT
        assert filled.verify().records == 7


def test_a_store_that_lost_its_revision_does_not_pass_for_empty(filled, database_url):
    edit(database_url, f"DELETE FROM {tables.VERSION_TABLE}")

    for call in (filled.verify, filled.upgrade, lambda: record(filled, entry("s"))):
        with pytest.raises(SchemaError, match="no revision"):
            call()
