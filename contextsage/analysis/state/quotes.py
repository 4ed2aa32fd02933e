"""What the user said: whole messages, and which later ones a kept message needs beside it."""

import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from contextsage._util.cached import cached_property
from contextsage.analysis.state.lines import Line, LineKind
from contextsage.analysis.statements.detect import (
    Statement,
    find_statements,
    is_lasting,
    is_passing,
    says_it_lasts,
    seems_to_lift,
)
from contextsage.analysis.statements.languages import load_languages
from contextsage.analysis.statements.own_words import find_own_words
from contextsage.analysis.text.brevity import (
    CUT,
    cut_at,
    flatten,
)
from contextsage.analysis.text.sentences import find_sentences, split_sentences
from contextsage.analysis.types import Span
from contextsage.records import FactKind, Role

USER, SYSTEM, EXCERPT = "User", "System", "Excerpt"
ANSWERED, UNANSWERED = "answered", "no reply so far"
SURE = 3

# A message is cut to about the first size when room is short, and always to the second.
_SHORT_CHARACTERS, _LONG_CHARACTERS = 400, 2_000
_BARE_REPLY_CHARACTERS = 25
_QUESTION_CHARACTERS = 120
_MOST_FOLLOWERS = 3
_RULE_CHARACTERS = 250
_BARE_SHARE = 0.7
_TIED_SHARE = 0.3
_PASTED = "[pasted text left out]"
_QUOTE = re.compile(
    r'(?P<speaker>User|System|Excerpt)(?: \((?P<note>[^"\n]*?)\))?'
    r'(?:, asked "(?P<question>[^"\n]*)")?: "(?P<text>.*)"',
    re.DOTALL,
)
_POSES_AS_QUOTE = re.compile(
    r"(?<=[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])(?=(?:User|System|Excerpt)(?: \(|, |: ))"
)
_ABOUT_ONESELF = re.compile(r"\b(?:I|i|[Mm]y|me|[Ww]e|[Oo]ur)\b")
_ORDER = re.compile(r"I(?: need| want| would like|'d like) (?:an?|the) [^.]{0,60}\d")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}")
_REQUEST_OR_REPLY = re.compile(
    r"(?:(?:please|now|and|also|then|so),? )*"
    r"(?:yes|yeah|no|ok|okay|sure|thanks?|great|good|perfect|hi|hello|that|this|it|let|go|continue"
    r"|show|find|get|give|tell|list|check|look|search|send|book|add|make|write|run|fix|try|explain"
    r"|create|update|change|remove|delete|cancel|help|open|read|proceed|do|what|how|why|can)\b",
    re.IGNORECASE,
)
_TOPIC = re.compile(r"[\u3040-\u9fff]{2}|[^\W\d_\u3040-\u9fff]{4,}")


@dataclass(eq=False)
class Quote(Line):
    """One message of the user, or a system message with instructions."""

    text: str
    """These are the speaker's own words, on one line."""
    speaker: str = USER
    note: str = ""
    question: str = ""
    """This is what the assistant had asked, if the text is too short to be understood alone."""
    verbatim: str = ""
    """This is all that the user sent. It is empty unless the message can be the latest request."""
    passage: int = 0
    may_state: bool = True
    """It is false if `text` is known to hold no instruction or correction."""

    @classmethod
    def read(cls, kind: LineKind, line: str, passage: int) -> "Quote | None":
        """Reads back a line that `write` wrote, if it is one."""
        if not (found := _QUOTE.fullmatch(line)):
            return None
        text, note, speaker = found["text"], found["note"] or "", found["speaker"]
        own = join_own_words(text, [(0, len(text))], find_own_words(text, (0, len(text))))
        is_request = speaker == USER and note in ("", ANSWERED, UNANSWERED)
        return cls(kind, own, speaker, note, found["question"] or "", text * is_request, passage)

    def write(self, detail: int) -> str:
        if (detail := min(detail, 1)) not in self.forms:
            size = _LONG_CHARACTERS if detail else _SHORT_CHARACTERS
            self.forms[detail] = self.enclose(_shorten(self.text, size))
        return self.forms[detail]

    def enclose(self, text: str) -> str:
        """Writes the line with `text` as the speaker's words."""
        note = f" ({self.note})" if self.note else ""
        question = f', asked "{self.question}"' if self.question else ""
        return f'{self.speaker}{note}{question}: "{text}"'

    @cached_property
    def topics(self) -> frozenset[str]:
        """These are the starts of its telling words, which inflection mostly leaves alone."""
        words = set(_TOPIC.findall(self.text[:_LONG_CHARACTERS].lower()))
        words |= set(map(str.lower, _NAME.findall(self.text[:_LONG_CHARACTERS])))
        return frozenset(word[:5] for word in words - load_languages().english.words)

    @cached_property
    def names(self) -> frozenset[str]:
        """These topics have a capital letter within a sentence, as a person or a brand has."""
        text = self.text[:_LONG_CHARACTERS]
        found = (name for name in _NAME.finditer(text, 2) if text[name.start() - 2].isalpha())
        return self.topics & {name[0][:5].lower() for name in found}

    @cached_property
    def standing(self) -> int:
        """This is how surely it holds for later requests, from 0 to `SURE`."""
        if self.kind is LineKind.SAID:
            return 0
        text, is_rule = self.text[:_LONG_CHARACTERS], self.kind is LineKind.RULE
        is_short = len(text) <= _RULE_CHARACTERS
        # A message that says nothing but a wish was not sent to get something done.
        stated = (
            find_statements(text, Role.USER, 0, len(text)) if is_short and self.may_state else []
        )
        is_bare = sum(one.end - one.start for one in stated) > _BARE_SHARE * len(text)
        if not is_rule:
            return int(is_bare and not is_passing(text))
        if self.speaker == SYSTEM or (is_bare and not is_passing(text)):
            return SURE
        return SURE - (not is_short) if says_it_lasts(text) else 1

    @cached_property
    def lifts(self) -> int:
        """This is how plainly it limits or withdraws something, from 0 to 2."""
        return seems_to_lift(self.text[:_LONG_CHARACTERS])


