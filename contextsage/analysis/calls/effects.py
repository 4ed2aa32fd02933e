"""Tells whether a tool call changed something, by its verbs, its arguments and its annotations."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any


class Effect(Enum):
    """What a call does to the world."""

    LOOKUP = auto()
    UNKNOWN = auto()
    CHANGE = auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READING = _words(
    """
    get list search find read view show describe fetch query lookup look check count inspect
    retrieve browse calculate compute preview validate verify status info details grep glob ls
    cat logs log diff explain top head tail select scan compare estimate screenshot output
    """
)
_CHANGING = _words(
    """
    add append apply approve assign book buy cancel charge checkout clear close commit copy
    create delete deploy disable drop edit enable exchange grant insert install invite issue
    kill mark merge modify move notify patch pay post publish purchase push put rebase refund
    register remove rename replace reply reserve reset restart restore resume return revert
    revoke rollback rollout save scale schedule send set start stop submit suspend transfer
    truncate uninstall update upload upsert write
    """
)
_EDITING = _words("edit editor write replace insert append patch")
_SAVING = _words("create save update modify")
_ASKING = _words("ask assistance clarification input")
_AROUND_ASKING = _words("user human question questions request get for the a tool help feedback")
_READING_PROGRAMS = _READING | _words(
    "rg egrep sed awk nl wc pwd which tree less sort uniq cut stat file du df ps echo cd jq xargs"
    " date whoami uptime env printenv true"
)
_CHANGING_PROGRAMS = _words("rm rmdir mv cp mkdir touch tee chmod chown ln patch kill pkill dd")
COMMAND_KEYS = ("command", "cmd", "commands", "script")
_PATH_KEYS = _words(
    "path file filepath file_path filePath filename file_name target_file notebook_path"
)
QUERY_KEYS = ("sql", "statement", "query")
_METHOD_KEYS = ("method", "action", "operation", *QUERY_KEYS)

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SQL_CHANGE = re.compile(
    r"\s*+(?:--[^\n]*+\s*+)*+(?:with .{1,2000}?\)\s*+)?"
    r"(?:insert into|update \S+ set|delete from|(?:drop|create|alter|truncate) table)\b",
    re.IGNORECASE | re.DOTALL,
)
_QUOTED = re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+\"""")
_WRITES = re.compile(
    r"(?<![\d&=-])>>?+\s*+(?!/dev/null|&)|\b(?:sed|perl)\s+(?:-\w+\s+){0,3}-\w{0,3}i|\s-delete\b"
    r"|(?:-X|--request) ?(?:POST|PUT|PATCH|DELETE)|\s(?:--fix|--write)\b"
    r"|(?:xargs|-exec) (?:rm|mv)\b"
)
_NEXT_COMMAND = re.compile(r"&&|\|\|?|[;\n]")
_FILE_COMMAND = re.compile(
    r"(?:cd \S+ && )?(?:cat|e?grep|rg|sed|awk|nl|head|ls|find|tree|wc|git (?:diff|show|grep|blame))"
    r"\b(?![^|]*\.log\b)"
)
_THINKING = re.compile(r"(?:think|reflect)(?:_?tool)?", re.IGNORECASE)
_PREFIX = re.compile(r"sudo|time|\w+=\S*")


@lru_cache(maxsize=1_000)
def split_name(name: str) -> tuple[str, ...]:
    """Splits a tool's name or a key into its words, in small letters."""
    return tuple(word.lower() for word in _NAME_WORD.findall(name[-100:]))


def find_command(arguments: Mapping[str, Any]) -> str | None:
    """Gives the command line, if the call runs one."""
    for key in COMMAND_KEYS:
        value = arguments.get(key)
        if isinstance(value, list) and all(isinstance(part, str) for part in value):
            value = (" && " if key == "commands" else " ").join(value)
        # An editor tool's `command` is one word, such as "view", beside a path.
        if isinstance(value, str) and value.strip() and (" " in value or not find_path(arguments)):
            return value.strip()
    return None


