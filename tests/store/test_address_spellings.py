"""The store and the checkpoint opener read addresses alike."""

import traceback
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url

from contextsage import ConfigurationError, ContextSageError, ProvenanceStore
from contextsage._util.addresses import read_address
from contextsage.sources.connect import open_checkpoints
from tests.databases import PASSWORD
from tests.store.builders import KEY, entry, record


def use_as_store(address):
    with ProvenanceStore(address, key=KEY) as store:
        record(store, entry("s"))
        return store.location


def use_as_checkpoints(address):
    with open_checkpoints(address, "create") as checkpoints:
        assert not checkpoints.holds("t")
        return checkpoints.location


each_use = pytest.mark.parametrize("use", [use_as_store, use_as_checkpoints])


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://",
        "postgres://ann:p%40ss%2F@db.example:6432/app?sslmode=require",
        "postgresql://ann:a?b#c:d+e@db.example/app",
        "postgresql://ann@one:5432,two:5433/app?target_session_attrs=read-write",
        "postgresql://one:5433,two/app",
        "postgresql://[::1]:5433/my%20app",
        "postgresql://%2Frun%2Fpostgresql/app",
        "postgresql:///app?host=/run/postgresql&port=5433",
        "postgresql://db.example:5432/app?user=ann@corp&password=a+b",
        "postgresql://db.example/app?ssl=true&options=-c%20TimeZone%3DGMT+1",
    ],
)
def test_a_url_of_libpqs_means_what_it_means_to_libpq(url):
    assert read_address(url, "it").server == conninfo_to_dict(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://ann:a/b?c%zz@db.example:6432/app",
        "postgresql+psycopg://ann:123/b@db.example/app",
        "postgresql+psycopg://ann@corp:secret@db.example/app",
        "postgresql+psycopg://ann@db.example/app@home",
        "postgresql+psycopg://ann@/app?host=one:5432&host=two:5433",
        "postgresql+psycopg://ann@/app?host=::1&application_name=my+app&sslmode=",
    ],
)
def test_a_url_of_sqlalchemys_means_what_it_means_to_sqlalchemy(url):
    parsed = make_url(url)
    _, expected = parsed.get_dialect()().create_connect_args(parsed)

    settings = read_address(url, "it", plus_is_space=True).server
    assert settings == {name: str(value) for name, value in expected.items()}


@each_use
@pytest.mark.parametrize(
    "spelling",
    [
        "postgres+asyncpg://postgres:{password}@127.0.0.1:{port}/{name}?options=-c+jit%3Doff",
        "postgresql:///{name}?host=127.0.0.1:{port}&user=postgres&password={password}",
        "postgresql://postgres:{password}@127.0.0.1,127.0.0.1/{name}?port={port}",
    ],
)
def test_both_open_a_server_by_either_spelling(postgres_server, postgres_url, use, spelling):
    port, name = postgres_server.port, postgres_url.rpartition("/")[2]
    location = use(spelling.format(password=PASSWORD, port=port, name=name))

    assert location.startswith(f"postgresql://postgres@127.0.0.1:{port}")
    assert location.endswith(f":{port}/{name}")


@each_use
@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("host-a=1.db", "host-a=1.db"),
        ("./host=a.db", "host=a.db"),
        (" sqlite+aiosqlite:///a.db?timeout=3 ", "a.db"),
        ("sqlite:///a%20b.db", "a b.db"),
        ("sqlite:///file:a.db?uri=true", "a.db"),
        ("sqlite://", None),
        (":memory:", None),
    ],
)
def test_both_open_the_same_sqlite_database(tmp_path, use, address, name):
    assert use(address) == (str(tmp_path / name) if name else ":memory:")
    assert [path.name for path in tmp_path.iterdir()] == ([name] if name else [])


@each_use
def test_a_file_with_an_escape_in_its_name_is_still_found_by_its_url(use):
    assert use("a%20b.db") == use("sqlite:///a%20b.db")
    assert not Path("a b.db").exists()


@each_use
@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:{secret}@{server}/postgres",
        "postgresql://{server}/postgres?user=ann@corp&password={secret}",
        "postgresql://{server}?password={secret}@x",
        "postgresql://ann:a@{secret}@{server}/postgres",
        "postgresql://ann:a@b/{secret}@{server}/postgres",
        "postgresql://ann:1/{secret}@b@{server}/postgres",
        "postgresql://ann:{secret}/postgres",
        "postgresql://ann:{secret}%00@{server}/postgres",
        "postgresql://ann@{server}/postgres&password={secret}",
        "postgresql://ann:{secret}@{server}/postgres?no_such_setting=1",
        "postgresql:/ann:{secret}@{server}/postgres",
        "jdbc:postgresql:/ann:{secret}@{server}/postgres",
        "sqlite:///postgresql://ann:{secret}@{server}/postgres",
        "user=ann;password={secret}",
        "host=127.0.0.1 password={secret}",
        "mysql://root:{secret}@{server}/app",
    ],
)
def test_no_error_shows_a_password(postgres_server, tmp_path, use, address):
    secret = "not-the-password"
    with pytest.raises(ContextSageError) as raised:
        use(address.format(secret=secret, server=f"127.0.0.1:{postgres_server.port}"))

    assert secret not in "".join(traceback.format_exception(raised.value))
    assert "\n" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []


def test_an_address_does_not_show_its_password_in_a_traceback_of_variables():
    assert "secret" not in repr(read_address("postgresql://ann:secret@db.example/app", "it"))


@each_use
@pytest.mark.parametrize("address", [" ", "sqlite://audit.db", "oracle://127.0.0.1/app"])
def test_both_refuse_an_unusable_address(use, address):
    with pytest.raises(ConfigurationError):
        use(address)
