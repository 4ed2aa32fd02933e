"""Finds the IDs, paths and names in code that a summary has and its sources lack."""

import re
from collections.abc import Iterator

from contextsage._util.cached import cached_property
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.scan.tokens import Shape, find_tokens, find_whole, shape_of
from contextsage.analysis.types import Flag
from contextsage.formats.fingerprints import normalize
from contextsage.records import FindingKind

_PHONE = re.compile(r"\+?[\d(][\d ().-]{7,24}\d")
_NOT_DIGITS = re.compile(r"\D")
_LOCAL_DIGITS = 9
_CONTEXT = 60
_SHORTEST_PART = 8
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z\d]*+(?:[A-Z]++[a-z\d]*+)++(?<=[a-zA-Z\d])")
_HASH = re.compile(r"(?=[\d-]*[a-f])[\da-f][\da-f-]{5,}|\d{7,12}")
# Prose glues values together, as in "ORD-1/ORD-2" and "ORD-1-related".
_SEGMENTS = re.compile(r"[/\\:+#?&=]++|\.\.++|(?<=\d)-(?=[a-z]{4,}$)")
_FILE_NAME = re.compile(r".+\.(?:[a-z][a-z\d]{0,3}|jsonl|proto|swift|scala|xhtml|ipynb)")
_RANGE = re.compile(r"(.*?\D)(\d+)-(\1)?(\d+)")
_WORDS = re.compile(r"[A-Za-z-]+(?:/[A-Za-z-]+)+")
_GENERAL_TERM = re.compile(
    r"\d[\d.,]*(?:[-–x/]\d[\d.]*)*[-+]{0,2}[A-Za-z][a-z]*(?:[-/][a-z]+)*|\d[\d.]*[A-Z]{1,3}[a-z]{0,3}"
    r"|\d{1,4}(?:\.\d+)?(?:[-/:x]\d{1,3}(?:\.\d+)?)+|(?:[A-Za-z]+[-/])+\d{1,2}(?:-[a-z]+)*"
    r"|(?i:utf|sha|iso|rfc|http|tls|ipv|base|aes|rsa|md|oauth|x|covid|utc|gmt|q|h|fy)[-+/]?[\d.:-]+"
    r"|[A-Z][a-z]+\.js|[A-Z]+\.md|\w\d\d?\w|__\w+__"
)
_PLACEHOLDER = re.compile(
    r"(?i:x{3,}|path/to\b|\b(?:foo|bar|baz|your|my|some)[_./-]|yyyy|\babc-?123\b)|NNN|^\D*0{4,}$"
)
_BEFORE_A_PATTERN = re.compile(r"(?:[<{$%]|(?<![*\s])\*|[\s`]\*(?!\*)|[>}][/._-]?|…|\.\.\.)$")
_AFTER_A_PATTERN = re.compile(r"[/._-]?(?:[<{…]|\.\.\.)|[/._-]\*|\*(?!\*)")
# What is still to be made, or is only an example, need not exist yet.
_PROPOSAL = re.compile(
    r"(?:\b(?:create|add|write|introduce|implement|define|extract|propos\w+|suggest\w*)"
    r"(?: (?:an?|the|new|[a-z]+ (?:called|named)|file|test|function|helper|class|method)){0,4}"
    r"|\b(?:rename|move|copy|split) .{1,40} (?:in)?to|\be\.g\.,?|\bsuch as|\bsomething like"
    r"|\bfor example,?|(?:^|[-*] )An?(?: new)?):? [`*\"']{0,3}$",
    re.IGNORECASE | re.MULTILINE,
)
_BEFORE_AN_END = re.compile(r"(?:end(?:ing|s)(?: in| with)?|last \w+(?: digits)?|[*•x]{2}):? ?$")
_FORMULA = re.compile(r"`[\w ]+ = [\w ()]+(?:[-+*/] [\w ().]+)+`")


def check_identifiers(summary: str, evidence: Evidence) -> Iterator[Flag]:
    """Flags each identifier that has no source, at every place where it is stated."""
    text = _FORMULA.sub(lambda formula: " " * len(formula[0]), summary)
    lookup, verdicts = _Lookup(evidence), dict[str, bool]()
    for token, start in find_tokens(text, 0, len(text)):
        end = start + len(token)
        before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
        if not _is_checked(token, before, after):
            continue
        if repeated := evidence.inventions.find(token):
            for value in repeated:
                at = start + max(token.casefold().find(value.casefold()), 0)
                yield _flag(text, at, min(at + len(value), end))
        else:
            if token not in verdicts:
                verdicts[token] = lookup.has(token)
            if not (verdicts[token] or _is_excused(token, before, after, lookup)):
                yield _flag(text, start, end)


def _flag(text: str, start: int, end: int) -> Flag:
    value = text[start:end]
    return Flag(FindingKind.IDENTIFIER, start, end, value, f"No source has {value}.")


