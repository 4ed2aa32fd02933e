"""The ways to name a database."""

import subprocess
from pathlib import Path

import pytest
from sqlalchemy import create_engine, event, text

from contextsage import ConfigurationError, ProvenanceStore, StoreError
from tests.databases import PASSWORD
from tests.store.builders import KEY, engine_for, entry, everything_read, generations, record


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_each_spelling_of_a_servers_url_works_and_hides_the_password(postgres_url, scheme):
    with ProvenanceStore(postgres_url.replace("postgresql", scheme, 1), key=KEY) as store:
        record(store, entry("s"))

        assert store.verify().records == 1
        assert store.location == postgres_url.replace(f":{PASSWORD}", "")
        assert PASSWORD not in repr(store)


@pytest.mark.parametrize("name", ["a.db", "new/folder/a.db", "100% ü #1?.db"])
def test_a_path_names_exactly_that_file(tmp_path, name):
    with ProvenanceStore(name, key=KEY) as store:
        record(store, entry("s"))

    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


def test_the_default_store_is_the_environments_or_a_folder_that_git_ignores(monkeypatch):
    subprocess.run(["git", "init", "--quiet"], check=True)
    with ProvenanceStore(key=KEY) as store:
        record(store, entry("s"))

    assert Path(store.location) == Path(".contextsage/provenance.db").absolute()
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", "sqlite:///named.db")
    assert Path(ProvenanceStore().location).name == "named.db"


@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}], ids=str)
def test_an_applications_engine_is_borrowed_and_its_writes_stay_whole(database_url, options):
    engine, disposed = engine_for(database_url, **options), []
    event.listen(engine, "engine_disposed", disposed.append)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE threads (name TEXT)"))
    with ProvenanceStore(engine, key=KEY) as store:
        record(store, *generations("t"))
        with pytest.raises(StoreError):
            record(store, entry("bad", "new", key_id="0" * 16))
        checked = store.verify()

    assert (checked.ok, checked.threads, disposed) == (True, 1, [])
    engine.dispose()


@pytest.mark.parametrize("address", ["", 7, "sqlite://audit.db", "oracle://127.0.0.1/app"])
def test_an_unusable_address_is_refused_at_construction(address):
    with pytest.raises(ConfigurationError):
        ProvenanceStore(address)


def test_an_async_engine_is_refused():
    with pytest.raises(ConfigurationError, match="sync"):
        ProvenanceStore(create_engine("postgresql+psycopg_async://127.0.0.1/app"))


def test_a_file_that_was_deleted_is_made_anew_and_not_written_to_unseen(tmp_path):
    with ProvenanceStore("a.db", key=KEY) as store:
        record(store, entry("old"))
        for path in tmp_path.iterdir():
            path.unlink()
        record(store, entry("new"))

    with ProvenanceStore("a.db") as later:
        assert [one.summary_id for one in later.history("t")] == ["new"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_file_opened_read_only_answers_every_query_and_takes_no_write(filled, database_url):
    with ProvenanceStore(f"{database_url}?mode=ro", key=KEY) as reader:
        assert everything_read(reader) == everything_read(filled)
        with pytest.raises(StoreError, match="readonly"):
            record(reader, entry("s"))
