"""Quotes what one summary lost: the user's instructions, edited files, and its findings."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress

from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.edits import list_edited_files
from contextsage.analysis.calls.effects import judge_effect
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.passages import read_passages
from contextsage.analysis.scan.tokens import find_whole
from contextsage.analysis.statements.detect import is_lasting
from contextsage.analysis.types import Passage
from contextsage.ingest.logs.results import QuotedFinding
from contextsage.records import Compaction, FactKind
from contextsage.search.rewording import find_reworded
from contextsage.sources.base import Snapshot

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
        reworded = find_reworded(instructions, [self._summary, *kept])
        gone = [one for one, is_kept in zip(instructions, reworded, strict=True) if not is_kept]
        return gone, list(filter(is_lasting, compress(instructions, reworded)))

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


def _list_edited(passages: Sequence[Passage]) -> Iterator[str]:
    """Yields the file of each edit that went through."""
    waiting: dict[str | None, Call] = {}
    for passage in passages:
        for call_id, name, arguments in passage.calls:
            waiting[call_id] = Call(name, arguments, judge_effect(name, arguments, None), 0)
        for call_id, span, failed in passage.results:
            if (call := waiting.pop(call_id, None)) is None:
                continue
            paths = list_edited_files(call.name, call.arguments)
            call.result, call.has_error_status = passage.text[slice(*span)], failed
            if paths and not call.verdict:
                yield from paths
