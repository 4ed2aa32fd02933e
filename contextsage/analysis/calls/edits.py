"""Names the files that a tool call writes to."""

import re
from collections.abc import Mapping
from typing import Any

from contextsage.analysis.calls.effects import (
    Effect,
    edits_file,
    find_command,
    find_path,
    judge_effect,
)

_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


def list_edited_files(tool: str, arguments: Mapping[str, Any]) -> list[str]:
    """Gives the path of an editing tool's call, or the files of a patch that the call applies."""
    path = find_path(arguments)
    if (
        path
        and edits_file(tool, arguments)
        and judge_effect(tool, arguments, None) is Effect.CHANGE
    ):
        return [path]
    patch = str(arguments.get("input")) if "patch" in tool else find_command(arguments)
    return list(dict.fromkeys(map(str.strip, _PATCHED_FILE.findall(patch or ""))))
