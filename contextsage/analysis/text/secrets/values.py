"""Tells whether what follows a label is a secret, or only prose, code or a placeholder."""

import re
from enum import IntEnum

from contextsage.analysis.text.secrets.labels import (
    Kind,
    Label,
    find_labels,
    kind_of_cue,
    list_words,
    read_name,
    split_name,
)
from contextsage.analysis.text.secrets.spans import Secret

SHORTEST_UNGUESSABLE = 16


class Bond(IntEnum):
    """How surely the place of a value ties it to its label."""

    NEAR = 0  # it only stands next to it, so it must look like a secret
    SAID = 1  # a sentence or a colon ties it, so it may also be an unusual word
    SET = 2  # it is assigned, or fills a field, so it may be anything


_QUOTED = re.compile(
    r"""\\"((?:[^\\\n]|\\[^"\n]){1,4096}+)\\"|"((?:[^"\\\n]|\\.){1,4096}+)"|'([^'\n]{1,4096}+)'"""
    r"|`([^`\n]{1,4096}+)`|\*\*([^*\n]{1,200}+)\*\*|[“„‘«「] ?([^”“’»」\n]{1,200}?) ?[”“’»」]"
)
# In `input("Password: ") or ""` the first quote ends a string.
_AFTER_A_STRING = re.compile(r"[\s,);\]}]|[+%.] ")
_BARE = re.compile(
    r"""(?:(?!\\[nrt"]|[&;,][\w ]{1,30}=|</|<br|,\\?")[!#-&(-_a-~¡-ɏЀ-ӿ]){1,4096}+"""
)
_PHRASE = re.compile(r"""[^\W_](?:(?! and | but | - )[^\n\\,;.!?|"<>(){}\[\]，。、]){1,200}+""")
_ENDS_A_CLAUSE = re.compile(
    r"[.,;:!)]*+[ \t]*+(?:[\r\n\"'#|(—，。]|\\n|\Z)|[.,;!] "
    r"| (?:and|but|so|for|if|please|now|und|y|et|e|en|-\S*|\w+[:=]\S*)(?:\s|\Z)"
)
_END = r"(?![A-Za-z0-9_%]|[.:/-][A-Za-z0-9])"
_FORMS = {
    Kind.CODE: re.compile(
        r"(?:\d{3}[ -]\d{3}|\d{4} \d{4}|\d(?:[ -]\d){3,7}|(?!\d{4}-\d\d-)"
        r"(?=[A-Za-z-]{0,12}\d)[A-Za-z0-9]{4,10}(?:-[A-Za-z0-9]{4,6}){0,4}"
        rf"|G-\d{{6}}){_END}"
    ),
    Kind.CARD_CODE: re.compile(rf"(?:\d{{3}}[ -]\d{{3}}|\d{{3,8}}){_END}"),
    Kind.CARD: re.compile(
        rf"(?:\d{{13,19}}|\d{{4}}(?:[ .-]\d{{3,6}}){{2,3}}(?<=[\d .-]{{15}})){_END}"
    ),
    Kind.NATIONAL_ID: re.compile(
        r"(?!\d{4}-\d\d-\d\d(?!\d)|\d\d?[./-]\d\d?[./-]\d{4}(?!\d))(?=(?:[A-Za-z ./-]{0,6}\d){6})"
        r"(?:[A-Z]{2} (?=\d))?[A-Za-z]{0,6}\d[A-Za-z0-9]{0,18}+"
        r"(?:[./-][A-Za-z0-9]{1,9}+| \d{2,7}+){0,6}"
        rf"(?: [A-D](?![\w']| [a-z]))?{_END}"
    ),
}
_STATES = list_words(
    """none null nil undefined true false yes no n/a na not ok okay set unset reset empty blank
    str string text varchar bytes int bool boolean number any required optional missing hidden
    masked redacted removed omitted unknown correct incorrect valid invalid wrong expired changed
    updated same unchanged encrypted enabled disabled tbd todo include omit same-origin"""
)
_COMMON_WORDS = list_words(
    """a an the my your our their his her its this that it these those there here now still too
    very also just what which where when why how who one something anything nothing else other
    in on at to for from of with by as if or and but so be is are was please thanks thank
    hello hi sure done fine good bad right weak strong short long old new simple easy hard
    complex safe secure insecure unique private public secret sensitive different lost gone
    stolen broken forgotten nope yep yeah maybe never always chosen present absent plaintext
    cleartext sent known shown given written kept below above attached ready confirm retry lambda
    mine default important necessary mandatory case-sensitive random temporary due out up down
    over back enter use see must should can cannot return raise continue break sorry help
    later unsure proceed cancel stop skip
    falsch richtig korrekt abgelaufen ungültig gültig leer sicher weg nicht erforderlich geheim
    incorrecta correcta inválida válida segura obligatoria errónea expiré
    invalide faux oublié obligatoire incorreta correta errada sbagliata corretta scaduta
    vergessen gesperrt schwach débil bloqueada caducada olvidada bloqué faible fraca expirada
    onjuist verlopen fout goed ja nein si sí oui non sim não nee"""
)
_INFLECTED = re.compile(r"[A-Z]?[a-z-]{2,}(?:ed|ing|ly|able|ible|ical)")
_PLACEHOLDER = re.compile(
    r"""\[secret\].*|\W+|[xX*•.]+|<.*>|\[[A-Za-z _-]*\]|\{.*\}|%(?:\(\w+\))?s"""
    r"""|%\w+%|\$[{(].*|\{\{.*"""
    r"""|\$(?:[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[A-Z_]+|[a-z_]+|\d|env:\w+)"""
    r"""|(?i:your[ _-].*)|.*(?:\.\.\.|…|\*{3}).*"""
    r"|[~.]{0,2}/(?:[\w.-]+/[\w./-]*|[a-z_-]+)|[A-Z]:\\.*"
    r"|[\w./-]+\.(?:pem|crt|p\d\d|pfx|jks|json|txt|ya?ml|env)"
    r"|[a-z]{2,12}://.*|arn:.*|\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?",
    re.DOTALL,
)
_CODE = re.compile(
    r"[&*!]?[A-Za-z_][\w.]*+(?:\((?![^()]*\d[^()]*\Z)|\[|::)|[A-Za-z\d]*+[_.][\w.]++[(\[]"
    r"|[A-Za-z_]++(?:\??\.[A-Za-z_]++(?:\d++(?=\.))?)++!?\Z"
    r"|(?:self|this|os|settings|config)\.|[{<\[(]|--?[a-z]"
)
_NAME_OF_SOMETHING = re.compile(
    r"#?[A-Z]{1,6}[-_]?\d+(?:-\d+)*|#\w+|[a-z]_\d+|v?\d+(?:\.\d+)+|[\w./-]+\.[a-z]{1,4}(?::\d+)*"
    r"|[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+|\d+-?[a-z]+"
    r"|(?i:(?:sha|aes|md|base|utf|argon|pbkdf|oauth)-?\d+\w{0,2})"
)
_SLUG = re.compile(r"[a-z]+\d*(?:[-_/.:](?:[a-z]+\d*|\d+))+")
_CONSTANT = re.compile(r"[A-Z]++(?:_[A-Z]++)++")
_VARIABLE = re.compile(r"[A-Za-z_-]+")
_STARTS_A_LINE = re.compile(r"(?:\A|\n|\\n)[\w.-]*+\Z")
_ONLY_CYRILLIC = re.compile(r"[Ѐ-ӿ!?-]+")
_KEY_CHARACTERS = re.compile(r"[\w+/=.:~|-]+", re.ASCII)
_SHORTEST_NEAR, _SHORTEST_KEY = 6, 8
_MOST_WORDS = 24
_LONGEST_OWNER = 80


