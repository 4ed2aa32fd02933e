"""Admits to `contextsage serve` only those who have the link that it printed."""

import ipaddress
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from contextsage.formats.labels import Labels

_FOREIGN_HOST = "This explorer does not answer under that host name. See --allow-host."
_NO_TOKEN = (
    "This explorer is private. Open the whole link that `contextsage serve` printed when it "
    "started: it has a token, which changes with each start."
)


def is_loopback(host: str) -> bool:
    """Tells whether a name or an address can be reached from this machine alone."""
    address = _read_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


class TokenGate:
    """Serves as `authorize`. It trades the link's token for a cookie, and takes it off the address.

    A page of another site can have its own name resolve to this machine, so a name is refused
    unless it is among `names`. An address cannot be misused in that way.
    """

    def __init__(self, port: int, names: Iterable[str] = (), *, is_public: bool = False) -> None:
        self.token = secrets.token_urlsafe(32)
        # Cookies ignore ports, and two explorers must not sign each other out.
        self._cookie = f"contextsage-{port}"
        self._names, self._is_public = {name.lower() for name in names}, is_public

    def __call__(self, request: Request) -> Labels | Response:
        if not self._knows_host(request.headers.get("host", "")):
            return PlainTextResponse(_FOREIGN_HOST, 421)
        if self._is_token(request.query_params.get("token")):
            bare = request.url.remove_query_params("token")
            path = f"/{bare.path.lstrip('/')}"  # two slashes would name another site
            response = RedirectResponse(f"{path}?{bare.query}" if bare.query else path, 303)
            response.set_cookie(self._cookie, self.token, httponly=True, samesite="lax")
            return response
        if self._is_token(request.cookies.get(self._cookie)):
            return {}
        return PlainTextResponse(_NO_TOKEN, 403)

    def _knows_host(self, header: str) -> bool:
        try:
            host = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        is_own_address = self._is_public and _read_address(host) is not None
        return "@" not in header and (is_loopback(host) or host in self._names or is_own_address)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode("utf-8", "replace"), self.token.encode())


def _read_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
