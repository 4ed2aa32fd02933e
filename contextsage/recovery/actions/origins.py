"""Remembers which message of a branch first gave each value that a call passes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.types import Passage
from contextsage.records import Role
from contextsage.recovery.actions.journal import Journal
from contextsage.recovery.actions.phrases import Phrase, PhraseFinder, spell
from contextsage.recovery.actions.results import Origin

_ORIGINS = {
    Role.USER: Origin.USER,
    Role.SYSTEM: Origin.SYSTEM,
    Role.ASSISTANT: Origin.AGENT,
    Role.TOOL: Origin.TOOL,
}
_INDEPENDENT = (Origin.USER, Origin.TOOL, Origin.SYSTEM)


class Leaf(NamedTuple):
    """Holds a value that has no others inside it, with the way to it and its own key."""

    path: str
    key: str
    value: Any
    siblings: Mapping[str, Any]
    """These fields stand beside it. One of them may say that it is a secret."""

    def mask(self, secrets: KnownSecrets) -> Any:
        """Gives the value without its secrets."""
        return secrets.hide_fields({**self.siblings, self.key: self.value})[self.key]


class Giver(NamedTuple):
    """Names the message that gave a value."""

    origin: Origin | None = None
    message_id: str | None = None
    order: int = 0


def list_values(arguments: Mapping[str, Any]) -> Iterator[Leaf]:
    """Yields each leaf of a call's arguments, in their order and at any depth."""
    stack = [Leaf("", "", arguments, {})] if arguments else []
    while stack:
        path, key, value, siblings = leaf = stack.pop()
        if isinstance(value, Mapping) and value:
            # Only a small record can be a form's field, and a large one would be copied too often.
            beside = {name: one for name, one in value.items() if isinstance(one, str)}
            beside = beside if len(beside) <= 8 else {}
            inner = [
                Leaf(f"{path}.{name}" if path else str(name), str(name), one, beside)
                for name, one in value.items()
            ]
        elif isinstance(value, list | tuple) and value:
            inner = [Leaf(f"{path}[{at}]", key, one, siblings) for at, one in enumerate(value)]
        else:
            yield leaf
            continue
        stack += reversed(inner)


class Origins:
    """Reads a branch's passages in order. `leaves` are all those that will be asked about."""

    def __init__(self, leaves: Iterable[Leaf], journal: Journal, *, is_whole: bool) -> None:
        spellings = (spell(leaf.key, leaf.value) for leaf in leaves)
        self._finder = PhraseFinder(phrase for one in spellings for phrase in one.phrases)
        self._journal, self._is_whole = journal, is_whole
        self._givers: dict[Phrase, Giver] = {}
        self._count = 0

    def read(self, passage: Passage, message_id: str | None, *, confirms: bool) -> None:
        """Takes in a passage. One that `confirms` an invention takes its summary's place."""
        self._count += 1
        found = [
            (phrase, origin)
            for text, origin in self._split_by_speaker(passage)
            for phrase in set(self._finder.find(text))
        ]
        # Whatever a tool then echoes, and in whichever words, the call had first.
        found += (
            (phrase, Origin.AGENT)
            for _, _, arguments in passage.calls
            for leaf in list_values(arguments)
            for phrase in spell(leaf.key, leaf.value).phrases
        )
        for phrase, origin in found:
            known = self._givers.get(phrase)
            if known is None or (confirms and known.origin is Origin.SUMMARY):
                giver = Giver(origin, message_id if origin else None, self._count)
                self._journal.put(self._givers, phrase, giver)

    def find(self, leaf: Leaf) -> Giver:
        """Gives the earliest message so far that holds the value, if that is no coincidence."""
        spellings = spell(leaf.key, leaf.value)
        givers = (self._givers[phrase] for phrase in spellings.phrases if phrase in self._givers)
        first = min(givers, key=lambda giver: giver.order, default=Giver())
        # A common value may have been given in words that are not recognized.
        return first if spellings.is_distinctive or first.origin in _INDEPENDENT else Giver()

    def _split_by_speaker(self, passage: Passage) -> Iterator[tuple[str, Origin | None]]:
        text = passage.text
        if passage.role is Role.SUMMARY:
            # It is the first to say a value only if none of the messages before it is missing.
            yield text, Origin.SUMMARY if self._is_whole else None
        elif passage.is_recall:
            yield text, None
        else:
            answers = passage.sent if passage.role is Role.TOOL else ()
            yield from ((text[slice(*span)], Origin.USER) for span in answers)
            for start, end, role in passage.divide():
                is_notice = role is Role.USER and not passage.sent  # the harness wrote it
                yield text[start:end], Origin.SYSTEM if is_notice else _ORIGINS.get(role)
            yield text[passage.content_end :], Origin.AGENT