def read_value(label: Label, text: str, start: int, bond: Bond) -> Secret | None:
    """Reads the value that begins at `start`, with or without quotes."""
    if quoted := _QUOTED.match(text, start):
        group = quoted.lastindex or 0
        if _AFTER_A_STRING.match(quoted[group]):
            return None
        if text[start] in "`*":  # such marks set off names in code too
            is_code = _CODE.match(quoted[group]) or " " in quoted[group]
            return None if is_code else judge_value(label, text, *quoted.span(group), bond)
        return judge_value(label, text, *quoted.span(group), Bond(min(bond + 1, Bond.SET)))
    if form := _FORMS.get(label.kind):
        found = form.match(text, start + text.startswith("#", start))
        return judge_value(label, text, *found.span(), bond) if found else None
    phrase = _PHRASE.match(text, start) if label.kind is Kind.PHRASE and bond else None
    if phrase and (" " in (words := phrase[0].rstrip()) or not words.isascii()):
        return judge_value(label, text, start, start + len(words), bond)
    return _read_word(label, text, start, bond)


def _read_word(label: Label, text: str, start: int, bond: Bond) -> Secret | None:
    if not (bare := _BARE.match(text, start)) or _CODE.match(bare[0]):
        return None
    value = bare[0].rstrip(".,;:)]}")
    if label.kind is Kind.KEY:
        value = re.split("[&,;]", value)[0]
    end = start + len(value)
    # There is no list of common Russian words, so any may be one.
    if _CODE.match(value) or _ONLY_CYRILLIC.fullmatch(value):
        return None
    if _is_variable(label, text, start, end):
        return None
    if bond is Bond.SAID and not _ENDS_A_CLAUSE.match(text, end):
        bond = Bond.NEAR if value.rstrip("?!").replace("-", "").isalpha() else bond
    return judge_value(label, text, start, end, bond)


