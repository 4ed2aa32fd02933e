"""Lists what the calls tried to do, in the words with which a summary would tell of it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from contextsage.analysis.calls.arguments import strip_command
from contextsage.analysis.calls.call import FAILED, NO_RESULT, PREVIEW, REFUSED, Call
from contextsage.analysis.calls.effects import Effect, split_name
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.holdings import spell
from contextsage.analysis.scan.tokens import find_identifiers, find_whole

_VERBS = {
    # The verbs of tools' names, then the participles, then the nouns.
    "cancel": ("cancel", "cancell?ed", "cancell?ation|cancel"),
    "return": ("return", "returned", "return"),
    "exchange": ("exchange swap", "exchanged|swapped", "exchange|swap"),
    "refund": ("refund", "refunded", "refund"),
    "change": (
        "change update modify edit set move reschedule switch patch upgrade rebook",
        "changed|updated|modified|moved|rescheduled|switched|patched|upgraded|rebooked",
        "change|update|modification|move|switch|upgrade",
    ),
    "book": ("book reserve schedule", "booked|reserved|scheduled", "booking|reservation"),
    "create": ("create open", "created|opened", "creation"),
    "delete": ("delete remove drop", "deleted|removed|dropped", "deletion|removal"),
    "send": ("send notify reply", "sent|emailed|notified", "e-?mail|message|notification|reply"),
    "pay": ("pay charge", "paid|charged", "payment|charge"),
    "transfer": ("transfer", "transferred", "transfer"),
    "deploy": ("deploy release publish", "deployed|released|published", "deploy(?:ment)?|release"),
    "approve": ("approve", "approved", "approval"),
    "submit": ("submit file", "submitted|filed", "submission"),
    "close": ("close", "closed", "closure"),
    "merge": ("merge", "merged", "merge"),
    "push": ("push", "pushed", "push"),
    "commit": ("commit", "committed", "commit"),
    "restart": ("restart reboot", "restarted|rebooted", "restart|reboot"),
    "rollback": ("rollback revert", "rolled back|reverted", "rollback|revert"),
    "install": ("install", "installed", "install(?:ation)?"),
    "scale": ("scale", "scaled", "scaling"),
    "block": ("block freeze lock suspend", "blocked|frozen|locked|suspended", "block|freeze"),
    "revoke": ("revoke", "revoked", "revocation"),
    "assign": ("assign", "assigned", "assignment"),
    "upload": ("upload", "uploaded", "upload"),
}
PARTICIPLES = {verb: forms[1] for verb, forms in _VERBS.items()}
NOUNS = {verb: forms[2] for verb, forms in _VERBS.items()}
TEST = "test"

_VERB_OF = {word: verb for verb, forms in _VERBS.items() for word in forms[0].split()}
_TEST_RUN = re.compile(r"\b(?:pytest|jest|vitest|tox|rspec|phpunit|unittest|runtests|test)\b")
_COMPOUND = re.compile(r"&&|[;|\n]")
_EARLIER_CALL = re.compile(r"- ([^\s(]+)\((.*)\)(?:: (.*))?")
_STILL_OPEN = re.compile(
    r"requested|pending|queued|processing|initiated|progress|awaiting|accepted"
)
_DID_NOT_HAPPEN = {FAILED: "failed", PREVIEW: "was only a preview", REFUSED: "was refused"}


class Attempt(NamedTuple):
    """A call that may have changed something."""

    tool: str
    verbs: frozenset[str]
    arguments: str
    """They are in small letters."""
    shortfall: str
    """This says why nothing came of it. It is empty if it worked, or may have."""
    has_worked: bool
    is_final: bool = False
    """It is true if nothing in the result says that the work is still to be completed."""

    @property
    def has_failed(self) -> bool:
        """This tells whether it was more than a preview, and came to nothing."""
        return self.shortfall not in ("", _DID_NOT_HAPPEN[PREVIEW])

    @property
    def subject(self) -> str:
        """This is the first ID among its arguments, which is usually what it acts on."""
        return next(find_identifiers(self.arguments), "")

    def is_about(self, ids: Iterable[str]) -> bool:
        """Tells whether its arguments hold one of the IDs."""
        return any(find_whole(self.arguments, spell(one), as_part=True) >= 0 for one in ids)


def list_attempts(evidence: Evidence) -> list[Attempt]:
    """Lists the attempts in order: an earlier summary's, the replaced ones, then the kept ones."""
    kept = (
        Attempt(name, frozenset(_VERBS), repr(arguments).casefold(), "", False)
        for passage in evidence.kept
        for _, name, arguments in passage.calls
    )
    calls = (call for call in evidence.calls if call.effect is not Effect.LOOKUP)
    return [*_read_earlier(evidence), *map(_read_call, calls), *kept]


def _read_call(call: Call) -> Attempt:
    verbs, shortfall = _find_verbs(call.name), _DID_NOT_HAPPEN.get(call.verdict, "")
    if command := call.command:
        words = command[:2_000].split()
        verbs = frozenset(_VERB_OF[word] for word in words if word in _VERB_OF)
        verbs |= {TEST} if _TEST_RUN.search(command[:2_000]) else set()
        if _COMPOUND.search(strip_command(command)):  # any part may have failed
            shortfall = ""
    has_worked = not call.verdict and call.outcome.startswith("ok") and not command
    is_final = not _STILL_OPEN.search((call.result or "")[:20_000].lower())
    arguments = repr(call.arguments).casefold()
    return Attempt(call.name, verbs, arguments, shortfall, has_worked, is_final)


def _read_earlier(evidence: Evidence) -> Iterator[Attempt]:
    for found in filter(None, map(_EARLIER_CALL.fullmatch, evidence.earlier_calls)):
        tool, arguments, outcome = found[1], found[2].casefold(), found[3] or NO_RESULT
        shortfalls = (text for start, text in _DID_NOT_HAPPEN.items() if outcome.startswith(start))
        is_final = not _STILL_OPEN.search(outcome.lower())
        yield Attempt(
            tool, _find_verbs(tool), arguments, next(shortfalls, ""), outcome[:2] == "ok", is_final
        )


def _find_verbs(tool: str) -> frozenset[str]:
    """Only the first verb counts: `cancel_transfer` transfers nothing."""
    words = split_name(tool)
    verbs = [_VERB_OF[word] for word in words if word in _VERB_OF]
    return frozenset(verbs[:1] or ([TEST] if {"test", "tests"} & set(words) else []))