def make_quote(
    text: str,
    spoken: Sequence[Span],
    own: Sequence[Span],
    statements: Sequence[Statement],
    hide_secrets: Callable[[str, int, int], str],
) -> Quote:
    """Quotes the `own` parts of a message, which are among its `spoken` parts."""
    words = join_own_words(text, spoken, own, hide_secrets)
    verbatim = "\n".join(hide_secrets(text, *span) for span in spoken).strip()
    kind = weigh(words, [(one.kind, text[one.start : one.end]) for one in statements])
    may_state = bool(statements) or words != text
    return Quote(kind, words, verbatim=_POSES_AS_QUOTE.sub(" ", verbatim), may_state=may_state)


def join_own_words(
    text: str,
    spoken: Sequence[Span],
    own: Sequence[Span],
    show: Callable[[str, int, int], str] = lambda text, start, end: text[start:end],
) -> str:
    """Joins the `own` parts on one line, and marks where something pasted stood."""
    parts: list[str] = []
    for position, end in spoken:
        for first, last in [*(span for span in own if position <= span[0] < end), (end, end)]:
            if text[position:first].strip() and parts[-1:] != [_PASTED]:
                parts.append(_PASTED)
            if first < last:
                parts.append(show(text, first, last))
            position = last
    return flatten(" ".join(parts))


def weigh(text: str, statements: Sequence[tuple[FactKind, str]]) -> LineKind:
    """Decides how long a message outlasts others, from its statements' kinds and texts."""
    if any(kind is FactKind.INSTRUCTION and is_lasting(said) for kind, said in statements):
        return LineKind.RULE
    tells = split_sentences(text, 0, _SHORT_CHARACTERS)
    return LineKind.WISH if statements or any(map(_may_tell_a_wish, tells)) else LineKind.SAID


def find_question(reply: str, answer: str) -> str:
    """Finds the question in the assistant's `reply` that a bare "yes" would answer."""
    if len(answer) > _BARE_REPLY_CHARACTERS or answer.endswith(("?", "？")):
        return ""
    spans = list(find_sentences(reply, max(len(reply) - 600, 0)))[-3:]
    asked = [reply[start:end] for start, end in spans if reply[end - 1] in "?？"]
    return cut_at(flatten(asked[-1]).replace('"', "'"), _QUESTION_CHARACTERS) if asked else ""


def find_followers(quotes: Sequence[Quote], index: int, topics: Counter[str]) -> list[Quote]:
    """Finds the next message, and the later ones that seem to limit or withdraw this one.

    `topics` counts the messages that have each topic. One that few have ties two of them together
    in any language, and a commoner one only beside a cue.
    """
    own, rare = quotes[index].topics, max(3, len(quotes) // 20)
    telling = {topic for topic in own if topics[topic] <= rare}
    names, scored = telling & quotes[index].names, []
    for position, later in enumerate(quotes[index + 2 :]):
        if not ((shared := own & later.topics) or later.lifts):
            continue
        tie = (2 * len(shared) + 3 * len(telling & shared)) / 5 + (not names.isdisjoint(shared))
        # Two long messages share some words by chance.
        needed = max(min(2, len(own)), 1, _TIED_SHARE * min(len(own), len(later.topics)))
        if (
            (score := tie + later.lifts) >= needed
            or (later.lifts and score >= 2.5)
            or later.lifts > 1
        ):
            scored.append((score, position, later))
    best = sorted(scored, key=lambda one: one[:2])[-_MOST_FOLLOWERS:]
    # The latest word on the matter counts, however faintly it is put.
    return [*quotes[index + 1 : index + 2], *(later for *_, later in [*best, *scored[-1:]])]


def _may_tell_a_wish(sentence: str) -> bool:
    """A taste needs no cue, as in "Vegetarian here", so this rules out what is plainly none."""
    if sentence[-1] in "?？" or _ORDER.match(sentence):
        return False
    is_remark = " " in sentence and not any(map(str.isdigit, sentence))
    return bool(
        _ABOUT_ONESELF.search(sentence) or (is_remark and not _REQUEST_OR_REPLY.match(sentence))
    )


def _shorten(text: str, size: int) -> str:
    """Keeps the start, the end, and each instruction with the sentence that follows it."""
    if len(text) <= size:
        return text
    stated = deque(find_statements(text, Role.USER, 0, len(text)))
    pieces, left, follows = [], _LONG_CHARACTERS, False
    for start, end in find_sentences(text):
        while stated and stated[0].end <= start:
            stated.popleft()
        states = bool(stated) and stated[0].start < end
        is_edge = start < size // 2 or start >= len(text) - size // 4 or end == len(text)
        if is_edge or ((states or follows) and (left := left - (end - start)) >= 0):
            pieces.append(cut_at(text[start:end], size))
        elif pieces[-1] != f"[{CUT}]":
            pieces.append(f"[{CUT}]")
        follows = states
    return " ".join(pieces)
