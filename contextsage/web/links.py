"""Builds the address of each view. An address never holds a conversation's words."""

import base64
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from contextsage.errors import ContextSageError, NotFoundError
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.records import Finding
from contextsage.store.api import ProvenanceStore, scope_of
from contextsage.store.internal import RecordLog

Parameter = str | int | Iterable[str] | None

# For a store whose key is not at hand. Its searches' addresses then last as long as the process.
_PROCESS_KEY = Fingerprinter(secrets.token_bytes(32))


class Links(NamedTuple):
    """Builds addresses below the path at which the application is mounted."""

    base: str

    def page(self, path: str = "", fragment: str = "", /, **parameters: Parameter) -> str:
        """Addresses a view. Parameters without a value are left out."""
        given = {name: one for name, one in parameters.items() if one is not None}
        query = urlencode(given, doseq=True, errors="replace")
        return f"{self.base}/{path}{'?' * bool(query)}{query}{'#' * bool(fragment)}{fragment}"

    def of(self, thread_id: str) -> "ThreadLinks":
        """Returns the addresses within one thread."""
        return ThreadLinks(self, thread_id)


class ThreadLinks:
    """Gives the shared templates the addresses within one thread."""

    is_static = False

    def __init__(self, links: Links, thread_id: str) -> None:
        self._links, self.thread_id = links, thread_id

    def page(self, view: str = "", fragment: str = "", /, **parameters: Parameter) -> str:
        """Addresses one of the thread's views, by default its story."""
        path = f"thread/{view}" if view else "thread"
        return self._links.page(path, fragment, id=self.thread_id, **parameters)

    def message(self, number: int) -> str:
        """Addresses a message in the story, by its number."""
        return self.page("", f"m{number}", at=number)

    def message_with_id(self, message_id: str | None) -> str:
        """Addresses a message in the story by its ID, or else the list of calls."""
        return self.page("find", message=message_id) if message_id else self.calls()

    def moment(self, number: int) -> str:
        """Addresses a whole message, with what the agent had then."""
        return self.page("message", at=number)

    def summary(self, summary_id: str) -> str:
        """Addresses a compaction."""
        return self.page("summary", summary=summary_id)

    def sentence(self, summary_id: str, number: int) -> str:
        """Addresses a summary with one sentence chosen."""
        return self.page("summary", f"sentence-{number}", summary=summary_id, sentence=number)

    def finding(self, finding: Finding) -> str:
        """Addresses a summary with the sentence of a finding chosen."""
        return self.page("summary", "chosen", summary=finding.summary_id, until=finding.span[0] + 1)

    def value(self, fact_id: str) -> str:
        """Addresses a fact by its keyed hash."""
        return self.page("value", fact=fact_id)

    def calls(self) -> str:
        """Addresses the list of calls."""
        return self.page("calls")

    def checks(self) -> str:
        """Addresses the findings and the checks."""
        return self.page("checks")

    def requests(self) -> str:
        """Addresses the user's messages."""
        return self.page("", "messages", show="user")


def seal_query(store: ProvenanceStore, query: str) -> str:
    """Encrypts searched words for an address, so that no access log or history can show them."""
    return _make_cipher(store).encrypt(query.encode("utf-8", "replace")).decode().rstrip("=")


def unseal_query(store: ProvenanceStore, sealed: str) -> str:
    """Returns the words that were sealed in the same scope."""
    padded = sealed + "=" * (-len(sealed) % 4)
    try:
        return _make_cipher(store).decrypt(padded.encode("utf-8", "replace")).decode()
    except InvalidToken:
        raise NotFoundError("this search's address is not valid here, so search again") from None


def _make_cipher(store: ProvenanceStore) -> MultiFernet:
    keys = [_PROCESS_KEY]
    with suppress(ContextSageError):
        keys = list(RecordLog(store).keys())
    scope = scope_of(store)
    audience = ascii((sorted(scope.owned), scope.carried)).encode()
    derived = (key.sign("explorer-search", audience) for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(one)) for one in derived])
