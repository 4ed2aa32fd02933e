"""Divides a text into units by their kind, and shortens the repetitive ones."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

from contextsage.analysis.folding import thresholds
from contextsage.analysis.folding.blocks import SHORTEST_BLOB, find_fences, replace_blobs
from contextsage.analysis.folding.code.detect import (
    check_languages,
    looks_like_code,
    resolve_language,
)
from contextsage.analysis.folding.code.fold import find_code, make_code_unit
from contextsage.analysis.folding.context import FoldContext, UnitFinder, divide
from contextsage.analysis.folding.custom import (
    FenceRoutes,
    Routes,
    check_fence_routes,
    compile_routes,
    find_routed,
    run_parser,
)
from contextsage.analysis.folding.json.detect import is_json
from contextsage.analysis.folding.json.fold import find_inline_json, find_json_blocks
from contextsage.analysis.folding.logs.detect import begins_as_log, find_logs, find_repetitions
from contextsage.analysis.folding.shortening import shorten_text
from contextsage.analysis.folding.tables import find_tables
from contextsage.analysis.text.outline import Outline, OutlineOf
from contextsage.analysis.types import ContentKind, Folded, Policy, Unit
from contextsage.errors import ConfigurationError
from contextsage.records import Limit

_DATA_FENCES = frozenset(
    {"", "text", "txt", "plain", "plaintext", "markdown", "md", "csv", "tsv", "table"}
    | {"log", "logs", "console", "output", "stdout", "stderr", "terminal", "shell-session"}
    | {"json", "jsonl", "ndjson", "jsonc", "json5"}
)
_DEEPEST_QUOTING = 3
_EMPTY = Folded("", ())


class TextFolder:
    """Folds texts. It holds only settings, so any number of threads can share one instance."""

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
        self._languages = check_languages(code_languages)
        self._routed_finders: list[UnitFinder] = [
            partial(find_routed, *route) for route in compile_routes(routes)
        ]
        self._fence_parsers = check_fence_routes(fence_routes)
        # The order settles doubts: a log may quote code and JSON, code may hold JSON, and so on.
        self._unfenced_finders: list[UnitFinder] = [
            *self._routed_finders,
            find_logs,
            partial(find_code, self._languages),
            find_json_blocks,
            find_tables,
            find_repetitions,
            find_inline_json,
        ]

    def fold(self, text: str, outline_of: OutlineOf | None = None) -> Folded:
        """Returns the units of `text`, and the text that the summary model reads in its place."""
        if not text:
            return _EMPTY
        if len(text) < SHORTEST_BLOB and (kind := self._classify_short(text)):
            return Folded(text, (Unit(kind, 0, len(text)),))
        if len(text) > thresholds.MAX_MESSAGE_CHARACTERS:
            unit = Unit(ContentKind.TEXT, 0, len(text), bulk=True)
            return Folded(text, (unit,), frozenset({Limit.MESSAGE_SIZE}))
        return self._fold(text, set(), 0, outline_of)

    def shorten(self, text: str, max_characters: int) -> str:
        """Fits `text` into `max_characters` by folding it, and then cutting it if necessary."""
        if len(text) <= max_characters:
            return text
        return shorten_text(self.fold(text).text, max_characters)

    def _classify_short(self, text: str) -> ContentKind | None:
        """Returns the kind of a short text, or None if the text needs the full set of finders.

        This is a fast path: most messages are one line with nothing to fold.
        """
        if "\n" in text or "[" in text or self._routed_finders:
            return None
        if "{" in text:
            return ContentKind.JSON if text[0] == "{" and is_json(text) else None
        return None if looks_like_code(text) else ContentKind.TEXT

    def _fold(
        self, text: str, skipped: set[Limit], depth: int, outline_of: OutlineOf | None = None
    ) -> Folded:
        def fold_inner(inner: str) -> str:
            return self._fold(inner, skipped, depth + 1).text if depth < _DEEPEST_QUOTING else inner

        context = FoldContext(
            text, self._thresholds, skipped, fold_inner, outline_of or cache(Outline.of)
        )
        found = divide([self._find_fenced, *self._unfenced_finders], context, 0, len(text))
        units = tuple(_finish_unit(text, unit) for unit in _join_text_units(found))
        if any(unit.replacement is not None for unit in units):
            text = "".join(_text_of(text, unit) for unit in units)
        return Folded(text, units, frozenset(skipped))

    def _find_fenced(self, context: FoldContext, start: int, end: int) -> Iterator[Unit]:
        for name, first, last in find_fences(context.text, start, end):
            yield from self._divide_fence(context, name, first, last)

    def _divide_fence(
        self, context: FoldContext, name: str, start: int, end: int
    ) -> Iterable[Unit]:
        parser = self._fence_parsers.get(name)
        if parser is not None and (unit := run_parser(parser, context.text, start, end)):
            return [unit]
        language = resolve_language(name)
        # People paste what a command printed into a shell fence.
        is_output = language == "bash" and begins_as_log(context.text[start : start + 100])
        if name in _DATA_FENCES or is_output:
            return divide(self._unfenced_finders, context, start, end)
        if language in self._languages:
            return [make_code_unit(language, context, start, end)]
        return divide(self._routed_finders, context, start, end)


def _join_text_units(units: Iterable[Unit]) -> list[Unit]:
    joined: list[Unit] = []
    for unit in units:
        if joined and unit.kind is joined[-1].kind is ContentKind.TEXT:
            unit = Unit(ContentKind.TEXT, joined.pop().start, unit.end)
        joined.append(unit)
    return joined


def _finish_unit(text: str, unit: Unit) -> Unit:
    """Removes base64 from the unit's text, and keeps a replacement only if it is shorter."""
    folded = _text_of(text, unit)
    if unit.kind is not ContentKind.CUSTOM:
        folded = replace_blobs(folded)
    replacement = folded if len(folded) < unit.end - unit.start else None
    return unit if replacement is unit.replacement else unit._replace(replacement=replacement)


def _text_of(text: str, unit: Unit) -> str:
    return text[unit.start : unit.end] if unit.replacement is None else unit.replacement