def find_path(arguments: Mapping[str, Any]) -> str | None:
    """Gives the path that the call is about, if it has one."""
    paths = (value for key, value in arguments.items() if key in _PATH_KEYS)
    return next((path for path in paths if isinstance(path, str) and path), None)


def lists_files(command: str) -> bool:
    """Tells whether a command line begins by printing, searching or listing files."""
    return bool(_FILE_COMMAND.match(command))


def edits_file(name: str, arguments: Mapping[str, Any]) -> bool:
    """Tells whether a call that changes something writes to the file at its path."""
    words = set(split_name(name))
    has_text = any(key.endswith(("content", "contents", "text")) for key in arguments)
    is_saved = words & _SAVING and (has_text or "file" in words)
    return bool(find_path(arguments) and (words & _EDITING or is_saved))


def judge_effect(name: str, arguments: Mapping[str, Any], read_only: bool | None) -> Effect:
    """Judges a call. `read_only` is the tool's annotation, if it has one."""
    if read_only:
        return Effect.LOOKUP
    if command := find_command(arguments):
        return _judge_command(command)
    for key in (*_METHOD_KEYS, *COMMAND_KEYS):
        if isinstance(value := arguments.get(key), str):
            if _SQL_CHANGE.match(value):
                return Effect.CHANGE
            is_verb = key != "query" and len(value) < 30
            if is_verb and (effect := _judge_name(value.lower())) is not Effect.UNKNOWN:
                return effect
    return Effect.CHANGE if read_only is False else _judge_name(name)


@lru_cache(maxsize=1_000)
def _judge_name(name: str) -> Effect:
    """The first verb decides, as in `get_refund` or `mark_as_read`, unless `and` adds another."""
    words = split_name(name)
    verbs = [word for word in words if word in _READING or word in _CHANGING]
    if not verbs:
        return Effect.UNKNOWN
    if {"and", "or"} & set(words) and not _CHANGING.isdisjoint(verbs):
        return Effect.CHANGE
    if verbs[0] in ("check", "log") and words[-1] != "log" and {"in", "out"} & set(words):
        return Effect.CHANGE
    return Effect.CHANGE if verbs[0] in _CHANGING else Effect.LOOKUP


def _judge_command(command: str) -> Effect:
    first_line = command[:2_000].partition("\n")[0]
    bare = _QUOTED.sub("''", first_line if "<<" in first_line else command[:2_000])
    if _WRITES.search(bare):
        return Effect.CHANGE
    effects = set()
    for part in _NEXT_COMMAND.split(bare):
        if words := [word for word in part.split() if not _PREFIX.fullmatch(word)]:
            effects.add(_judge_program(words[0].rpartition("/")[2], words[1:]))
    if Effect.CHANGE in effects:
        return Effect.CHANGE
    return Effect.LOOKUP if effects == {Effect.LOOKUP} else Effect.UNKNOWN


def _judge_program(program: str, words: list[str]) -> Effect:
    if program in _CHANGING_PROGRAMS:
        return Effect.CHANGE
    if program in _READING_PROGRAMS:
        return Effect.LOOKUP
    for word in words[:4]:  # a subcommand, as in `git commit` or `kubectl -n shop get`
        if word in _CHANGING:
            return Effect.CHANGE
        if word in _READING and word not in ("check", "verify", "validate"):
            return Effect.LOOKUP
    return Effect.UNKNOWN


@lru_cache(maxsize=1_000)
def asks_the_user(tool: str) -> bool:
    """Tells whether a tool's name says that its result is a person's answer."""
    words = set(split_name(tool.rpartition("__")[2]))
    # `ask_user_database` has a word more, and its answer is no person's.
    asks = words & _ASKING and words & {"user", "human"} and words <= _ASKING | _AROUND_ASKING
    return words == {"human"} or bool(asks)


def only_thinks(tool: str) -> bool:
    """Tells whether a tool's name says that it merely takes the model's thoughts."""
    return bool(_THINKING.fullmatch(tool))
