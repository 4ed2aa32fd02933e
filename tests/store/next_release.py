"""Makes up the next release from a copy of the package, and runs functions under it.

Its schema has one more nullable column in every table, and one more table of a record's rows. The
column comes first in the live definitions and last in the database, so no position stays the same.
"""

import copyreg
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

from sqlalchemy import Engine, event, func, select

from contextsage import ProvenanceStore, SchemaError
from contextsage.store import append
from contextsage.store.api import database_of
from contextsage.store.db import migrate, tables
from contextsage.store.internal import RecordLog
from tests.store.builders import KEY, READS, everything_read, generations, record

ROOT = Path(__file__).parents[2]
NEXT = f"{int(migrate.REVISION) + 1:04}"

_ADDED_COLUMNS = f"""
_released_table = _table


def _table(name, doc, key, *items, **options):
    extra = _column("extra", Text, "Made up", nullable=True, added_in="{NEXT}")
    return _released_table(name, doc, key, extra, *items, **options)


revisions = _table("""
_ADDED_TABLE = f"""
notes = _owned_table(
    "notes", "Made up", compactions, ("number",), _column("number", Integer, ""), added_in="{NEXT}"
)
PARTS = (notes, *PARTS)
"""
_REVISION = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{NEXT}", "{migrate.REVISION}"


def upgrade():
    for table in {list(tables.metadata.tables)}:
        op.add_column(table, sa.Column("extra", sa.Text))
    op.create_table(
        "contextsage_notes",
        sa.Column("thread_key", sa.BigInteger, primary_key=True),
        sa.Column("sequence", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("extra", sa.Text),
    )
    op.execute(
        "INSERT INTO contextsage_revisions (revision, oldest_code) "
        f"VALUES ('{{revision}}', '{{down_revision}}')"
    )
"""
_PROGRAM = """
import pickle, sys
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


def build(folder):
    """Writes the release into `folder`."""
    for name in ("contextsage", "migrations"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / "migrations" / "versions" / f"{NEXT}_made_up.py").write_text(_REVISION)
    schema = folder / "contextsage" / "store" / "db"
    _replace(schema / "migrate.py", f'REVISION = "{migrate.REVISION}"', f'REVISION = "{NEXT}"')
    _replace(schema / "tables.py", "\nrevisions = _table(", _ADDED_COLUMNS)
    with (schema / "tables.py").open("a") as file:
        file.write(_ADDED_TABLE)


def _replace(path, old, new):
    before, after = path.read_text().split(old)
    path.write_text(before + new + after)


def run(folder, function, *arguments):
    """Calls one of the functions below in a process that imports the release in `folder`."""
    done = subprocess.run(
        [sys.executable, "-c", _PROGRAM],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])},
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def read_everything(url):
    """Returns every read's answer, each table's added values, and the number of added rows."""
    with ProvenanceStore(url, key=KEY) as store:
        answers = everything_read(store)
        with database_of(store).reading() as connection:
            added_values = {
                name: connection.scalars(select(table.c.extra)).all()
                for name, table in tables.metadata.tables.items()
            }
            joined = select(func.count(), func.count(tables.notes.c.number))
            counts = connection.execute(joined.outerjoin_from(tables.compactions, tables.notes))
            return answers, added_values, tuple(counts.one())


def statements_of(url, names):
    """Returns the SQL that the named reads send, with its parameters."""
    copyreg.pickle(memoryview, lambda view: (bytes, (bytes(view),)))  # SQLite binds bytes so
    seen = []
    event.listen(Engine, "before_cursor_execute", lambda *call: seen.append(call[2:4]))
    with ProvenanceStore(url, key=KEY) as store:
        for name in names:
            READS[name](store)
    return seen


def write_after_reading(url):
    """Returns the errors of each kind of write, and the revision that the store is left at."""
    writes = [
        lambda: RecordLog(store).fingerprinter(create=True),
        lambda: record(store, *generations("v")),
        lambda: store.forget("u"),
    ]
    errors = []
    with ProvenanceStore(url, key=KEY) as store:
        store.threads()
        for write in writes:
            try:
                write()
            except SchemaError as error:
                errors.append(str(error))
        return errors, store.upgrade().before


def upgrade_and_continue(url):
    """Returns every read's answer after the upgrade, and after more was written and erased."""
    with ProvenanceStore(url, key=KEY) as store:
        store.threads()  # the stand-ins of this read must not outlive it
        assert store.upgrade().after == migrate.REVISION
        upgraded = everything_read(store)
        record(store, *generations("t", 5), *generations("v"))
        store.forget("v")
        return upgraded, everything_read(store)


def write_the_additions(url):
    """Records thread "v" with a note and with a value in each added column, and erases "u"."""
    compaction_row, part_rows = append.compaction_row, append.part_rows

    def later_row(entry):
        return {**compaction_row(entry), "extra": "later"}

    def later_parts(entry):
        parts = {**part_rows(entry), tables.notes.name: {"number": [0]}}
        return {
            table: {**rows, "extra": ["later"] * len(next(iter(rows.values())))}
            for table, rows in parts.items()
            if rows
        }

    with (
        ProvenanceStore(url, key=KEY) as store,
        mock.patch.multiple(append, compaction_row=later_row, part_rows=later_parts),
    ):
        store.upgrade()
        record(store, *generations("v", 1))
        store.forget("u")
        return store.verify()
