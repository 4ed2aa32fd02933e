"""Reads the address of a store or of a checkpoint database. No error repeats an address.

People copy URLs from SQLAlchemy's settings and from libpq's, so both spellings are accepted.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urlsplit

from contextsage.errors import ConfigurationError

_SCHEME = re.compile(r"(\w+)[\w+]*://")
# Taken for a path, a mistyped URL or a libpq string would put its password in a file name.
_MEANT_AS_URL = re.compile(r"^[\w+]{2,}:/|://|(?:^|\s)(?:host|dbname)\s*=")
_PASSWORD_IN_PATH = re.compile(r"(?<![\w/\\.-])password\s*=|:/+[^/:]*:[^/@]*@")
_PASSWORD_SETTING = re.compile(r"password(?:\s*=|%3D)")
_SQLITE_URL = re.compile(r"(?:[^/]*@)?(?P<host>[^/?]*)/?(?P<name>[^?]*)\??(?P<query>.*)")

_HOST = r"(?:\[[^\]/?@]+\]|[^\[:/?@,]*)(?::[0-9]*)?"
_HOSTS = rf"(?P<hosts>{_HOST}(?:,{_HOST})*)"
# An `@` before the first `=` is the rest of a password, which would be shown as the database.
_TAIL = r"(?:/(?P<dbname>[^?@]*))?(?:\?(?P<query>[^@=]*(?:=.*)?))?"
_POSTGRES_URLS = [
    # libpq looks for the user and the password only before the first `/`.
    re.compile(rf"(?:(?P<user>[^:/?@]*)(?::(?P<password>[^@/]*))?@)?{_HOSTS}{_TAIL}"),
    # SQLAlchemy also allows `@` in the user's name and `/` in the password.
    re.compile(rf"(?P<user>[^:/?]*)(?::(?P<password>[^@]*))?@{_HOSTS}{_TAIL}"),
    # Where there can be no password, the database's name may hold an `@`.
    re.compile(rf"(?!.*:.*@)(?:(?P<user>[^/?]*)@)?{_HOSTS}/(?P<dbname>[^?]*)\??(?P<query>.*)"),
]
_HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:]*))(?::([0-9]*))?")
_PORTS = re.compile(r"[0-9,]*")


@dataclass(frozen=True)
class DatabaseAddress:
    """Names a PostgreSQL server, else a SQLite file, else a SQLite database in memory."""

    server: Mapping[str, str] | None = field(default=None, repr=False)
    """These are libpq's connection settings, which may include a password."""
    file: Path | None = None
    read_only: bool = False

    @property
    def location(self) -> str:
        """Names the database to people: by its path, or by its URL without the password."""
        if self.server is None:
            return str(self.file or ":memory:")
        user, hosts, ports, name = (
            self.server.get(part, "") for part in ("user", "host", "port", "dbname")
        )
        servers = ",".join(
            (f"[{host}]" if ":" in host else quote(host, safe="")) + (port and f":{port}")
            for host, port in zip(hosts.split(","), _ports_for(hosts, ports), strict=False)
        )
        return f"postgresql://{user and quote(user, safe='') + '@'}{servers}{name and '/' + name}"


def read_address(text: str, subject: str, *, plus_is_space: bool = False) -> DatabaseAddress:
    """Reads a path, a SQLite URL or a PostgreSQL URL. Errors call the database `subject`.

    In a URL's query, `+` is a space to SQLAlchemy and a plus sign to libpq, so the caller chooses.
    """
    text = text.strip()
    if not text:
        raise ConfigurationError(f"the URL or path of {subject} is empty")
    scheme = _SCHEME.match(text)
    if scheme is None:
        address = None if _MEANT_AS_URL.search(text) else DatabaseAddress(file=_file_at(text))
    elif scheme[1] == "sqlite":
        address = _read_sqlite_url(text[scheme.end() :])
    elif scheme[1] in ("postgres", "postgresql"):
        address = _read_postgres_url(text[scheme.end() :], plus_is_space)
    else:
        raise ConfigurationError(f"{subject} must be on SQLite or PostgreSQL, not on {scheme[1]}")
    if address is None or _shows_password(address):
        raise unreadable_address(subject)
    return address


