"""Tells Claude Code's fixed texts from the words of the user and of the model."""

import re

from contextsage.sources.logs.history import Span

SUMMARY_OPENING = "This session is being continued from a previous conversation"

_AFTER_SUMMARY = re.compile(
    r"^(?:If you need specific details from before compaction"
    r"|Recent messages are preserved verbatim"
    r"|(?:Please c|C)ontinue the conversation from where (?:we|it) left)",
    re.MULTILINE,
)
_CLOSING_CHARACTERS = 2_000
_HARNESS_TAGS = (
    r"(?:local-)?command-[a-z]+|bash-[a-z]+|[a-z]+-(?:notification|message|reminder)"
    r"|ide_[a-z_]+|[a-z-]+-hook"
)
_TAGGED = re.compile(rf"\s*+<({_HARNESS_TAGS})(?: [^<>]{{0,500}}+)?>(.*?)(?:</\1>|\Z)", re.DOTALL)
_NOTICE = re.compile(
    r"\s*+(?:\[Request interrupted by user[^\]\n]{0,40}\]\s*+\Z|Implement the following plan:"
    r"|Caveat: The messages below were generated|Stop hook feedback:"
    rf"|Base directory for this skill: |{SUMMARY_OPENING})"
)
_REFUSAL = re.compile(
    r"(?:The user doesn't want to |Permission (?:for|to) )[^\n]{0,400}?"
    r"(?:the user said|reason for the rejection):\s*+"
)
_ASKS_TO_CLARIFY = "The user wants to clarify these questions."
_CLARIFIED = re.compile(r"^ +Answer: (.+)$", re.MULTILINE)
_ANSWER = re.compile(
    r'"="(.*?)"(?=, "|\.\sYou can now| user notes: | selected preview:|\.?\s*\Z)'
    r'| user notes: (.*?)(?=, "|\.\sYou can now|\Z)',
    re.DOTALL,
)
_QUESTION_TOOL = "AskUserQuestion"
_APPENDED = re.compile(r"\n\n(?:<system-reminder>|Note: The user's next message)")


def find_narrative(summary: str) -> Span:
    """Finds the model's text between the fixed lines of a summary."""
    start = summary.find("\n") + 1 if summary.startswith(SUMMARY_OPENING) else 0
    # The model may quote an earlier summary's closing lines, so only the end is searched.
    closing = _AFTER_SUMMARY.search(summary, max(start, len(summary) - _CLOSING_CHARACTERS))
    text = summary[start : closing.start() if closing else None]
    start += len(text) - len(text.lstrip())
    return start, start + len(text.strip())


def find_typed(text: str) -> list[Span] | None:
    """Finds what the user typed in the text of a `user` record. None stands for all of it."""
    typed, position = [], 0
    while tagged := _TAGGED.match(text, position):
        position = tagged.end()
        if tagged[1] == "command-args" and tagged[2].strip():
            typed.append(tagged.span(2))
        elif tagged[1].endswith("-notification"):  # advice for the model follows it
            return typed
    if _NOTICE.match(text, position) or (position and not text[position:].strip()):
        return typed
    return [*typed, (position, len(text))] if position else None


def find_reply_to_call(result: str, tool: str | None, *, failed: bool) -> list[Span]:
    """Finds the user's words in the result of a call that they refused or answered."""
    appended = _APPENDED.search(result)
    end = appended.start() if appended else len(result)
    if failed and (refusal := _REFUSAL.match(result, 0, end)):
        if result.startswith(_ASKS_TO_CLARIFY, refusal.end()):
            return [answer.span(1) for answer in _CLARIFIED.finditer(result, 0, end)]
        return [(refusal.end(), end)] if refusal.end() < end else []
    if tool == _QUESTION_TOOL and not failed:
        return [one.span(one.lastindex or 0) for one in _ANSWER.finditer(result, 0, end)]
    return []
