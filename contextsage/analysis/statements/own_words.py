"""Tells the words that a person wrote from what they pasted, and from a harness's notices."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from contextsage.analysis.statements.detect import TYPED_CHARACTERS, Statement, find_statements
from contextsage.analysis.types import ContentKind, Passage, Span, Unit
from contextsage.records import Role

# A snippet up to this size is part of what the user is saying, such as a command or an error.
_SNIPPET_CHARACTERS = 300
_LEAD_IN_CHARACTERS = 300

_OPENING_TAG = re.compile(r"<([A-Za-z][\w:-]{0,60}+)(?: [^<>\n]{0,500}+)?>")
_NOTICE_TAG = re.compile(
    r"reminder|notif|notice|caveat|system|environment|skill|hook|^ide[_-]|std(?:out|err)"
    r"|command-message|aborted",
    re.IGNORECASE,
)
_OWN_TAG = re.compile(
    r"user|task|instruction|request|question|query|prompt|command|rule|constraint|preference|goal"
    r"|requirement|important",
    re.IGNORECASE,
)
_WHOLE_NOTICE = re.compile(
    r"\s*+(?:\[(?i:(?:request )?interrupted"
    r"|(?:system|automated)(?: (?:message|not\w+|reminder))?(?=[:\]]))"
    r"[^\n\]]{0,200}+\]\s*+\Z"
    r"|<[\w-]{0,30}notification>|Base directory for this skill: "
    r"|This session is being continued from a previous conversation)"
)
_HEADER = (
    r"(?:From|To|Cc|Subject|Date|Sent|Von|An|Betreff|Gesendet|De|À|Objet|Para|Asunto|Assunto"
    r"|发件人|收件人|主题|差出人|宛先|件名) ?[:：]"
)
_MAIL = re.compile(
    rf"^[ \t]*+(?:(?={_HEADER}[^\n]{{0,300}}[^\d\s])"
    rf"(?P<headers>(?:{_HEADER}[^\n]{{0,300}}+\n[ \t]*+){{2,8}})"
    r"|-{2,20}+ ?(?i:forwarded|original|weitergeleitete|ursprüngliche|message|mensaje)[^\n]{0,40}--"
    r"|Begin forwarded message:|On [^\n]{8,120} wrote:\s*$"
    r"|(?<=\n)(?:Dear|Sehr geehrte[r]?|Estimad[oa]|Cher|Chère) [^\n]{1,50}[,:]\s*$)",
    re.MULTILINE,
)
_MAIL_SIGN = re.compile(r"@|Subject|Betreff|Objet|Asunto|Assunto|主题|件名")
_SENDER = re.compile(r"(?:From|Von|De|发件人|差出人) ?[:：]")
_QUOTED_BLOCK = re.compile(r'"""|\'\'\'|```|~~~|^(?:>[^\n]*+\n?)++', re.MULTILINE)
_LEAD_IN = re.compile(rf"[^\n]{{1,{_LEAD_IN_CHARACTERS}}}+\n")
_KIND_OF_TEXT = (
    r"(?:e-?mail|message|letter|text|sms|post|article|page|document|note|review|comment)s?"
)
_POINTS_AT_TEXT = re.compile(r"\b(?:this|these|following|below|attached)\b|[?？]", re.IGNORECASE)
_PRESENTS_TEXT = re.compile(
    rf"\b(?:this|these|following|attached|got|received|here(?:'s| is| are))(?: \w+){{0,2}} "
    rf"{_KIND_OF_TEXT}\b|\b{_KIND_OF_TEXT} (?:below|from|I (?:got|received)|says)"
    r"|translate|summari[sz]e|proofread|pasted?\b|\b(?:wrote|sent me)\b",
    re.IGNORECASE,
)
_DOUBTS_TEXT = re.compile(
    r"\bis (?:it|this|that)(?: \w+){0,2} (?:real|legit\w*|genuine|scam|phishing|fake)\b"
    r"|\bist (?:das|die\w*)(?: \w+)? (?:echt|seriös|betrug)|\bes (?:esto )?(?:real|una estafa)\b"
    r"|\bune arnaque|是真的吗|是诈骗|詐欺|本物ですか",
    re.IGNORECASE,
)
_RECEIVED_INLINE = re.compile(
    rf"[^\n:]{{0,80}}\b(?:got|received)(?: \w+){{1,2}} {_KIND_OF_TEXT}[^\n:.]{{0,60}}: ",
    re.IGNORECASE,
)
_DICTATES = re.compile(r"\b(?:send|write|draft|compose)\b", re.IGNORECASE)
_LAST_QUESTION = re.compile(r"\n[ \t\r]*+\n\s*+([^\n]{1,200}[?？])\s*+\Z")


class Speech(NamedTuple):
    """The parts of a passage that a person sent, those that they wrote, and their statements."""

    spoken: Sequence[Span]
    own: Sequence[Span]
    statements: Sequence[Statement]


def read_speech(passage: Passage, units: Sequence[Unit]) -> Speech:
    """Finds a person's or the system's own words in a passage, and the statements among them."""
    text, is_system = passage.text, passage.role is Role.SYSTEM
    spoken = own = passage.sent
    if not is_system:
        spoken = find_spoken(text, passage.sent)
        own = [span for sent in spoken for span in find_own_words(text, sent, units)]
    not_prose = [(unit.start, unit.end) for unit in units if unit.kind is not ContentKind.TEXT]
    statements = [
        statement
        for span in own
        for prose in subtract(text, span, not_prose)
        for statement in find_statements(text, Role.SYSTEM if is_system else Role.USER, *prose)
    ]
    return Speech(spoken, own, statements)


