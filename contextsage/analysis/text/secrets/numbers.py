"""Finds card numbers and national ID numbers that have no label, by their form and checksum."""

import re
from collections.abc import Container, Iterator
from importlib import import_module

from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.tables import read_table

_ISSUER = (
    r"4\d{3}|5[0-8]\d\d|2(?:2[2-9]\d|[3-6]\d\d|7[0-2]\d|20[0-4])"
    r"|6(?:011|[25]\d\d|4[4-9]\d|7\d\d)|35[2-8]\d"
)
# Each form has the module of `stdnum` that checks it. Those that are rare enough need none.
_FORMS = [
    (rf"(?:{_ISSUER})(?:\d{{12}}|(?P<gap>[ \xa0.-])\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}})", "luhn"),
    (r"3[47]\d\d[ -]?\d{6}[ -]?\d{5}|3[47]\d\d(?: \d{4}){2} \d{3}", "luhn"),
    (r"3[068]\d\d[ -]?\d{6}[ -]?\d{4}", "luhn"),
    (r"62\d{17}|[46]\d{3}(?:[ -]\d{4}){3}[ -]\d{3}", "luhn"),
    (r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}", ""),
    (r"\d{3}\.\d{3}\.\d{3}-\d\d", "br.cpf"),
    (r"756\.\d{4}\.\d{4}\.\d\d", "ch.ssn"),
    (r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]", "cn.ric"),
    (r"\d{8}-?[A-Z]", "es.dni"),
    (r"[XYZ]-?\d{7}-?[A-Z]", "es.nie"),
    (r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d", "fr.nir"),
    (r"[A-CEGHJ-PR-TW-Z]{2} \d\d \d\d \d\d [A-D]", ""),
    (r"[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]", "it.codicefiscale"),
    (r"\d\d[01]\d[0-3]\d-[1-8]\d{6}", "kr.rrn"),
    (r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d", "mx.curp"),
]
_START = r"(?:(?<![A-Za-z0-9_#/$€£])|(?<=\\[nt]))(?<![A-Za-z0-9][.-])"
_END = r"(?![A-Za-z0-9_]|[.-][A-Za-z0-9])"
_PATTERNS = [(re.compile(f"{_START}(?:{form}){_END}", re.ASCII), check) for form, check in _FORMS]
_ANY_FORM = re.compile("|".join(pattern.pattern for pattern, _ in _PATTERNS), re.ASCII)
# Every form holds one of these, within `_LONGEST_LEAD` characters of its start.
NUMBER_CUES = [
    *("0{14}", "0000[ \xa0.-]0000[ \xa0.-]0000", "0000[ -]000000[ -]0000", "000-00-0000"),
    *(r"000\.000\.000-00", "000000-0000000", "00 000 000 00", "00 00 00 [a-d]"),
    *("0000000-?[a-z](?![a-z0-9])", "00[a-z]00[a-z]000[a-z](?![a-z0-9])", "000000[hm][a-z]{5}"),
]
_LONGEST_LEAD = 8
_LONGEST_FORM = 30
_GROUP_BEFORE = re.compile(r"(?<![\w/])[A-Z\d]{2}\d\d \Z")
_GROUP_AFTER = re.compile(r" \d{4} \d\d")
_EXPIRY_AND_CODE = re.compile(
    r"[ ,;|]{1,3}(?:exp[a-z.]{0,7}:? )?\d\d?[/|]\d\d(?:\d\d)?[ ,;|]{1,3}"
    r"(?:code:? )?(\d{3,4})(?![\w/.-]\w|\d)",
    re.IGNORECASE,
)
_OTHER_NUMBER = re.compile(
    r"(?:(?<![a-z])(?:ids?|ref|imei|sku|ean|upc|gtin|ts)|(?-i:Ids?|IDs?)|order|tracking|shipment|parcel"
    r"|reference|invoice|transaction|ticket|booking|confirmation|serial|barcode|item|product|part"
    r"|phone|case|timestamp|seed|hash|pedido|bestellung|commande|订单|单号|注文)s?"
    r"(?:[ _-]?(?:number|num|no|nr|code|id|号|番号)s?)?(?: is| was)?[\W_]{0,8}\Z",
    re.IGNORECASE,
)
_OF_A_PERSON = re.compile(r"card|payment|national|tax|citizen|resident|personal", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"(?<![\w.-])(?:[A-Z]{0,6}\d[\w.-]{7,30}+|\d{4}(?: \d{3,6}){2,4})")
_END_OF_A_CELL = re.compile(r"(?<!\w)[A-Za-z]\w{1,40}+(?: \w{1,6}+)?(?=[ \"]?[,;|\t\r\n])")
_REACH = 40


def find_number(text: str, place: int, others: Container[str]) -> Iterator[Secret]:
    """Yields the number that holds the cue at `place`, unless it is one of the `others`."""
    found = _ANY_FORM.search(text, max(place - _LONGEST_LEAD, 0), place + _LONGEST_FORM + 2)
    if not found or found.start() > place:
        return
    start = found.start()
    before = text[max(start - _REACH, 0) : start]
    for pattern, check in _PATTERNS:
        if (number := pattern.match(text, start)) and _passes(check, number[0]):
            is_part = " " in number[0] and (
                _GROUP_BEFORE.search(before) or _GROUP_AFTER.match(text, number.end())
            )
            if not (is_part or number[0] in others or _names_another_number(before)):
                yield Secret(*number.span(), guessable=True)
                yield from find_code_after_card(text, number.end()) if check == "luhn" else ()


def find_code_after_card(text: str, end: int) -> Iterator[Secret]:
    """Yields the security code that follows a card's number and expiry, as they are dictated."""
    if code := _EXPIRY_AND_CODE.match(text, end):
        yield Secret(*code.span(1), guessable=True)


def find_other_numbers(text: str) -> Iterator[str]:
    """Yields the long numbers that the text calls an order, a parcel or the like."""
    for number in _LONG_NUMBER.finditer(text):
        if _names_another_number(text[max(number.start() - _REACH, 0) : number.start()]):
            yield number[0].rstrip(".")
    tables_end = 0
    for name in _END_OF_A_CELL.finditer(text):
        if name.start() < tables_end or not _names_another_number(name[0]):
            continue
        if table := read_table(text, *name.span()):
            tables_end = table.end
            columns = [at for at, one in enumerate(table.names) if _names_another_number(one)]
            yield from (text[slice(*row[at])] for row in table.rows for at in columns)


def _names_another_number(before: str) -> bool:
    """Tells whether the text ends by naming an order, a parcel or the like.

    One in ten of such numbers passes a card's check by chance.
    """
    name = _OTHER_NUMBER.search(before)
    return bool(name and not _OF_A_PERSON.search(before, max(name.start() - 16, 0)))


def _passes(check: str, number: str) -> bool:
    if not check:
        return True
    # The library takes long to import, and most conversations never need it.
    return bool(import_module(f"stdnum.{check}").is_valid(re.sub(r"\W", "", number)))
