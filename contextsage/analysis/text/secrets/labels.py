"""The names that say a value is a secret: `password`, `DB_PASSWORD_PROD`, "Card Number"."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from contextsage.analysis.text.alternation import any_of
from contextsage.analysis.text.log_templates import zero_digits
from contextsage.analysis.text.secrets.spans import lower_in_place


class Kind(Enum):
    """What a label announces, which decides the form that its value must have."""

    PASSWORD = auto()
    LOGIN = auto()  # a user's name and then a password
    PHRASE = auto()  # a passphrase, or the answer to a security question
    KEY = auto()
    CODE = auto()  # a PIN or a one-time code
    CARD_CODE = auto()
    CARD = auto()
    NATIONAL_ID = auto()


class Label(NamedTuple):
    """A name that holds one of the cues."""

    kind: Kind
    cue: str = ""
    name: str = ""
    start: int = 0
    is_firm: bool = True
    """Otherwise the name has other uses too, and its value must look like a secret."""

    @property
    def end(self) -> int:
        """The name ends here in its text."""
        return self.start + len(self.name)


# Each cue is a pattern in small letters, with 0 for any digit. `_` is a space, `_`, `-` or nothing.
_CUES = {
    Kind.PASSWORD: """
        password passwd passcode pass pwd psw pw passwort kennwort contraseña contrasena clave
        mot_de_passe mdp senha palavra_passe wachtwoord парол[ьяеи] 密码 密碼 口令 パスワード
        비밀번호 암호 identified_by requirepass""",
    Kind.LOGIN: "credentials creds login log_in_with log_in_as sign_in_with zugangsdaten",
    Kind.PHRASE: """
        pass_phrase seed_phrase recovery_phrase secret_phrase mnemonic security_answer secret_answer
        challenge_answer security_question_answer memorable_word security_word maiden_name
        answer_to_(?:my|the|your)_(?:security|secret)_question sicherheitsantwort
        respuesta_de_seguridad respuesta_secreta réponse_secrète réponse_de_sécurité
        resposta_de_segurança resposta_secreta risposta_segreta кодовое_слово 密保答案
        秘密の質問の答え""",
    Kind.KEY: """
        key token secret credential authorization schlüssel clé_(?:d.)?api clave_(?:de_)?api
        chave_(?:d[ae]_)?api токен 密钥 密鑰 令牌 トークン apiキー シークレット 토큰""",
    Kind.CODE: """
        pin otp totp 0fa mfa one_time_code verification_code verify_code authentication_code
        authenticator_code auth_code two_factor_code sms_code login_code reset_code recovery_code
        backup_code access_code unlock_code door_code alarm_code geheimzahl einmalcode
        code_(?:you|they|i)_(?:just_)?(?:sent|texted|got|received)(?:_me)?
        verifizierungscode bestätigungscode c[oó]digo_de_verifica(?:ci[oó]n|ção)
        code_de_vérification code_secret
        code_confidentiel codice_di_verifica verificatiecode пин код_подтверждения код_из_смс
        验证码 驗證碼 暗証番号 認証コード 確認コード 인증_번호""",
    Kind.CARD_CODE: """
        cvv cvc ccv cvn security_code card_code card_verification_(?:value|code)
        (?:digits|code)_on_the_back sicherheitscode prüfnummer c[oó]digo_de_segur(?:idad|ança)
        code_de_sécurité cryptogramme codice_di_sicurezza beveiligingscode 安全码
        セキュリティコード 보안_코드""",
    Kind.CARD: """
        card cc_num karte kartennummer tarjeta carte cart[ãa]o carta kaartnummer карт[аы] 卡号
        カード番号 카드_번호""",
    Kind.NATIONAL_ID: """
        ssn social_security social_insurance sin national_insurance nino ni_number national_id
        national_identi(?:ty|fication) itin tax_id taxpayer_id tax_file_number passport
        driver'?s?_licen[cs]e driving_licen[cs]e aadhaa?r nric cpf dni nie nif curp bsn pesel
        personnummer steuer_id steueridentifikationsnummer ausweisnummer
        sozialversicherungsnummer sécurité_sociale seguridad_social pasaporte passeport passaporte
        codice_fiscale burgerservicenummer снилс паспорт[а]? 身份证 身分證 护照 マイナンバー
        個人番号 주민_등록_번호""",
}
_PATTERNS = {
    kind: [one.replace("_", "[ _-]?") for one in cues.split()] for kind, cues in _CUES.items()
}
# These are parts of too many words to look at each.
_WHOLE_WORDS = ("0fa", "sin", "nie", "nif", "itin", "nino", "carta", "carte", "clave")
LABEL_CUES = [
    f"{one}(?<![a-z0]{one})(?![a-z0])" if one in _WHOLE_WORDS else one
    for patterns in _PATTERNS.values()
    for one in patterns
]
_CUE = re.compile(any_of(sorted(LABEL_CUES, key=len, reverse=True)))


def list_words(text: str) -> frozenset[str]:
    """Gives the words of a list that is written with spaces between them."""
    return frozenset(text.split())


# These cues have other senses too.
_AMBIGUOUS = list_words(
    """pass pw psw clave mdp mnemonic key token secret credential authorization schlüssel токен 令牌
    トークン 토큰"""
)
# A cue this short may end another word, as in "bypass", unless one of these owners stands before.
_LONGEST_SHORT_CUE = 4
_OWNERS = list_words(
    """api app access auth admin root user db database mysql pg redis smtp mail ftp ssh wifi proxy
    secret private priv signing encryption master license licence account client consumer session
    refresh bearer bot shared subscription service webhook hmac jwt aes credit debit new old
    store"""
)
_VENDORS = list_words(
    """stripe openai anthropic aws azure gcp google gemini github gitlab slack twilio sendgrid
    mailgun datadog maps"""
)
# Before the cue, these make it something else: a database's key, a page's token, a ticket.
_OTHER_SENSE = {
    Kind.KEY: list_words(
        """primary foreign sort partition hash range row unique composite natural surrogate index
        lookup group routing shard cache idempotency dedup dedupe object file blob bucket issue
        project ticket order item product customer config setting translation state context public
        pub publishable host gpg kms page next prev previous continuation cursor sync pagination
        paging resume change request eos bos pad unk sep cls mask stop start end last first
        unexpected invalid cancellation per max min num prior pre return"""
    ),
    Kind.PASSWORD: list_words(
        """boarding day season lounge bus rail ski guest first second third single multi render
        test tests compiler"""
    ),
    Kind.CODE: list_words("gpio led version map"),
    Kind.CARD: list_words("loyalty membership member rewards library sim trello report"),
    Kind.LOGIN: list_words("last"),
}
# After the cue, these still name the value itself. Digits are not read, so `b` is for `b64`.
_SAME_THING = list_words(
    """prod production staging stage dev development test live local qa uat old new current primary
    secondary default base value val text plain plaintext raw string str hash hashed confirm
    confirmation again repeat input field key code number no num nr b hex v"""
)
# These name something about it.
_ABOUT = list_words(
    """id ids name names type kind file path dir url uri endpoint host port arn ref env var header
    prefix suffix format pattern regex length len size count limit min max ttl timeout expiry
    expires expiration lifetime at date time age last policy status state enabled required reset
    changed change updated created set method mode provider algorithm version hint label error
    user username owner usage scope fingerprint address rotation manager store source request
    hasher hashers encoder encryption validator validators"""
)
_REACH = 60
_HEAD = re.compile(r"[A-Za-z0-9_-]*+")
_TAIL = re.compile(r"[A-Za-z0-9_]*+(?:-[A-Za-z0-9_]++)*+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WITHOUT_DIGITS = re.compile(r"[A-Za-z_./:-]+")
_IS_A_QUESTION = re.compile(r"(?i:has|is|use|show|hide|needs?|requires?)(?:_|[A-Z][a-z]|\Z)")
_WORD_BEFORE = re.compile(r" ([A-Za-z]++)")
_NOUN_AFTER = re.compile(
    r"(?: (?:number|num|no\.?|nr\.?|code|value|hash|confirmation|card)(?![a-z])){1,2}| ?#(?=[ :])"
    r"|号码?|番号",
    re.IGNORECASE,
)


def flatten_for_cues(text: str) -> str:
    """Gives the form of `text` that cues are written for. Every character keeps its position."""
    return zero_digits(lower_in_place(text))


@lru_cache(maxsize=1_000)
def kind_of_cue(cue: str) -> Kind | None:
    """Gives the kind that a cue announces, if it is a label's."""
    return next((kind for kind, its in _PATTERNS.items() if re.fullmatch("|".join(its), cue)), None)


