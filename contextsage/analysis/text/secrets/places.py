"""Finds the value that belongs to a label: in an assignment, a sentence, a list, XML or a pair."""

import re
from collections.abc import Iterator

from contextsage.analysis.text.secrets.labels import Kind, Label
from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.values import Bond, judge_value, read_value

NAMING_KEYS = ("name", "key", "label", "field", "element", "selector", "id", "placeholder")
NAMED_KEYS = ("value", "text", "content", "val")
"""A form or a list of settings has its value under one of these, and says in another what it is."""

_QUOTE = r"""(?:\\?["'])"""
_CLOSE = rf"(?:(?!'s ){_QUOTE}|[`*\]]){{0,3}}+(?: \([^()\n]{{1,30}}\))?"
_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"
_FOR = (
    r"(?: (?:for|of|on|to|from|at|that|which|i|we|you|he|she|they|für|von|zum?|de|del|du|para|pour"
    r"|d[ao]|di|per|voor|van|от|для)(?: (?!and |but |so |because )[\w.@'\"`/-]{1,40}+){1,6}?)?"
)
_IS = (
    r"(?: (?:is|was|are|will be|should be|ist|lautet|war|es|era|est|é|è|это)"
    r"(?: (?:now|still|just|actually|jetzt|ahora))?|'s|, (?:it's|it is|which is))"
)
_SET_TO = r"(?: (?:is|was|has been))?(?: (?:set|reset|changed|updated))? (?:to|auf)"
# Each is what may stand between a label and its value, and how surely that ties the two.
_JOINTS = [
    (re.compile(_CLOSE + pattern, re.IGNORECASE), bond)
    for pattern, bond in (
        (r"(?:: ?(?:str|string))?[ \t]{0,20}(?:=>|:=|=(?!=))[ \t]{0,3}", Bond.SET),
        (r"[ \t]{0,20}[:：](?!:)\*{0,2}[ \t]{0,40}", Bond.SAID),
        (rf"{_FOR}(?:{_IS}[:,]?|:|(?= [—–] ) .) {{1,2}}", Bond.SAID),
        (r" ?(?:[是为為は은는]|改[成为]|设[置]?[成为])[:：、]? ?", Bond.SAID),
        (r"(?: {0,20}\| {0,3}|\t| [-=]>? |\(|, ?| {1,40}|(?<=[^\0-\x7f]))", Bond.NEAR),
    )
]
_CHANGED_TO = re.compile(rf"{_CLOSE}{_FOR}{_SET_TO}:? ", re.IGNORECASE)
_CHANGE = re.compile(r"\b(?:(?:re)?set|chang|updat|änder|setz)", re.IGNORECASE)
_NEXT_LINE = re.compile(
    rf"{_CLOSE}{_FOR}(?P<tied>{_IS}:?|[:：=])?\*{{0,2}}(?: [|>]-?)?[ \t]{{0,3}}{_BREAK}{{1,2}}"
    rf"(?:```\w{{0,12}}{_BREAK})?[ \t]{{0,20}}(?:- )?",
    re.IGNORECASE,
)
_IS_HEADING = re.compile(r"(?:\A|\n|\\n)[#* ]{0,6}(?:\w{1,20} ){0,4}\Z")
_LINE_END = re.compile(rf"""["'`*.]{{0,2}}[ \t]*+(?:{_BREAK}|"|\Z)""")
_LIST = re.compile(rf"{_CLOSE} ?[:=] ?\[\s{{0,20}}")
_NEXT_ITEM = re.compile(rf"{_QUOTE}?(?:,\s{{0,20}}|{_BREAK} {{0,20}}- )")
_ELEMENT = re.compile(
    rf"{_QUOTE}?(?: [^<>\n]{{0,80}})?>\s{{0,40}}+"
    r"(?:<!\[CDATA\[)?([^<>\n]{1,4096}?)(?:\]\]>)?\s{0,40}+</"
)
_OPENS_ELEMENT = re.compile(rf"<(?:\w+:)?\Z|<\w[^<>]* (?:name|key)={_QUOTE}[\w.]*\Z")
_NAMES_IT = re.compile(
    rf"(?:{'|'.join(NAMING_KEYS)}|type)(?:{_QUOTE}? ?[:=] ?|>)[^\n,{{}}<:]{{0,60}}\Z", re.IGNORECASE
)
_VALUE_KEY = rf"(?<![A-Za-z])(?:Parameter|Option)?(?:{'|'.join(NAMED_KEYS)})"
# Other fields may stand between the two, but not the start of the next record.
_VALUE_AFTER = re.compile(
    rf"(?:(?!\n *- |\n\n|(?<![a-z/])(?:name|key)\W{{0,3}}[:=>]|/>)[^{{}}]){{0,160}}?{_VALUE_KEY}"
    rf"(?:{_QUOTE}? ?[:=] ?|(?=>))",
    re.IGNORECASE,
)
_VALUE_BEFORE = re.compile(
    rf"(?:[{{,]\s*|- |<\w+ ){_QUOTE}?{_VALUE_KEY}{_QUOTE}? ?[:=] ?(?=(?:(?!\n *- )[^{{}}<>])*\Z)",
    re.IGNORECASE,
)
_NESTED_VALUE = re.compile(
    rf"{_CLOSE}(?: ?[:=] ?\{{?\s{{0,20}}{_QUOTE}?|\.| \{{(?:[^{{}}]{{0,160}}?\s)?)"
    rf"(?:value|default){_QUOTE}? {{0,20}}[:=] ?"
)
_NAMED_AFTERWARDS = re.compile(
    r"(?<!\S)(\S{4,100}) (?:is|as|ist|als|es|como|est|comme|é) (?:my|the|your|our|\w{2,5})"
    r"(?: (?:new|\w+(?= \Z)))? \Z"
)
_ENDS_THE_NAME = re.compile(r"[.,!\n]| (?:for|and|to)\b|\Z")
_AFTER_A_USER = re.compile(r"(?:user ?(?:name)?|login|e-?mail)(?: ?[/&:] ?| and )\Z", re.IGNORECASE)
_USER_THEN = re.compile(
    r"(?::| is| are| as| with)?:? [\"'`]?[\w.@+-]{2,60}+[\"'`]?(?: ?/ ?(?!/)|:(?!/)| and )"
)
_VERDICT = re.compile(r"(?<![\w.-])PASS: ")
_ACCOUNT = re.compile(r"user|login|account|mail|host:", re.IGNORECASE)
_SQL_ACCOUNT = re.compile(
    r"\b(?:(?:create|alter) (?:user|role)|grant|connect to) [^;]*\Z", re.IGNORECASE
)
_REACH = 160