def judge_value(label: Label, text: str, start: int, end: int, bond: Bond) -> Secret | None:
    """Judges a value whose two ends are known."""
    value = text[start:end]
    if not value or value.lower() in _STATES or _PLACEHOLDER.fullmatch(value):
        return None
    if _CONSTANT.fullmatch(value) and read_name(value):
        return None  # it names the variable that holds the secret
    if form := _FORMS.get(label.kind):
        is_secret = bool(form.fullmatch(value)) and _suits_label(label, value, bond)
    elif label.kind is Kind.KEY or label.cue == "credentials":
        if not _is_key(value, bond, label.is_firm and label.kind is Kind.KEY):
            return None
        return Secret(start, end, len(value) < SHORTEST_UNGUESSABLE or not looks_random(value))
    elif label.kind is Kind.LOGIN:
        return None
    else:
        is_secret = _is_password(label, value, bond)
    return Secret(start, end, guessable=True) if is_secret else None


def looks_random(value: str) -> bool:
    """Tells a generated key from a name that is made of words and numbers."""
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    changes = len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z](?![a-z]{2})", value))
    return changes >= (3 if is_mixed else 4)


def is_common_word(word: str) -> bool:
    """Tells whether the word is likelier to speak of a secret than to be one."""
    lowered = word.lower()
    return lowered in _STATES or lowered in _COMMON_WORDS or bool(_INFLECTED.fullmatch(word))


def _is_variable(label: Label, text: str, start: int, end: int) -> bool:
    """Tells whether the value is a variable such as `db_password`. A `.env` file has none."""
    name = text[start:end]
    if not _VARIABLE.fullmatch(name) or (label.name.isupper() and text[start - 1] == "="):
        return False
    is_assigned = text.endswith("= ", 0, start)
    if "_" in name or not (name.islower() or name.istitle()):
        is_argument = text.startswith((",\n", ")"), end)
        has_label = any(find_labels(name)) or any(map(kind_of_cue, split_name(name)))
        return is_assigned or is_argument or has_label
    # In a settings file a name starts its line, and in code it is indented or follows something.
    starts_line = _STARTS_A_LINE.search(text, max(label.start - _LONGEST_OWNER, 0), label.start)
    is_label = name == label.name or bool(kind_of_cue(name.lower()))
    return is_label or (is_assigned and not starts_line)


def _suits_label(label: Label, value: str, bond: Bond) -> bool:
    """Tells whether a value of the right form is what the label means here."""
    name = label.name
    if label.cue in ("sin", "nie") and bond is not Bond.SET and not name.isupper():
        return False  # a word of Spanish or German
    if label.cue == "pin" and len(value) == 6 and name.lower().endswith("code"):
        return False  # an Indian postcode
    if label.kind is Kind.CODE and (bond is Bond.NEAR or (label.cue, bond) == ("pin", Bond.SAID)):
        return not any(map(str.isalpha, value))
    return True


def _is_password(label: Label, value: str, bond: Bond) -> bool:
    if " " in value:
        words = value.split()
        if len(words) > _MOST_WORDS or not label.is_firm or bond is Bond.NEAR:
            return False
        # A message about the password, or a sentence that goes on, is none.
        is_name = label.kind is Kind.PHRASE and (bond is Bond.SET or value.istitle())
        is_prose = (
            is_common_word(words[0]) and not is_name and (bond is Bond.SAID or len(words) < 4)
        )
        is_about = any(one.kind is label.kind for one in find_labels(value))
        return not (is_prose or is_about or not _STATES.isdisjoint(words[1:]))
    if bond is Bond.NEAR or not label.is_firm:
        if value.isdigit():
            return len(value) >= (4 if bond else _SHORTEST_NEAR) and (bool(bond) or label.is_firm)
        if bond is Bond.NEAR and _NAME_OF_SOMETHING.fullmatch(value):
            return False
        is_odd = re.search(r"\d|[!@#$%^&*+]\w", value) and any(map(str.isalpha, value))
        return bool(is_odd) and len(value) >= _SHORTEST_NEAR
    if len(value) < 3:
        return False
    word = value.rstrip("?!")
    return bond is Bond.SET or not (is_common_word(word) or re.search(r"@.*\.[a-z]+\Z", word))


def _is_key(value: str, bond: Bond, is_firm: bool) -> bool:
    if " " in value or len(value) < _SHORTEST_NEAR:
        return False
    if bond is Bond.NEAR or not is_firm:
        least = _SHORTEST_KEY if bond else SHORTEST_UNGUESSABLE
        if len(value) < least or _NAME_OF_SOMETHING.fullmatch(value):
            return False
        if bond is Bond.SET and value.isalnum() and not value.isalpha() and not value.isdigit():
            return True
        is_key_like = bond or _KEY_CHARACTERS.fullmatch(value)
        return bool(is_key_like) and looks_random(value) and not _SLUG.fullmatch(value)
    is_mixed = any(map(str.isdigit, value))
    if bond is Bond.SAID:
        return looks_random(value) or (is_mixed and not _NAME_OF_SOMETHING.fullmatch(value))
    return is_mixed or len(value) >= _SHORTEST_KEY
