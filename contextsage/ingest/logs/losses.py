"""Quotes what one summary lost: the user's instructions, edited files, and its findings."""

import re
from collections.abc import Iterator, Sequence

from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.effects import judge_effect
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.passages import read_passages
from contextsage.analysis.scan.tokens import find_whole
from contextsage.analysis.statements.detect import is_lasting
from contextsage.analysis.text.sentences import find_sentences
from contextsage.analysis.types import Passage
from contextsage.ingest.logs.results import QuotedFinding
from contextsage.records import Compaction, FactKind
from contextsage.search.index import SearchIndex
from contextsage.search.query import TermWeight, parse_query
from contextsage.sources.base import Snapshot

_ENOUGH_WORDS = 0.5
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_FOLDERS = re.compile(r".*[/\\]", re.DOTALL)


class Losses:
    """Compares a readable summary with what it replaced. `record` is that of `snapshot`.

    Without `secrets`, it reads the messages for them when it first quotes one.
    """

    def __init__(
        self, snapshot: Snapshot, summary: str, record: Compaction, secrets: KnownSecrets | None
    ) -> None:
        self._known = secrets or KnownSecrets()
        self._snapshot, self._summary, self._record = snapshot, summary, record
        self._passages = read_passages(snapshot.messages)
        replaced = set(snapshot.replaced)
        self._kept = [one for at, one in enumerate(self._passages) if at not in replaced]

    def quote_findings(self) -> list[QuotedFinding]:
        """Lists the record's findings with their texts."""
        return [
            QuotedFinding(
                kind=one.kind, text=self._secrets.hide_in_new(self._summary[slice(*one.span)])
            )
            for one in self._record.findings
        ]

    def sort_instructions(self, carried: Sequence[str]) -> tuple[list[str], list[str]]:
        """Lists the instructions that are gone, and the lasting ones that are still in view.

        The record counts a paraphrase as dropped too, and knows nothing of those instructions that
        an earlier summary `carried`.
        """
        texts = {
            one.id: its.text
            for one, its in zip(self._snapshot.messages, self._passages, strict=True)
        }
        said = sorted(
            (mention.ordinal, mention.start, mention.end, texts[mention.message_id])
            for fact in self._record.facts
            if fact.kind is FactKind.INSTRUCTION
            for mention in fact.mentions[-1:]
            if mention.message_id in texts
        )
        quoted = (self._secrets.hide(text, start, end) for _, start, end, text in said)
        if not (instructions := list(dict.fromkeys([*carried, *quoted]))):
            return [], []
        kept = [one.text[slice(*span)] for one in self._kept for span in one.sent]
        pieces = [piece for text in (self._summary, *kept) for piece in _split_into_passages(text)]
        with SearchIndex(pieces) as index:
            gone = dict.fromkeys(one for one in instructions if not _has_most_words(index, one))
        return list(gone), [one for one in instructions if one not in gone and is_lasting(one)]

    def list_files(self) -> list[str]:
        """Lists the edited files whose names are no longer in view."""
        edited = _list_edited([self._passages[at] for at in self._snapshot.replaced])
        in_view = "\n".join([self._summary, *(one.text for one in self._kept)])
        return [
            self._secrets.hide(path)
            for path in dict.fromkeys(edited)
            if find_whole(in_view, _FOLDERS.sub("", path), as_part=True) < 0
        ]

    @property
    def _secrets(self) -> KnownSecrets:
        if not self._known.has_learned:
            self._known.learn(self._passages)
        return self._known


def _split_into_passages(text: str) -> list[str]:
    """Gives each sentence together with the next, since a paraphrase may take two."""
    spans = list(find_sentences(text))
    return [
        text[start:end]
        for (start, _), (_, end) in zip(spans, [*spans[1:], *spans[-1:]], strict=True)
    ]


def _has_most_words(index: SearchIndex, instruction: str) -> bool:
    terms = [one for one in parse_query(instruction) if one.weight is TermWeight.WHOLE]
    holders = [index.find_holders(term) for term in terms]
    most = max((sum(at in its for its in holders) for at in set().union(*holders)), default=0)
    return most >= len(terms) * _ENOUGH_WORDS


def _list_edited(passages: Sequence[Passage]) -> Iterator[str]:
    """Yields the file of each edit that went through."""
    waiting: dict[str | None, Call] = {}
    for passage in passages:
        for call_id, name, arguments in passage.calls:
            waiting[call_id] = Call(name, arguments, judge_effect(name, arguments, None), 0)
        for call_id, span, failed in passage.results:
            if (call := waiting.pop(call_id, None)) is None:
                continue
            patch = str(call.arguments.get("input")) if "patch" in call.name else call.command
            paths = [call.edited_file] if call.edited_file else _PATCHED_FILE.findall(patch or "")
            call.result, call.has_error_status = passage.text[slice(*span)], failed
            if paths and not call.verdict:
                yield from map(str.strip, paths)