def find_labelled(label: Label, text: str) -> Iterator[Secret]:
    """Yields the values of the label, from the first of the places that has one."""
    before = text[max(label.start - _REACH, 0) : label.start]
    if _has_another_sense(label, text, before):
        return
    if listed := _LIST.match(text, label.end):
        yield from _read_items(label, text, listed.end(), Bond.SAID)
    elif secret := (
        _read_after_user(label, text, before)
        or _read_joined(label, text, before)
        or _read_markup(label, text, before)
        or _read_named_afterwards(label, text, before)
    ):
        yield secret
        if label.kind is Kind.CODE and text[label.end - 1] in "sS":
            yield from _read_items(label, text, secret.start, Bond.SAID)
    else:
        yield from _read_next_lines(label, text, before)


def _read_joined(label: Label, text: str, before: str) -> Secret | None:
    changed = _CHANGED_TO.match(text, label.end)
    if changed and _CHANGE.search(before[-40:] + changed[0]):
        return read_value(label, text, changed.end(), Bond.SAID)
    is_flag = text.startswith("--", label.start)
    # Alone, "pass" is mostly a verb.
    for joint, bond in _JOINTS[:3] if label.name.lower() == "pass" else _JOINTS:
        if found := joint.match(text, label.end):
            if found[0] == " " and (is_flag or label.cue == "identified by"):
                bond = Bond.SAID
            if "," in found[0] and bond is Bond.NEAR and not _is_pair(before, found[0]):
                continue
            is_in_call = found[0].startswith(("(", "',", '",'))
            if is_in_call and not text.startswith(("'", '"', "\\"), found.end()):
                continue  # an argument without quotes is a name
            if secret := read_value(label, text, found.end(), bond):
                # In `["password", "email"]` and `get("token", "default")` a quote proves nothing.
                is_argument = bond is Bond.NEAR and found[0][:1] in ("'", '"')
                return judge_value(label, text, *secret[:2], bond) if is_argument else secret
    if label.is_firm and text.startswith(" (", label.end):
        return read_value(label, text, label.end + 2, Bond.NEAR)
    return None


