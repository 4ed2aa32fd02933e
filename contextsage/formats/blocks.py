"""Reads the text of content blocks, as version 2 of the rendering has it.

Stored spans depend on it for ever, so it cannot follow LangChain's translations of each provider's
blocks, which change. It goes by a block's shape instead, and so also reads types yet to come.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from contextsage.formats.json_values import dump_json, limit_depth
from contextsage.formats.media import MEDIA_KINDS, Media, read_media

REASONING_BLOCKS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_content"})
CALL_BLOCKS = frozenset(
    {"tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call"}
)
"""Providers repeat a message's `tool_calls` among its content in these."""
TEXT_BLOCKS = frozenset({"text", "input_text", "output_text", "guard_content"})

_SILENT_BLOCKS = REASONING_BLOCKS | CALL_BLOCKS
_AUTHORS_BLOCKS = TEXT_BLOCKS | {"refusal", "compaction"}
# In a block of a tool that the provider runs, the model wrote these fields.
_REQUEST_KEYS = frozenset(
    [
        "name",
        "server_label",
        "server_name",
        "input",
        "partial_json",
        "args",
        "arguments",
        "action",
        "queries",
        "code",
        "executable_code",
        "language",
    ]
)
# These hold the text itself, so their names are left out.
_BODY_KEYS = frozenset(
    [
        "text",
        "content",
        "data",
        "output",
        "outputs",
        "result",
        "results",
        "stdout",
        "logs",
        "code_execution_result",
        "cited_text",
        "refusal",
    ]
)
_WRAPPER_KEYS = frozenset({"source", "extras", "resource"})
_BOOKKEEPING_KEYS = frozenset(
    [
        "type",
        "block_type",
        "source_type",
        "index",
        "tool_use_id",
        "tool_call_id",
        "call_id",
        "container_id",
        "approval_request_id",
        "caller",
        "is_error",
        "status",
        "outcome",
        "mime_type",
        "mimeType",
        "media_type",
        "format",
        "signature",
        "cache_control",
        "phase",
        "logprobs",
    ]
)
_DEEPEST_BLOCK = 20


class Piece(NamedTuple):
    """A part of a block, which takes a line or more of the rendering."""

    text: str
    is_quoted: bool
    """It is true of the words of a tool or a document, as opposed to the message's author's."""
    media: Media | None = None
    """This is the file that the text was read from, or is a placeholder for."""

    @property
    def is_placeholder(self) -> bool:
        """This tells whether it stands for media that has no text."""
        return self.media is not None and not self.is_quoted


def read_block(block: object) -> list[Piece]:
    """Gives the pieces of one item of a message's content."""
    if not isinstance(block, Mapping):
        return [Piece(str(block), False)]
    if (
        len(block) == 2
        and block.get("type") == "text"
        and isinstance(text := block.get("text"), str)
    ):
        return [Piece(text, False)]  # nearly all blocks are this
    fields = unwrap(limit_depth(block, _DEEPEST_BLOCK))
    kind = fields.get("type")
    if str(kind) in _SILENT_BLOCKS or "cachePoint" in fields:
        return []
    if kind is None or kind == "json":
        return [Piece(dump_json(fields.get("json", fields)), False)]
    if media := read_media(fields):
        return [_read_file(fields, media)]
    is_own = str(kind) in _AUTHORS_BLOCKS
    authors = fields.keys() & (_BODY_KEYS if is_own else _REQUEST_KEYS)
    # A text's other fields are signatures and the like.
    others = fields.keys() & {"citations", "annotations"} if is_own else fields.keys() - authors
    pieces = [
        piece._replace(is_quoted=False)
        for piece in _read_fields({key: fields[key] for key in authors})
    ]
    pieces += _read_fields({key: fields[key] for key in others if key != "id"})
    return pieces or [Piece("", False) if is_own else Piece(f"[{kind}]", True)]


def is_reasoning(block: object) -> bool:
    """Tells whether an item of a message's content is the model's reasoning."""
    return isinstance(block, Mapping) and str(unwrap(block).get("type")) in REASONING_BLOCKS


def unwrap(block: Mapping[str, Any]) -> Mapping[str, Any]:
    """Takes a block out of LangChain's `non_standard`, and gives one of Bedrock's its `type`."""
    if block.get("type") == "non_standard" and isinstance(block.get("value"), Mapping):
        block = block["value"]
    if len(block) != 1:
        return block
    [(key, value)] = block.items()
    if key == "text":
        return {"type": key, key: value}
    return {**value, "type": key} if key in MEDIA_KINDS and isinstance(value, Mapping) else block


def _read_field(key: str, value: Any) -> Iterator[Piece]:
    if key in _BOOKKEEPING_KEYS or key.startswith("encrypted_") or key.endswith("_index"):
        return
    if key in _WRAPPER_KEYS and isinstance(value, Mapping):
        yield from _read_fields(value)
    else:
        # With an underscore, the field's name would pass for a name in code.
        yield from _read_value("" if key in _BODY_KEYS else f"{key.replace('_', ' ')}: ", value)


def _read_fields(fields: Mapping[str, Any]) -> Iterator[Piece]:
    # Sorted, since a digest does not cover the order of keys and a database may change it.
    for key in sorted(fields, key=str):
        yield from _read_field(str(key), fields[key])


def _read_value(label: str, value: Any) -> Iterator[Piece]:
    value = unwrap(value) if isinstance(value, Mapping) else value
    if _is_block(value):
        media = read_media(value)
        yield from [_read_file(value, media)] if media else _read_fields(value)
    elif isinstance(value, list | tuple) and any(map(_is_block, value)):
        for item in value:
            yield from _read_value(label, item)
    elif value or value == 0:
        yield Piece(label + (value if isinstance(value, str) else dump_json(value)), True)


def _read_file(block: Mapping[str, Any], media: Media) -> Piece:
    if text := media.read_text():
        return Piece(text, True, media)
    return Piece(f"[{': '.join(filter(None, [block['type'], media.name]))}]", False, media)


def _is_block(value: object) -> bool:
    return isinstance(value, Mapping) and isinstance(unwrap(value).get("type"), str)
