"""Finds passwords on command lines, where only the program says what a short option means."""

import re
from collections.abc import Iterator

from contextsage.analysis.text.secrets.labels import Kind, Label
from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.values import Bond, judge_value

_USER = r"""[ =]?\\?["']?[^\s:%"']{0,100}+"""
_OPTIONS = {
    rf"(?:-[a-zA-Z]{{0,3}}[uU]|--user|--proxy-user){_USER}:": "curl",
    rf"(?:-U|--user){_USER}%": "smbclient",
    "-p": "mysql mysqldump mysqladmin mariadb",
    "-p ?": "sshpass mongo mongosh mongodump mongorestore login",
    "-a ": "redis-cli",
    "-P ?": "sqlcmd unzip mosquitto_pub mosquitto_sub ipmitool",
    "-w ": "ldapsearch ldapadd ldapmodify",
    r"-[a-zA-Z]{0,3}b[a-zA-Z]{0,3} (?:\S++ ){1,2}(?=\S++(?:\n|\Z))": "htpasswd",
}
_VALUE = r"""(?:'([^'\n]{1,200})'|\\?"([^"\\\n]{1,200})\\?"|([^\s"'`;|\\]{1,200}+))"""
_PROGRAMS = {
    program: re.compile(
        rf"""(?:(?<![^\s"'`(;|&])|(?<=bin/)|(?<=\\n)){program}(?= )"""
        rf"(?:\\\n|(?! [|&])[^\n;]){{0,400}}?(?<=\s){option}{_VALUE}"
    )
    for option, programs in _OPTIONS.items()
    for program in programs.split()
}
COMMAND_CUES = list(_PROGRAMS)
_PASSWORD = Label(Kind.PASSWORD)
_PORTS_OR_OPTION = re.compile(r"[\d.]+(?::\d+)+(?:/\w+)?|-.*")


def find_in_command(text: str, cue: str, start: int) -> Iterator[Secret]:
    """Yields the password of the command whose program is the `cue` at `start`."""
    if (pattern := _PROGRAMS.get(cue)) and (found := pattern.match(text, start)):
        span = found.span(found.lastindex or 0)
        if not _PORTS_OR_OPTION.fullmatch(text, *span):
            yield from filter(None, [judge_value(_PASSWORD, text, *span, Bond.SET)])