def _is_pair(before: str, joint: str) -> bool:
    """A comma ties a value only to the first cell of a row, or to the first argument of a call."""
    return bool(re.search(r"""\(["'][#.]?\Z""" if joint[0] in "\"'" else r"(?:\A|\n)\Z", before))


def _read_after_user(label: Label, text: str, before: str) -> Secret | None:
    """Reads "credentials: bob / hunter2" and "user name and password are bob and hunter2"."""
    if label.kind not in (Kind.LOGIN, Kind.PASSWORD):
        return None
    user = _USER_THEN.match(text, label.end)
    if user and (label.kind is Kind.LOGIN or _AFTER_A_USER.search(before)):
        return read_value(Label(Kind.PASSWORD), text, user.end(), Bond.NEAR)
    return None


def _read_markup(label: Label, text: str, before: str) -> Secret | None:
    """Reads an element's text, or a value that stands in another field than its name."""
    if (element := _ELEMENT.match(text, label.end)) and _OPENS_ELEMENT.search(before):
        return judge_value(label, text, *element.span(1), Bond.SET)
    if nested := _NESTED_VALUE.match(text, label.end):
        return read_value(label, text, nested.end(), Bond.SAID)
    if text[label.end : label.end + 1] not in "\"'\\<]\r\n, " or not _NAMES_IT.search(before[-80:]):
        return None
    if after := _VALUE_AFTER.match(text, label.end):
        if element := _ELEMENT.match(text, after.end()):
            return judge_value(label, text, *element.span(1), Bond.SET)
        return read_value(label, text, after.end(), Bond.SAID)
    if earlier := _VALUE_BEFORE.search(before):
        return read_value(label, text, label.start - len(before) + earlier.end(), Bond.SAID)
    return None


def _read_named_afterwards(label: Label, text: str, before: str) -> Secret | None:
    """Reads "482913 is your verification code" and "use hunter2 as the password"."""
    may_be = label.is_firm and before.endswith(" ") and _ENDS_THE_NAME.match(text, label.end)
    if may_be and (said := _NAMED_AFTERWARDS.search(before)):
        return read_value(label, text, label.start - len(before) + said.start(), Bond.NEAR)
    return None


def _read_next_lines(label: Label, text: str, before: str) -> Iterator[Secret]:
    """Under a label, a value must have its line to itself."""
    found = _NEXT_LINE.match(text, label.end)
    if found and (found["tied"] or (label.is_firm and _IS_HEADING.search(before))):
        bond = Bond.SAID if found["tied"] and not found[0].endswith("  ") else Bond.NEAR
        for secret in _read_items(label, text, found.end(), bond):
            if not _LINE_END.match(text, secret.end):
                return
            yield secret


def _read_items(label: Label, text: str, start: int, bond: Bond) -> Iterator[Secret]:
    while secret := read_value(label, text, start, bond):
        yield secret
        if not (comma := _NEXT_ITEM.match(text, secret.end)):
            return
        start = comma.end()


def _has_another_sense(label: Label, text: str, before: str) -> bool:
    """Tells whether what stands before the label shows that it announces no secret."""
    if label.cue == "identified by":
        return not _SQL_ACCOUNT.search(before)
    if _VERDICT.match(text, label.start):  # a test runner's, unless it follows an account's name
        return "PASS: " in before or not _ACCOUNT.search(before)
    # These are the password file, and the name of a secret in an AWS ARN.
    return before.endswith("/etc/") or (before.endswith(":") and label.cue == "secret")
