"""Names SQLite files by URI, and keeps them out of git and deleted rows out of them."""

import sqlite3
from pathlib import Path, PurePath

DEFAULT_FOLDER = Path(".contextsage")
"""The default store and the demo's checkpoints are in this folder, which git ignores."""


def sqlite_uri(path: PurePath, query: str = "") -> str:
    """Returns the URI by which SQLite opens an absolute path."""
    uri = path.as_uri()
    if not uri.startswith("file:///"):
        # SQLite refuses a host in a URI, so the server of a Windows UNC path goes into the path.
        uri = uri.replace("file://", "file:////", 1)
    return f"{uri}?{query}" if query else uri


def make_folder(folder: Path) -> None:
    """Creates a database's folder, and makes git ignore it if it is the default one.

    It holds a key and may hold conversations, which must not be committed by accident.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == DEFAULT_FOLDER.name and not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def purge_deleted_rows(connection: sqlite3.Connection) -> bool:
    """Rewrites the file and truncates its log, and returns whether both succeeded."""
    # `secure_delete` is not enough: a page that was split keeps stale copies of its rows.
    try:
        connection.execute("VACUUM")
        [(blocked, *_)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.OperationalError:  # in use, or no room for the copy that VACUUM makes
        return False
    return not blocked
