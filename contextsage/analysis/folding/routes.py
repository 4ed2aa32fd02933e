"""A user's own parsers, and the text that goes to them."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from contextsage.analysis.folding.reading import Reading
from contextsage.analysis.units import ContentKind, Unit
from contextsage.errors import ConfigurationError

logger = logging.getLogger("contextsage")


@dataclass(frozen=True)
class Parsed:
    """What a parser made of a stretch of text."""

    text: str | None = None
    """A shorter text for the summary model to read. With None it reads the original."""
    values: Sequence[str] = ()
    """Values in the stretch that the summary must keep."""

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
        """None leaves `text` to the built-in folding."""


# A mapping's key type is invariant, so each way to write the keys is named.
Routes = (
    Mapping[str, Parser] | Mapping[re.Pattern[str], Parser] | Mapping[str | re.Pattern[str], Parser]
)
FenceRoutes = Mapping[str, Parser]


class Router:
    """The checked `routes` and `fence_routes`."""

    def __init__(self, routes: Routes | None, fence_routes: FenceRoutes | None) -> None:
        self.patterns = [(_compiled(key), parser) for key, parser in _checked("routes", routes)]
        self.fences = {
            _language(key): parser for key, parser in _checked("fence_routes", fence_routes)
        }


def find_routed(
    pattern: re.Pattern[str], parser: Parser, reading: Reading, start: int, end: int
) -> Iterator[Unit]:
    """The stretches that `pattern` marks and `parser` accepts."""
    text = reading.text
    for first, last in _matching_lines(pattern, text[start:end]):
        if unit := parsed_unit(parser, text, start + first, start + last):
            yield unit


def parsed_unit(parser: Parser, text: str, start: int, end: int) -> Unit | None:
    """None if the parser declines or fails."""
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


def _matching_lines(pattern: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    """The whole lines that the matches touch, with neighbours joined."""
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


def _checked(name: str, routes: object) -> list[tuple[object, Parser]]:
    if routes is None:
        return []
    if not isinstance(routes, Mapping):
        raise ConfigurationError(f"{name} must be a mapping, not {type(routes).__name__}")
    for key, parser in routes.items():
        if isinstance(parser, type) or not callable(getattr(parser, "parse", None)):
            raise ConfigurationError(f"{name}[{key!r}] must be an object with a parse(text) method")
    return list(routes.items())


def _compiled(pattern: object) -> re.Pattern[str]:
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        return pattern
    if not isinstance(pattern, str):
        raise ConfigurationError(f"the keys of routes must be text patterns, not {pattern!r}")
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise ConfigurationError(f"routes has the invalid pattern {pattern!r}: {error}") from error


def _language(name: object) -> str:
    if not isinstance(name, str) or len(name.split()) != 1:
        raise ConfigurationError(f"the keys of fence_routes must be fence languages, not {name!r}")
    return name.strip().lower()
