"""Throwaway database servers, as a pytest plugin. Each xdist worker starts its own."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

PASSWORD = "throwaway-server-password"
_MISSING = "is not installed, so its tests DID NOT RUN"


def find_program(name):
    """Debian keeps the server programs off the PATH, and .ci/run puts MongoDB in the checkout."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders.append(Path(__file__).parents[1] / ".venv-mongodb" / "bin")
    path = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders), "/usr/sbin"])
    return shutil.which(name, path=path)


class Server:
    """A program that listens on a free loopback port, with its files in a folder of its own."""

    runs_as_root = False

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="contextsage-server-"))
        self._user = {"user": "nobody"} if os.geteuid() == 0 and not self.runs_as_root else {}
        if self._user:
            shutil.chown(self.folder, **self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def is_ready(self):
        import psycopg

        with contextlib.suppress(psycopg.OperationalError):
            return bool(self.execute("SELECT 1"))
        return False

    def start(self):
        log = self.folder / "log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                self.command(), stdout=output, stderr=output, cwd=self.folder, **self._user
            )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            if self.is_ready():
                return
            time.sleep(0.05)
        raise RuntimeError(f"the server did not start:\n{log.read_text()}")

    def stop(self):
        if self._process is not None:
            self._process.send_signal(self.stop_signal)
            self._process.wait()


class PostgresServer(Server):
    stop_signal = signal.SIGINT  # ends the open sessions instead of waiting for them

    def __init__(self, *, durable=False):
        super().__init__()
        self._durable = durable
        self._numbers = itertools.count(1)

    def command(self):
        data = self.folder / "data"
        if not data.exists():
            (self.folder / "password").write_text(PASSWORD)
            options = ["--auth=password", "--pwfile=password", "--no-sync", "--no-locale"]
            subprocess.run(
                [find_program("initdb"), "-D", data, "-U", "postgres", "-E", "UTF8", *options],
                check=True,
                stdout=subprocess.DEVNULL,
                cwd=self.folder,
                **self._user,
            )
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
        }
        return [find_program("postgres"), "-D", data, *(f"--{k}={v}" for k, v in settings.items())]

    @contextlib.contextmanager
    def database(self):
        """The name of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        try:
            yield name
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


class PgBouncer(Server):
    """In transaction mode, with so few server connections that clients must share them."""

    stop_signal = signal.SIGKILL  # a shell's background jobs ignore SIGQUIT

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres

    def command(self):
        (self.folder / "users").write_text(f'"postgres" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = plain\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\n"
        )
        return [find_program("pgbouncer"), "pgbouncer.ini"]


class MongoServer(Server):
    stop_signal = signal.SIGKILL  # its files are thrown away, so it need not close them
    runs_as_root = True  # another user may not be able to read the checkout

    def __init__(self):
        super().__init__()
        self._numbers = itertools.count(1)

    def url(self):
        return f"mongodb://127.0.0.1:{self.port}"

    def command(self):
        options = ["--bind_ip=127.0.0.1", "--nounixsocket", "--wiredTigerCacheSizeGB=0.25"]
        return [find_program("mongod"), f"--port={self.port}", f"--dbpath={self.folder}", *options]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextlib.contextmanager
    def database(self):
        """The name of a new, empty database."""
        from pymongo import MongoClient

        name = f"test_{next(self._numbers)}"
        try:
            yield name
        finally:
            with MongoClient(self.url()) as client:
                client.drop_database(name)


def _require(program, name):
    if find_program(program) is None:
        if os.environ.get("CI"):
            pytest.fail(f"{name} is not installed, and CI may not skip its tests")
        pytest.skip(f"{name} {_MISSING}")


def pytest_terminal_summary(terminalreporter):
    reasons = {str(report.longrepr[-1]) for report in terminalreporter.stats.get("skipped", ())}
    for reason in sorted(reason for reason in reasons if _MISSING in reason):
        terminalreporter.write_sep("!", reason.removeprefix("Skipped: "), red=True, bold=True)


@pytest.fixture(scope="session")
def postgres_server():
    _require("initdb", "PostgreSQL")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    _require("pgbouncer", "PgBouncer")
    with PgBouncer(postgres_server) as server:
        yield server


@pytest.fixture(scope="session")
def mongodb_server():
    _require("mongod", "MongoDB")
    with MongoServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """A new, empty PostgreSQL database."""
    with postgres_server.database() as name:
        yield postgres_server.url(name)


@pytest.fixture
def pgbouncer_url(pgbouncer, postgres_server):
    """A new, empty PostgreSQL database behind PgBouncer."""
    with postgres_server.database() as name:
        yield pgbouncer.url(name)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'provenance.db'}"
    return request.getfixturevalue(f"{request.param}_url")