def _is_checked(token: str, before: str, after: str) -> bool:
    """A word such as PayPal is a name in code only where it is written as code."""
    if _CAMEL_CASE.fullmatch(token) and not token.isupper() and len(token) >= _SHORTEST_PART:
        return before.endswith("`") or after.startswith(("(", "`")) or _is_value(token)
    return _is_value(token)


def _is_value(token: str) -> bool:
    is_shaped = (shape_of(token) or Shape.SMALL) >= Shape.SYMBOL
    is_general = _GENERAL_TERM.fullmatch(token) and not _HASH.fullmatch(token)
    return is_shaped and not is_general and not _WORDS.fullmatch(token)


def _is_excused(token: str, before: str, after: str, lookup: "_Lookup") -> bool:
    """Tells whether the summary does not offer the token as a whole value that exists."""
    if _PLACEHOLDER.search(token):
        return True
    if _BEFORE_A_PATTERN.search(before) or _AFTER_A_PATTERN.match(after):
        is_emphasis = before.endswith("*") and after.startswith("*")
        return not is_emphasis
    if _BEFORE_AN_END.search(before):
        return token.casefold() in lookup.text
    if before.endswith("+") and _PHONE.fullmatch(token):
        return lookup.has(f"+{token}")
    is_name = not re.search(r"\d{3}", token)
    return is_name and bool(_PROPOSAL.search(before))


class _Lookup:
    """Looks a value up whole, in other spellings, and then by its parts."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    @cached_property
    def text(self) -> str:
        text = self._evidence.text.casefold()
        # With spaces for underscores as well, the 123456 of `card_123456` is a token of its own.
        return f"{text}\n{text.replace('_', ' ')}"

    def has(self, token: str) -> bool:
        if self._has_whole(token) or self._has_respelled(token):
            return True
        if (ends := _RANGE.fullmatch(token)) and self._is_range(*ends.groups()):
            return True
        parts = list(filter(None, _SEGMENTS.split(token)))
        if parts == [token] and not _FILE_NAME.fullmatch(token) and not _is_numbered(token):
            parts = list(filter(None, token.split(".")))
        if parts == [token] or "@" in token:
            return False
        is_location = token[0] in "/.~" or bool(_FILE_NAME.fullmatch(token)) or "://" in token
        return all(
            self.has(part)
            for part in parts
            if _is_checked(part, "`", "`") or (is_location and part.isalnum() and len(part) > 2)
        )

    def _has_whole(self, token: str) -> bool:
        key = normalize(token)
        if key in self._evidence.keys:
            return True
        if key[:1] == "v" and key[1:2].isdigit():
            key = key[1:]
        spellings = [key, f"v{key}"] if key[:1].isdigit() else [key, key.replace("_", " ")]
        return any(find_whole(self.text, one, as_part=True) >= 0 for one in spellings)

    def _has_respelled(self, token: str) -> bool:
        key = normalize(token)
        if sum(map(str.isdigit, key)) >= _LOCAL_DIGITS and self._has_in_groups(key):
            return True
        if _PHONE.fullmatch(token) and not token.isdigit() and token.count(".") != 3:
            return _NOT_DIGITS.sub("", token)[-_LOCAL_DIGITS:] in self._phones
        if key.isdecimal() and len(key) < 16 and int(key) * 100 in self._evidence.numbers:
            return True
        if _HASH.fullmatch(key):  # the start of a longer one
            return bool(re.search(rf"{key}(?<![\da-z]{key})[\da-f-]{{4}}", self.text))
        joined = re.sub("[-_ ]", "", key)
        if not any(map(str.isdigit, joined)):  # in another case style, or part of a longer name
            return len(joined) >= _SHORTEST_PART and joined in self._joined
        # As "ORD 1001" or "ord_1001". A digit more or less makes another ID.
        parts = re.findall(r"\d+|[^\W\d_]+|\.", key)
        spelled = "[-_ #]{0,2}".join(map(re.escape, parts))
        return not key.isdigit() and bool(re.search(rf"{spelled}(?![\da-z])", self.text))

    def _has_in_groups(self, key: str) -> bool:
        """Looks for a long number, such as an IBAN, that a source writes in groups."""
        first, *rest = map(re.escape, re.sub(r"[-+ ]", "", key))
        grouped = r"[-.) ]{0,2}".join([rf"{first}(?<![\da-z]{first})", *rest])
        return bool(re.search(rf"{grouped}(?![\da-z])", self.text))

    def _is_range(self, name: str, first: str, repeated: str | None, last: str) -> bool:
        is_rising = len(last) < 10 > len(first) and 0 < int(last) - int(first) < 1_000
        return is_rising and self.has(name + first) and (bool(repeated) or self.has(name + last))

    @cached_property
    def _joined(self) -> str:
        return self._evidence.text.casefold().replace("_", "").replace("-", "")

    @cached_property
    def _phones(self) -> set[str]:
        numbers = _PHONE.findall(self._evidence.text)
        return {_NOT_DIGITS.sub("", number)[-_LOCAL_DIGITS:] for number in numbers}


def _is_numbered(token: str) -> bool:
    """The parts of a version or of a network address mean nothing by themselves."""
    return bool(re.search(r"\.\d", token))