def split_name(name: str) -> list[str]:
    """Gives the words of a name such as `dbPassword` or `DB_PASSWORD`, in small letters."""
    return [word.lower() for word in _WORD.findall(name)]


def is_name_of_a_secret(value: str) -> bool:
    """Tells whether a value only names a secret, as `x-api-key` and `new_password` do."""
    if kind_of_cue(value.lower()):
        return True
    words = split_name(value) if _WITHOUT_DIGITS.fullmatch(value) else []
    kinds = set(map(kind_of_cue, words))
    others = {word for word in words if not kind_of_cue(word)}
    return Kind.KEY in kinds or (Kind.PASSWORD in kinds and others <= _OWNERS | _SAME_THING)


def find_labels(text: str) -> Iterator[Label]:
    """Yields the labels of a short text."""
    for cue in _CUE.finditer(flatten_for_cues(text)):
        if label := read_label(text, cue[0], cue.start()):
            yield label


@lru_cache(maxsize=4_000)
def read_name(name: str) -> Label | None:
    """Gives the label that the name of a field or of a column ends with, if any."""
    end = len(name.rstrip("\"'`*]) "))
    return next((one for one in find_labels(name) if one.end >= end), None)


def read_label(text: str, cue: str, start: int) -> Label | None:
    """Reads the whole name around the `cue` at `start`, and judges it."""
    if (kind := kind_of_cue(cue)) is None:
        return None
    end = start + len(cue)
    before = text[max(start - _REACH, 0) : start][::-1]
    head, tail = _match(_HEAD, before)[::-1], _match(_TAIL, text[end : end + _REACH])
    if before[len(head) : len(head) + 1] == "\\":  # the `n` of an escaped line break
        head = head[1:]
    if not cue.isascii() and not cue[0].isascii():
        head = ""
    if not cue[-1].isascii():
        tail = ""
    spaced = None if head else _WORD_BEFORE.match(before)
    is_firm = _judge_name(kind, head, text[start:end], tail, spaced[1][::-1] if spaced else "")
    if is_firm is None:
        return None
    noun = _NOUN_AFTER.match(text, end := end + len(tail))
    start -= len(head)
    return Label(kind, cue, text[start : noun.end() if noun else end], start, is_firm)


