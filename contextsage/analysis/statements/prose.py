"""The sentences that a message's author wrote, as opposed to pasted logs, code and mail."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from contextsage.analysis.text.sentences import find_sentences

_BULLET = re.compile(r"(?:[-*+•–]|\d{1,2}[.)])[ \t]++(?:\[[ x]\] )?|[・•]")
_PASTED_LINE = re.compile(
    r"""
    [ \t]*+
    (?: [>{}$@] (?!\d) | \#+\s | \#! | // | /\* | --\s | <[!?] | \[["{\d] | "[^"\n]{1,80}":
      | \d{4}[-/]\d\d[-/]\d\d[T\ ]\d | \d\d[-/]\d\d(?:/\d{2,4})?\ \d\d:\d\d:\d | \d\d:\d\d:\d\d
      | [A-Z][a-z]{2}\ [\ \d]?\d\ \d\d:\d\d:\d | [IWEF]\d{4}\ \d | E\ {3}
      | (?:\S{1,40}\ ){0,2} \[? (?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL|ERR!) [\]:\ ]
      | \[?WARNING[\]\ ] | WARNING:\S | (?:error|warning|fatal|panic|hint)(?:\[\w{1,9}\])?:\s
      | Error (?:\ [\w\ ]{1,40})? :\s
      | [\w.]{1,80}(?:Error|Exception|Warning): | Traceback\ \( | File\ " | at\ [\w.$<>]{1,200}\(
      | [\w./-]{1,120}:\d{1,6}: | [\w.\[\]]{1,60}\ ?[-+:]?=
      | (?:def|class|function|func|fn)\ \w{1,80}[(:] | (?:const|let|var)\ \w{1,80}\ ?[=:]
      | (?:raise|throw\ new|assert)\ [\w.]{1,80}[(\ ] | [\w.]{2,80}\((?!s\))
      | (?:SELECT|INSERT|ALTER|CREATE)\s
      | (?:if|for|while|elif)\ [^\n]{0,120}(?:==|!=|\ None|\)\ \{|\):)
    )
    """,
    re.VERBOSE,
)
_FENCE = re.compile(r"[ \t]*+(?:```(?![^`\n]{1,400}```)|~~~)")
_CLAUSE_ENDS = ("; ", "；", ", ", "，", "、", " ")


class OwnSentence(NamedTuple):
    """A span without its list marker."""

    start: int
    end: int
    listed: bool
    """It stands in an item of a list."""


def own_sentences(text: str, start: int, end: int, longest: int) -> Iterator[OwnSentence]:
    """The author's sentences. One above `longest` characters comes in pieces, cut at clauses."""
    fenced = pasted = listed = False
    previous = -1
    for first, last in find_sentences(text, start, end):
        if previous < 0 or text.find("\n", previous, first) >= 0:
            fence = _FENCE.match(text, first, end) is not None
            fenced ^= fence
            bullet = _BULLET.match(text, first, last)
            listed = bullet is not None
            first = bullet.end() if bullet else first
            pasted = fence or fenced or _PASTED_LINE.match(text, first, end) is not None
        previous = last
        if pasted:
            continue
        while last - first > longest:
            cut = _clause_end(text, first + longest // 2, first + longest)
            yield OwnSentence(first, first + len(text[first:cut].rstrip()), listed)
            first = cut
            while text[first].isspace():
                first += 1
        if last - first > 1:
            yield OwnSentence(first, last, listed)


def _clause_end(text: str, earliest: int, latest: int) -> int:
    for mark in _CLAUSE_ENDS:
        if (place := text.rfind(mark, earliest, latest)) >= 0:
            return place + 1
    return latest