def find_spoken(text: str, spans: Iterable[Span]) -> list[Span]:
    """Takes a harness's notices out of `spans`, which leaves what the person sent."""
    return [
        left
        for start, end in spans
        if not _WHOLE_NOTICE.match(text, start, end)
        for left in subtract(text, (start, end), _find_tagged(text, start, end, notices=True))
    ]


def find_own_words(text: str, spoken: Span, units: Sequence[Unit] = ()) -> list[Span]:
    """Takes pasted mail, documents, quotations and long output out of what a person sent."""
    start, end = spoken
    if end - start <= _SNIPPET_CHARACTERS and not re.search(r'[\n<":]', text[start:end]):
        return [spoken]
    pasted = [
        *_find_tagged(text, start, end, notices=False),
        *_find_quoted(text, start, end),
        *_find_document(text, start, end),
        *(
            (unit.start, unit.end)
            for unit in units
            if unit.kind is not ContentKind.TEXT and unit.end - unit.start > _SNIPPET_CHARACTERS
        ),
    ]
    return list(subtract(text, spoken, pasted))


def subtract(text: str, span: Span, holes: Iterable[Span]) -> Iterator[Span]:
    """Gives the parts of `span` outside the `holes` that are more than white space."""
    start, end = span
    for hole_start, hole_end in [*sorted(holes), (end, end)]:
        if text[start : min(hole_start, end)].strip():
            yield start, min(hole_start, end)
        start = max(start, hole_end)


def _find_tagged(text: str, start: int, end: int, *, notices: bool) -> Iterator[Span]:
    unclosed: set[str] = set()  # so that no tag is searched for to the end twice
    while tag := _OPENING_TAG.search(text, start, end):
        name, start = tag[1], tag.end()
        # Within a line, a tag of one word is more often markup that the user is talking about.
        starts_line = text[tag.start() - 1 : tag.start()] in "\n"
        if notices:
            is_wanted = bool(_NOTICE_TAG.search(name)) and (starts_line or not name.isalpha())
        else:
            is_wanted = starts_line and not _OWN_TAG.search(name)
        if is_wanted and name not in unclosed and len(unclosed) < 50:
            if (closing := text.find(f"</{name}>", start, end)) < 0:
                unclosed.add(name)
            else:
                start = closing + len(name) + 3
                yield tag.start(), start


def _find_quoted(text: str, start: int, end: int) -> Iterator[Span]:
    while opening := _QUOTED_BLOCK.search(text, start, end):
        mark, start = opening[0], opening.end()
        if mark[0] != ">":
            closing = text.find(mark, start, end)
            start = end if closing < 0 else closing + len(mark)
        is_snippet = mark[0] != ">" and start - opening.start() <= _SNIPPET_CHARACTERS
        if is_snippet and mark[0] in "\"'":  # a signature may stay, but not another's orders
            inner = text[opening.end() : start].strip("\"'")
            stated = find_statements(inner, Role.USER, 0, len(inner))
            is_snippet = "\n" not in inner and not any(one.must_keep for one in stated)
        if not is_snippet:
            yield opening.start(), start


def _find_document(text: str, start: int, end: int) -> Iterator[Span]:
    """Finds unmarked mail or a document. Nothing shows its end, but a last question is not it."""
    first = None
    for mail in _MAIL.finditer(text, start, end):
        # "From: Oslo" and "To: Rome" are a journey, and a mail without a sender is the user's.
        headers = mail["headers"]
        if not headers or (_MAIL_SIGN.search(headers) and _SENDER.search(headers)):
            first = mail.start()
            break
    if first is not None and (closing := _find_enclosure(text, start, first, end)):
        first, start = None, closing
    if first is None:
        first = _find_introduced(text, start, end)
    if first is not None:
        question = _LAST_QUESTION.search(text, max(first, end - 400), end)
        yield first, question.start(1) if question else end


def _find_introduced(text: str, start: int, end: int) -> int | None:
    """Gives the start of someone else's text that the message's first words introduce."""
    if inline := _RECEIVED_INLINE.match(text, start, end):
        return inline.end()
    if not (lead_in := _LEAD_IN.match(text, start, end)):
        return None
    if _DOUBTS_TEXT.search(lead_in[0]):
        return lead_in.end()
    if not lead_in[0].rstrip().endswith(tuple(":：?？")) or _DICTATES.search(lead_in[0]):
        return None
    is_long = end - lead_in.end() > TYPED_CHARACTERS
    if not (_PRESENTS_TEXT.search(lead_in[0]) or (is_long and _POINTS_AT_TEXT.search(lead_in[0]))):
        return None
    # "My rules are these:" introduces the user's own words.
    rules = find_statements(text, Role.USER, start, min(end, lead_in.end() + 200))
    return None if rules and rules[0].start < lead_in.end() else lead_in.end()


def _find_enclosure(text: str, start: int, position: int, end: int) -> int | None:
    """Gives the end of the tags or quotes around `position`, which show where a mail ends."""
    blocks = (*_find_tagged(text, start, end, notices=False), *_find_quoted(text, start, end))
    return next((last for first, last in blocks if first <= position < last), None)