def _match(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""


@lru_cache(maxsize=4_000)
def _judge_name(kind: Kind, head: str, written: str, tail: str, word_before: str) -> bool | None:
    """Tells whether the name is firmly a secret's. Gives None if it is none at all."""
    cue, is_variable = written.lower(), bool(head) and (head + written + tail).isupper()
    owner = (split_name(head) or [word_before.lower()])[-1]
    is_owned = owner in _OWNERS or owner in _VENDORS
    if _is_joined(head, written) and len(cue) <= _LONGEST_SHORT_CUE and not is_owned:
        return None
    if tail[:1] in ("s", "S") and cue != "token" and not tail[1:2].islower():
        tail = tail[1:]
    if _IS_A_QUESTION.match(head):
        return None
    is_password = kind is Kind.PASSWORD and (is_variable or cue not in _AMBIGUOUS)
    if owner in _OTHER_SENSE.get(kind, ()) and not (is_password or cue == "secret"):
        return None
    rest = [word for word in split_name(tail) if word not in _SAME_THING]
    if rest and (_is_joined(written, tail) or not _may_be_variant(kind, cue, head, tail, rest)):
        return None
    if cue == "key" and not (is_owned or is_variable):
        return None
    if cue == "key" and owner in ("session", "account", "user", "service", "new", "old"):
        return False
    is_plain = cue not in _AMBIGUOUS or is_owned or (is_variable and cue != "key")
    return is_plain and not rest


def _is_joined(left: str, right: str) -> bool:
    """Tells whether the two make one word. `userPin` and `DBPass` are two."""
    if not (left[-1:].isalpha() and right[:1].isalpha()):
        return False
    return right[0].islower() or (left[-1].isupper() and not right[1:2].islower())


def _may_be_variant(kind: Kind, cue: str, head: str, tail: str, rest: list[str]) -> bool:
    """`PASSWORD_REPORTS_DB` and `token_github` hold the secret, and `token_count` does not."""
    if kind not in (Kind.PASSWORD, Kind.KEY) or not _ABOUT.isdisjoint(rest):
        return False
    is_word = not (tail.startswith("-") and not head) and cue not in ("pass", "pw", "clave")
    return tail.isupper() or (len(rest) == 1 and is_word)
