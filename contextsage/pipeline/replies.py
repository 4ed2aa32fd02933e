"""Takes the answer out of a model's reply, and rejects one that is not whole."""

import re

from langchain_core.messages import BaseMessage

from contextsage.errors import ModelError
from contextsage.records import Limit

# LangChain normalizes the reason for most providers. Mistral and Ollama have only their own field.
_REASON_KEYS = (
    "normalized_finish_reason",
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "status",
)
_CUT_OFF = frozenset(
    [
        "length",
        "max_tokens",
        "model_length",
        "context_exceeded",
        "model_context_window_exceeded",
        "pause_turn",
        "incomplete",
        "error",
    ]
)
_REFUSED = frozenset(
    [
        "refusal",
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "safety",
        "recitation",
        "blocklist",
        "prohibited_content",
        "spii",
    ]
)
_CANNOT = r"i(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able) to) "
_APOLOGY = re.compile(
    rf"(?:(?:(?:i['’]m |i am )?sorry|i apologize)[,.]? (?:but )?{_CANNOT}"
    rf"|{_CANNOT}(?:help|assist|comply|summari[sz]e|fulfill?|provide|continue)\b)[^\n]{{0,200}}",
    re.IGNORECASE,
)

# A summary may speak of these tags, so they count only where models put their reasoning.
_LEADING = re.compile(r"\s*(?:<(think|thinking|thought|reasoning)>|\[(THINK)\])")
_ON_OWN_LINES = re.compile(r"^<think>(?:(?!</?think>).)*+</think>$", re.DOTALL | re.MULTILINE)
# Some chat templates put the opening tag into the prompt.
_LONE_CLOSING = re.compile(r"^</think>$|(?<=[.!?。])</think>", re.MULTILINE)


class UnusableReplyError(ModelError):
    """The model answered, but was cut off or refused."""

    def __init__(self, limit: Limit, text: str = "") -> None:
        self.is_retryable = limit is Limit.SUMMARY_CUT_OFF
        super().__init__("its reply was cut off" if self.is_retryable else "it refused to answer")
        self.limit, self.text = limit, text


def read_reply(reply: BaseMessage | str) -> str:
    """Gives the reply's text without its reasoning. Raises `UnusableReplyError`."""
    text, is_closed = _remove_reasoning(reply if isinstance(reply, str) else str(reply.text))
    reasons = _list_finish_reasons(reply) if isinstance(reply, BaseMessage) else set()
    if reasons & _REFUSED or _APOLOGY.fullmatch(text):
        raise UnusableReplyError(Limit.SUMMARY_REFUSED)
    if reasons & _CUT_OFF or not is_closed:
        raise UnusableReplyError(Limit.SUMMARY_CUT_OFF, text)
    return text


def limits_behind(error: ModelError) -> frozenset[Limit]:
    """Gives what a record is to say about the last reply of a model that failed."""
    cause = error.__cause__
    return frozenset([cause.limit] if isinstance(cause, UnusableReplyError) else ())


def _list_finish_reasons(reply: BaseMessage) -> set[str]:
    reasons = {str(reply.response_metadata.get(key)).lower() for key in _REASON_KEYS}
    blocks = (block for block in reply.content if isinstance(block, dict))
    if reply.additional_kwargs.get("refusal") or any(b.get("type") == "refusal" for b in blocks):
        reasons.add("refusal")
    return reasons


def _remove_reasoning(text: str) -> tuple[str, bool]:
    """Gives the rest of the text, and whether all the reasoning in it came to an end."""
    if text.lstrip().startswith(("{", "```")):  # data stays as it is
        return text.strip(), True
    position = 0
    if lone := _LONE_CLOSING.search(text):
        before = text[: lone.start()]
        position = 0 if "<think>" in before or before.count("`") % 2 else lone.end()
    while opening := _LEADING.match(text, position):
        closing = f"</{opening[1]}>" if opening[1] else f"[/{opening[2]}]"
        if (end := text.find(closing, opening.end())) < 0:
            return "", False
        position = end + len(closing)
    return _ON_OWN_LINES.sub("", text[position:]).strip(), True
