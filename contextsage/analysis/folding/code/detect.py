"""Knows the programming languages' names, and guesses a language from how a line begins."""

import re
from collections.abc import Iterable
from typing import get_args

from contextsage.errors import ConfigurationError

_COMMANDS = (
    "sudo|cd|ls|cp|mv|rm|mkdir|touch|chmod|chown|ln|cat|echo|printf|grep|sed|awk|tar|curl|wget|ssh"
    "|scp|rsync|git|docker|kubectl|helm|terraform|aws|gcloud|apt|apt-get|pip|npm|yarn|cargo|psql"
    r"|python\d?|systemctl|logger|source"
)
_SQL = (
    r"insert into [\w.\"`]|delete from [\w.\"`]|update [\w.\"`]{1,80} set |with \w{1,80} as \("
    r"|(?:create|alter|drop) (?:or replace |unique )?(?:table|view|index|function|schema) "
)
# A line that begins like this is worth showing to the language's grammar, which then decides.
_HINTS = {
    "python": r"(?:async )?def \w{1,100}\(|class \w{1,100}[:(]|from [\w.]{1,200} import [\w(*]"
    r"|import [\w.]{1,200}(?: as \w{1,80})?$|[\w.]{1,100}(?: = [\w.]{1,100})?\(.{0,300}\)$",
    "typescript": r"(?:export )?(?:interface \w{1,100} [{e]|type \w{1,100} = )",
    "javascript": r"(?:export )?(?:default )?(?:async )?function\*? ?\w{0,100}\("
    r"|(?:export )?(?:const|let|var) [\w{\[][^=\n]{0,100}= |import [^\n]{1,200} from [\"']"
    r"|(?:export )?class \w{1,100} [{e]|[\w.]{1,100}\(.{0,300}\);$",
    "go": r"package \w{1,80}$|func (?:\(|\w{1,100}[(\[])",
    "rust": r"(?:pub )?(?:async )?fn \w{1,100}[(<]|use \w{1,80}::|impl[ <].{0,200}\{$",
    "java": r"(?:public|private|protected) [\w<>\[\], ]{1,200}[({;]"
    r"|(?:import|package) [\w.*]{1,200};",
    "csharp": r"using [A-Z][\w.]{0,200};|namespace [A-Z][\w.]{0,200}(?:;| \{|$)",
    "c": r"#include ?[<\"]|(?:static )?(?:void|int|char|double) \*?\w{1,100}\(",
    "ruby": r"require(?:_relative)? [\"']|def [\w.]{1,100}[?!]?$|module [A-Z]\w{0,80}$",
    "php": r"<\?php",
    # "Select the file from the list" is valid SQL, so small letters need a sign of code as well.
    "sql": rf"SELECT(?: |$)|(?=[A-Z]{{4}}|.{{0,300}}[;*=(])(?i:{_SQL}|select .{{1,200}} from \w)",
    "bash": r"#! ?/\S{0,40}(?: |/)(?:ba|z)?sh\b|set -[eux]|export \w{1,80}=|if \[\[? |\$ [a-z./]"
    rf"|for \w{{1,40}} in .{{1,200}}; do|(?:{_COMMANDS}) (?:[^\n]{{0,200}}? )?"
    r"(?:--?\w|[\"'$|>]|[\w.~]{0,80}/|\w{1,80}[.=_-]?\d)",
}
_RELATIVES = {
    "javascript": ("typescript", "tsx"),
    "java": ("csharp",),
    "c": ("cpp",),
    "python": ("ruby",),
}
_ALIASES = {
    **dict.fromkeys(("py", "python3"), "python"),
    **dict.fromkeys(("js", "jsx", "mjs", "node"), "javascript"),
    **dict.fromkeys(("sh", "shell", "zsh"), "bash"),
    **dict.fromkeys(("postgres", "postgresql", "psql", "mysql", "sqlite"), "sql"),
    **dict.fromkeys(("c#", "cs"), "csharp"),
    **dict.fromkeys(("c++", "cc", "hpp"), "cpp"),
    "ts": "typescript",
    "golang": "go",
    "rs": "rust",
    "rb": "ruby",
    "kt": "kotlin",
}
LINE_NUMBER = r" {0,8}\d{1,7}(?:\t|→|: ?)"
_PROSE = r"[A-Z][a-z]++ [^\n;*=(]*+$"

DEFAULT_CODE_LANGUAGES = (
    "bash",
    "c",
    "cpp",
    "csharp",
    "go",
    "java",
    "javascript",
    "php",
    "python",
    "ruby",
    "rust",
    "sql",
    "tsx",
    "typescript",
)

HINT = re.compile(
    rf"^(?!{_PROSE})(?:{LINE_NUMBER})?[ \t]{{0,80}}+(?:"
    + "|".join(f"(?P<{name}>{rule})" for name, rule in _HINTS.items())
    + ")",
    re.MULTILINE,
)


def looks_like_code(line: str) -> bool:
    """Tells whether `line` begins like code in any language, even one not on the allowlist."""
    return HINT.match(line) is not None


def guess_languages(hint: re.Match[str]) -> tuple[str, ...]:
    """Returns the languages that a match of `HINT` may be written in, the likeliest first."""
    name = hint.lastgroup or ""
    return name, *_RELATIVES.get(name, ())


def resolve_language(name: str) -> str:
    """Returns the grammar's name for a language that a fence or a user names, such as "py"."""
    return _ALIASES.get(name.lower(), name.lower())


def check_languages(names: Iterable[str] | None) -> frozenset[str]:
    """Checks the `code_languages` argument and returns the allowlist of grammars."""
    if names is None:
        return frozenset(DEFAULT_CODE_LANGUAGES)
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ConfigurationError(f"code_languages must be a list of names, not {names!r}")
    from tree_sitter_language_pack import SupportedLanguage

    languages = set()
    for name in names:
        language = resolve_language(name) if isinstance(name, str) else None
        if language not in get_args(SupportedLanguage):
            raise ConfigurationError(f"code_languages names {name!r}, which has no grammar")
        if language == "cobol":
            raise ConfigurationError("code_languages cannot hold 'cobol': its grammar hangs")
        languages.add(str(language))
    return frozenset(languages)
