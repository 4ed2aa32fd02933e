"""From passages to their facts and their folded text."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence

from contextsage.analysis.facts.conflicts import Conflicts
from contextsage.analysis.facts.corrections import Corrections
from contextsage.analysis.facts.fields import KeyKinds
from contextsage.analysis.facts.gathering import Gatherer
from contextsage.analysis.facts.inventions import Sources
from contextsage.analysis.facts.ledger import Ledger, Use
from contextsage.analysis.facts.requirements import Requirements
from contextsage.analysis.facts.restating import CHARACTERS_PER_TOKEN, Restater
from contextsage.analysis.facts.secrets import MASK, Secret, blanked, find_secrets
from contextsage.analysis.facts.values import without_escapes
from contextsage.analysis.folding.folder import Folder
from contextsage.analysis.folding.routes import Parser
from contextsage.analysis.passages import SENTENCE_KINDS, Finding, Invention, Passage, Preservation
from contextsage.analysis.units import ContentKind, Folded, Policy
from contextsage.errors import ConfigurationError
from contextsage.fingerprints import normalize
from contextsage.records import FactKind, Limit, Role

# The share of the replaced tokens that restated facts may take, then the least and the most.
_BUDGETS = {
    Policy.BALANCED: (0.25, 800, 4_000),
    Policy.MAXIMUM_PRESERVATION: (0.4, 1_600, 8_000),
    Policy.MAXIMUM_COMPRESSION: (0.1, 400, 1_500),
}
_INSTRUCTORS = frozenset({Role.USER, Role.SYSTEM})
_SHORTEST_HIDDEN_SECRET = 4


class _Folds:
    """What is kept of the passages' folds. A history can have very many, so it is little."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.kinds: set[ContentKind] = set()
        self.replaced = 0
        self.skipped: set[Limit] = set()
        self._starts: dict[int, list[int]] = {}

    def add(self, fold: Folded) -> None:
        if len(fold.units) > 1:
            self._starts[len(self.texts)] = [unit.start for unit in fold.units]
        self.texts.append(fold.text)
        self.skipped |= fold.skipped
        for unit in fold.units:
            self.kinds.add(unit.kind)
            self.replaced += unit.replacement is not None

    def units_holding(self, findings: Iterable[Finding]) -> int:
        starts = self._starts
        return len(
            {
                (index, bisect_right(starts[index], start)) if index in starts else index
                for finding in findings
                for index, start, _ in finding.mentions
            }
        )


class Analysis:
    """What one batch of passages holds."""

    def __init__(
        self, passages: Sequence[Passage], folds: _Folds, ledger: Ledger, policy: Policy
    ) -> None:
        self._candidates = [
            one for one in ledger.by_key.values() if one.mentions or one.inherited or one.must_keep
        ]
        self.findings: list[Finding] = list(self._candidates)
        self.folded = folds.texts
        self.content_kinds = {kind.value for kind in folds.kinds}
        self.compacted_units = folds.replaced
        self.must_preserve_units = folds.units_holding(f for f in self.findings if f.must_keep)
        self.skipped = folds.skipped | ({Limit.MENTIONS} if ledger.overflowed else set())
        self._policy = policy
        self._restater = Restater(self._candidates, [passage.text for passage in passages])
        self._sources = Sources(passages, {one.key for one in self._candidates})

    def default_budget(self, replaced_tokens: int) -> int:
        """A share of what is replaced, but never too little for what was required before."""
        share, least, most = _BUDGETS[self._policy]
        inherited = (one for one in self._candidates if one.inherited and one.must_keep)
        required = sum(len(one.text) + 2 for one in inherited) // CHARACTERS_PER_TOKEN
        return min(max(int(replaced_tokens * share), least, required), most)

    def preserve(
        self, summary: str, budget: int, count: Callable[[str], int], quoted: str = ""
    ) -> Preservation:
        """Which findings `summary` holds, and an appendix of others within `budget` tokens.

        `quoted` is other text that will stand beside the summary.
        """
        return self._restater.preserve(summary, quoted, budget, count)

    def inventions(self, summary: str) -> list[Invention]:
        """The identifiers of `summary` that no passage holds."""
        return self._sources.inventions(summary)