def unreadable_address(subject: str) -> ConfigurationError:
    """Returns the error that says how to write an address."""
    return ConfigurationError(
        f"the address of {subject} cannot be read: write a path, sqlite:///FILE or "
        "postgresql://USER:PASSWORD@HOST/NAME, with @ and / in a password as %40 and %2F"
    )


def sqlite_address(name: str, mode: object) -> DatabaseAddress:
    """Returns the address that a SQLite URL's database name and `mode` parameter stand for."""
    if not name or mode == "memory":
        return DatabaseAddress()
    path = _path_in_uri(name) if name.startswith("file:") else name
    return DatabaseAddress(file=_file_at(path), read_only=mode == "ro")


def _path_in_uri(uri: str) -> str:
    """Returns the path in a `file:` URI, which on Windows may have a drive or a server."""
    parts = urlsplit(uri)
    path = unquote(parts.path)
    if parts.netloc not in ("", "localhost"):
        return f"//{parts.netloc}{path}"
    return path[1:] if PurePath(path[1:]).drive.endswith(":") else path


def _file_at(name: str) -> Path | None:
    return None if name == ":memory:" else Path(name).expanduser().absolute()


def _shows_password(address: DatabaseAddress) -> bool:
    pattern = _PASSWORD_IN_PATH if address.server is None else _PASSWORD_SETTING
    return pattern.search(address.location) is not None


def _read_sqlite_url(text: str) -> DatabaseAddress | None:
    url = _SQLITE_URL.fullmatch(text)
    if url is None:
        return None
    if url["host"]:
        raise ConfigurationError("a SQLite URL has three slashes before its path: sqlite:///FILE")
    mode = dict(parse_qsl(url["query"])).get("mode")
    literal, decoded = (sqlite_address(name, mode) for name in (url["name"], unquote(url["name"])))
    # SQLAlchemy 2.1 decodes `%20` in a file's name and 2.0 does not, so either file may be meant.
    with suppress(OSError):
        if literal != decoded and literal.file and literal.file.exists():
            return literal
    return decoded


def _read_postgres_url(text: str, plus_is_space: bool) -> DatabaseAddress | None:
    url = next(filter(None, (pattern.fullmatch(text) for pattern in _POSTGRES_URLS)), None)
    if url is None:
        return None
    parts = url.groupdict("")
    settings = {name: unquote(parts.get(name, "")) for name in ("user", "password", "dbname")}
    hosts, settings["port"] = _split_hosts(parts["hosts"].split(","))
    settings["host"] = unquote(hosts)
    settings |= _read_query(parts["query"], plus_is_space)
    if not _PORTS.fullmatch(settings["port"]) or "\0" in "".join(settings.values()):
        return None
    if settings["port"]:
        settings["port"] = ",".join(_ports_for(settings["host"], settings["port"]))
    return DatabaseAddress(server={name: value for name, value in settings.items() if value})


def _read_query(query: str, plus_is_space: bool) -> dict[str, str]:
    given = defaultdict(list)
    for name, _, value in (pair.partition("=") for pair in query.split("&")):
        # Options are words with spaces between, so there a `+` may be the only way to write one.
        spaced = plus_is_space or (name == "options" and "%20" not in value)
        if value:
            given[unquote(name)].append(unquote_plus(value) if spaced else unquote(value))
    settings = {name: values[-1] for name, values in given.items()}
    if "host" in given:  # SQLAlchemy lists several servers as `host=a:5432&host=b:5433`
        settings["host"], ports = _split_hosts(",".join(given["host"]).split(","))
        if ports:
            settings.setdefault("port", ports)
    if settings.get("ssl") == "true":  # libpq takes this from JDBC
        del settings["ssl"]
        settings["sslmode"] = "require"
    return settings


def _split_hosts(servers: list[str]) -> tuple[str, str]:
    """Turns `host:port` pairs into libpq's comma-separated lists of hosts and of ports."""
    hosts, ports = [], []
    for server in servers:
        pair = _HOST_AND_PORT.fullmatch(server)  # an IPv6 address without brackets does not match
        hosts.append((pair[1] or pair[2]) if pair else server)
        ports.append((pair[3] or "") if pair else "")
    return ",".join(hosts), ",".join(ports) if any(ports) else ""


def _ports_for(hosts: str, ports: str) -> list[str]:
    """Lists the port of each host. A single port serves them all."""
    return ports.split(",") if "," in ports else [ports] * len(hosts.split(","))
