"""Routes parts of a text to the user's own parsers."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from contextsage.analysis.folding.context import FoldContext
from contextsage.analysis.types import ContentKind, Unit
from contextsage.errors import ConfigurationError

logger = logging.getLogger("contextsage")


@dataclass(frozen=True)
class Parsed:
    """Holds what a parser made of a stretch of text."""

    text: str | None = None
    """The summary model reads this shorter text. With None it reads the original."""
    values: Sequence[str] = ()
    """The summary must keep these values of the stretch."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str | None):
            raise ConfigurationError("Parsed.text must be a string or None")
        values = tuple(self.values)
        if isinstance(self.values, str) or not all(isinstance(one, str) for one in values):
            raise ConfigurationError("Parsed.values must be a sequence of strings")
        object.__setattr__(self, "values", values)


@runtime_checkable
class Parser(Protocol):
    """Reads one format of your own. It may be called from several threads at once."""

    def parse(self, text: str, /) -> Parsed | None:
        """Parses `text`, or returns None to leave it to the built-in folding."""


# A mapping's key type is invariant, so each way to write the keys is named.
Routes = (
    Mapping[str, Parser] | Mapping[re.Pattern[str], Parser] | Mapping[str | re.Pattern[str], Parser]
)
FenceRoutes = Mapping[str, Parser]


def compile_routes(routes: Routes | None) -> list[tuple[re.Pattern[str], Parser]]:
    """Checks the `routes` argument, and returns each pattern with its parser."""
    return [(_compile_pattern(key), parser) for key, parser in _check_routes("routes", routes)]


def check_fence_routes(fence_routes: FenceRoutes | None) -> dict[str, Parser]:
    """Checks the `fence_routes` argument, and returns its parsers by lowercase language."""
    routes = _check_routes("fence_routes", fence_routes)
    return {_check_fence_language(key): parser for key, parser in routes}


def find_routed(
    pattern: re.Pattern[str], parser: Parser, context: FoldContext, start: int, end: int
) -> Iterator[Unit]:
    """Yields a unit for each run of lines that `pattern` matches and `parser` accepts."""
    text = context.text
    for first, last in _find_matching_lines(pattern, text[start:end]):
        if unit := run_parser(parser, text, start + first, start + last):
            yield unit


def run_parser(parser: Parser, text: str, start: int, end: int) -> Unit | None:
    """Parses `text[start:end]` into a unit. Returns None if the parser declines or fails."""
    source, name = text[start:end], type(parser).__name__
    try:
        parsed: object = parser.parse(source)
    except Exception as error:
        # A parser's exception often quotes its input, and logs hold no content.
        logger.warning("The parser %s raised %s and was skipped", name, type(error).__name__)
        return None
    if not isinstance(parsed, Parsed):
        if parsed is not None:
            logger.warning("The parser %s returned no Parsed and was skipped", name)
        return None
    shorter = parsed.text is not None and len(parsed.text) < len(source)
    return Unit(
        ContentKind.CUSTOM,
        start,
        end,
        replacement=parsed.text if shorter else None,
        values=tuple(value for value in parsed.values if value and value in source),
    )


def _find_matching_lines(pattern: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    """Returns the spans of the whole lines that the matches touch, with adjacent ones joined."""
    spans: list[tuple[int, int]] = []
    end = -1
    for match in pattern.finditer(text):
        if match.end() <= end or match.end() == match.start():
            continue
        start = text.rfind("\n", 0, match.start()) + 1
        if spans and start <= end + 1:
            start = spans.pop()[0]
        end = text.find("\n", match.end() - 1)
        end = len(text) if end < 0 else end
        spans.append((start, end))
    return [(start, end - text.endswith("\r", start, end)) for start, end in spans if start < end]


def _check_routes(name: str, routes: object) -> list[tuple[object, Parser]]:
    if routes is None:
        return []
    if not isinstance(routes, Mapping):
        raise ConfigurationError(f"{name} must be a mapping, not {type(routes).__name__}")
    for key, parser in routes.items():
        if isinstance(parser, type) or not callable(getattr(parser, "parse", None)):
            raise ConfigurationError(f"{name}[{key!r}] must be an object with a parse(text) method")
    return list(routes.items())


def _compile_pattern(pattern: object) -> re.Pattern[str]:
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        return pattern
    if not isinstance(pattern, str):
        raise ConfigurationError(f"the keys of routes must be text patterns, not {pattern!r}")
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise ConfigurationError(f"routes has the invalid pattern {pattern!r}: {error}") from error


def _check_fence_language(name: object) -> str:
    if not isinstance(name, str) or len(name.split()) != 1:
        raise ConfigurationError(f"the keys of fence_routes must be fence languages, not {name!r}")
    return name.strip().lower()