class Analyzer:
    """Holds settings alone, so one instance serves any number of threads at once."""

    def __init__(
        self,
        *,
        policy: str = Policy.BALANCED,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
        code_languages: Iterable[str] | None = None,
        routes: Mapping[str | re.Pattern[str], Parser] | None = None,
        fence_routes: Mapping[str, Parser] | None = None,
    ) -> None:
        if policy not in list(Policy):
            raise ConfigurationError(f"policy must be one of {', '.join(Policy)}, not {policy!r}")
        self._policy = Policy(policy)
        self._requirements = Requirements(identifier_patterns)
        self.folder = Folder(self._policy, code_languages, routes, fence_routes)

    def analyze(self, passages: Sequence[Passage]) -> Analysis:
        """Finds the facts of `passages`, and folds each one's content."""
        ledger = Ledger()
        for passage in passages:
            for carried in passage.carried or ():
                ledger.inherit(carried)
        kinds, folds = KeyKinds(), _Folds()
        gatherer, conflicts = Gatherer(ledger, kinds), Conflicts(ledger, kinds)
        corrections = Corrections(ledger)
        conflicts.inherit()
        secrets: set[str] = set()
        for index, passage in enumerate(passages):
            role, text, echo = passage.role, passage.text, passage.echo
            if role == "summary":  # only what it carries is known to be true
                folds.add(Folded(text[: passage.content_end], ()))
                continue
            _, units, skipped = fold = self.folder.fold(text[: passage.content_end])
            folds.add(fold)
            if skipped and Limit.MESSAGE_SIZE in skipped:
                continue
            ledger.passage = None if echo else index
            if found := find_secrets(text):
                text = _without_secrets(text, found, ledger, secrets)
            text = without_escapes(text)
            fields = gatherer.read(passage, text, units)
            self._requirements.read(text, units, ledger)
            if role in _INSTRUCTORS and not echo:
                corrections.read(passage, text, units)
            if fields and not echo:
                conflicts.read(index, text, fields, role == "user")
        gatherer.find_words(passages)
        conflicts.settle()
        self._requirements.settle(ledger)
        _demote_inventions(passages, ledger)
        _hide_repeats(secrets, ledger)
        return Analysis(passages, folds, ledger, self._policy)


def _without_secrets(text: str, secrets: list[Secret], ledger: Ledger, seen: set[str]) -> str:
    """Indexes the keys, so that a leak can be traced, and blanks them and the passwords."""
    for start, end, guessable in secrets:
        seen.add(text[start:end])
        if not guessable and (key := ledger.note(text[start:end], start, Use.ASIDE)):
            key.kind = FactKind.SECRET
    return blanked(text, secrets)


def _hide_repeats(secrets: set[str], ledger: Ledger) -> None:
    """A secret that was recognized in one place may stand bare in another."""
    telling = [text for text in secrets if len(text) >= _SHORTEST_HIDDEN_SECRET]
    if not telling:
        return
    keys = {normalize(text) for text in telling}
    anywhere = re.compile("|".join(map(re.escape, sorted(telling, key=len, reverse=True)[:200])))
    for key, candidate in list(ledger.by_key.items()):
        if candidate.kind is FactKind.SECRET:
            candidate.must_keep = False
        elif candidate.kind in SENTENCE_KINDS:
            masked = anywhere.sub(MASK, candidate.text)
            if masked != candidate.text:
                del ledger.by_key[key]
                candidate.text, candidate.key = masked, normalize(masked)
                ledger.by_key.setdefault(candidate.key, candidate)
        elif key in keys or any(not one.isalpha() for one in anywhere.findall(candidate.text)):
            del ledger.by_key[key]
        elif candidate.state:
            candidate.state = {k: v for k, v in candidate.state.items() if not anywhere.search(v)}


def _demote_inventions(passages: Sequence[Passage], ledger: Ledger) -> None:
    """An invention does not become a fact because the agent read it in a summary and used it."""
    for passage in passages:
        for text in passage.unsourced:
            candidate = ledger.spelled(text)
            first = candidate.mentions[0][0] if candidate and candidate.mentions else None
            if candidate and (first is None or passages[first].role is Role.ASSISTANT):
                candidate.must_keep, candidate.use = False, Use.ASIDE
