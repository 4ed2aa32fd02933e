"""SQLite accepts the URI of every kind of path."""

import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from contextsage._util import addresses
from contextsage._util.sqlite_files import sqlite_uri


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\files\audit logs\a#1.db"), "file:////files/audit%20logs/a%231.db"),
        (PureWindowsPath(r"\\localhost\share\a.db"), "file:////localhost/share/a.db"),
        (PureWindowsPath(r"C:\data\a.db"), "file:///C:/data/a.db"),
        (PurePosixPath("/data/a?.db"), "file:///data/a%3F.db"),
    ],
)
def test_a_uri_names_no_host(path, uri):
    assert sqlite_uri(path) == uri
    assert sqlite_uri(path, "mode=ro") == f"{uri}?mode=ro"


def test_sqlite_opens_the_uri_of_a_unc_path(tmp_path):
    # On POSIX, //tmp/folder is /tmp/folder, so the first folder can play the server.
    path = PureWindowsPath(f"/{tmp_path}/a b.db")
    assert path.drive.startswith("\\\\")

    with closing(sqlite3.connect(sqlite_uri(path, "mode=rwc"), uri=True)) as connection:
        connection.execute("CREATE TABLE t (x)")

    assert (tmp_path / "a b.db").is_file()


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file://files/share/a.db", "//files/share/a.db"),
        ("file:////files/share/a.db", "//files/share/a.db"),
        ("file://localhost/data/a.db", "/data/a.db"),
    ],
)
def test_a_uri_that_is_read_keeps_its_server(uri, path):
    assert addresses.read_address(f"sqlite:///{uri}?uri=true", "it").file == Path(path)


def test_on_windows_a_uri_with_a_drive_loses_its_first_slash(monkeypatch):
    monkeypatch.setattr(addresses, "PurePath", PureWindowsPath)

    assert addresses.sqlite_address("file:///C:/a.db", None).file == Path("C:/a.db").absolute()
