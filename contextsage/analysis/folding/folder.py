"""Divides a text into units by their kind, and shortens the repetitive ones."""

from collections.abc import Iterable, Iterator
from functools import partial

from contextsage.analysis.folding import thresholds
from contextsage.analysis.folding.blobs import SHORTEST_BLOB, without_blobs
from contextsage.analysis.folding.code import code_unit, find_code
from contextsage.analysis.folding.code_hints import (
    checked_languages,
    language_named,
    looks_like_code,
)
from contextsage.analysis.folding.fences import Fence, fences
from contextsage.analysis.folding.json_folding import find_inline_json, find_json_blocks
from contextsage.analysis.folding.json_spans import is_json
from contextsage.analysis.folding.logs import begins_as_log, find_logs, find_repetitions
from contextsage.analysis.folding.reading import Finder, Reading, divided
from contextsage.analysis.folding.routes import (
    FenceRoutes,
    Router,
    Routes,
    find_routed,
    parsed_unit,
)
from contextsage.analysis.folding.shortening import shortened
from contextsage.analysis.folding.tables import find_tables
from contextsage.analysis.units import ContentKind, Folded, Policy, Unit
from contextsage.errors import ConfigurationError
from contextsage.records import Limit

_DATA_FENCES = frozenset(
    {"", "text", "txt", "plain", "plaintext", "markdown", "md", "csv", "tsv", "table"}
    | {"log", "logs", "console", "output", "stdout", "stderr", "terminal", "shell-session"}
    | {"json", "jsonl", "ndjson", "jsonc", "json5"}
)
_DEEPEST_QUOTING = 3
_NOTHING = Folded("", ())


class Folder:
    """Holds settings alone, so one instance serves any number of threads at once."""

    def __init__(
        self,
        policy: Policy | str = Policy.BALANCED,
        code_languages: Iterable[str] | None = None,
        routes: Routes | None = None,
        fence_routes: FenceRoutes | None = None,
    ) -> None:
        if policy not in list(Policy):
            raise ConfigurationError(f"policy must be one of {', '.join(Policy)}, not {policy!r}")
        self._thresholds = thresholds.THRESHOLDS[Policy(policy)]
        self._languages = checked_languages(code_languages)
        self._router = Router(routes, fence_routes)
        self._routed: list[Finder] = [
            partial(find_routed, *route) for route in self._router.patterns
        ]
        # The order settles doubts: a log may quote code and JSON, code may hold JSON, and so on.
        self._unfenced: list[Finder] = [
            *self._routed,
            find_logs,
            partial(find_code, self._languages),
            find_json_blocks,
            find_tables,
            find_repetitions,
            find_inline_json,
        ]

    def fold(self, text: str) -> Folded:
        """The units of `text`, and the text that the summary model reads in its place."""
        if not text:
            return _NOTHING
        if len(text) < SHORTEST_BLOB and (kind := self._kind_of_short(text)):
            return Folded(text, (Unit(kind, 0, len(text)),))
        if len(text) > thresholds.MAX_MESSAGE_CHARACTERS:
            unit = Unit(ContentKind.TEXT, 0, len(text), bulk=True)
            return Folded(text, (unit,), frozenset({Limit.MESSAGE_SIZE}))
        return self._fold(text, set(), 0)

    def shorten(self, text: str, max_characters: int) -> str:
        """At most that many characters of `text`: folded first, and cut if that is not enough."""
        if len(text) <= max_characters:
            return text
        return shortened(self.fold(text).text, max_characters)

    def _kind_of_short(self, text: str) -> ContentKind | None:
        """Most messages are one line with nothing to fold. None if this one needs a closer look."""
        if "\n" in text or "[" in text or self._routed:
            return None
        if "{" in text:
            return ContentKind.JSON if text[0] == "{" and is_json(text) else None
        return None if looks_like_code(text) else ContentKind.TEXT

    def _fold(self, text: str, skipped: set[Limit], depth: int) -> Folded:
        def fold_inner(inner: str) -> str:
            return self._fold(inner, skipped, depth + 1).text if depth < _DEEPEST_QUOTING else inner

        reading = Reading(text, self._thresholds, skipped, fold_inner)
        found = divided([self._find_fenced, *self._unfenced], reading, 0, len(text))
        units = tuple(_finished(text, unit) for unit in _with_texts_joined(found))
        if any(unit.replacement is not None for unit in units):
            text = "".join(_text_of(text, unit) for unit in units)
        return Folded(text, units, frozenset(skipped))

    def _find_fenced(self, reading: Reading, start: int, end: int) -> Iterator[Unit]:
        for fence in fences(reading.text, start, end):
            yield from self._fenced(reading, fence)

    def _fenced(self, reading: Reading, fence: Fence) -> Iterable[Unit]:
        name, start, end = fence
        parser = self._router.fences.get(name)
        if parser is not None and (unit := parsed_unit(parser, reading.text, start, end)):
            return [unit]
        language = language_named(name)
        # People paste what a command printed into a shell fence.
        is_output = language == "bash" and begins_as_log(reading.text[start : start + 100])
        if name in _DATA_FENCES or is_output:
            return divided(self._unfenced, reading, start, end)
        if language in self._languages:
            return [code_unit(language, reading, start, end)]
        return divided(self._routed, reading, start, end)


def _with_texts_joined(units: Iterable[Unit]) -> list[Unit]:
    joined: list[Unit] = []
    for unit in units:
        if joined and unit.kind is joined[-1].kind is ContentKind.TEXT:
            unit = Unit(ContentKind.TEXT, joined.pop().start, unit.end)
        joined.append(unit)
    return joined


def _finished(text: str, unit: Unit) -> Unit:
    """A replacement holds no base64, and is there only if it is shorter."""
    folded = _text_of(text, unit)
    if unit.kind is not ContentKind.CUSTOM:
        folded = without_blobs(folded)
    replacement = folded if len(folded) < unit.end - unit.start else None
    return unit if replacement is unit.replacement else unit._replace(replacement=replacement)


def _text_of(text: str, unit: Unit) -> str:
    return text[unit.start : unit.end] if unit.replacement is None else unit.replacement
