"""Recognizes an image, a sound or a file among content blocks, in any provider's form."""

import base64
import binascii
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

MEDIA_KINDS = {
    **dict.fromkeys(["image", "image_url", "input_image", "computer_screenshot"], "image"),
    **dict.fromkeys(["audio", "input_audio"], "audio"),
    **dict.fromkeys(["file", "input_file", "file_data", "document", "media", "resource"], "file"),
    "image_generation_call": "image",
    "text-plain": "file",
    "video": "video",
}
"""This maps the type of a block to the kind of media that it holds."""

_WRAPPERS = ("source", "image_url", "input_audio", "file", "resource")
_DATA_KEYS = ("base64", "data", "bytes", "blob", "file_data", "result")
_DATA_URL = re.compile(r"data:([^;,]{0,200})[^,]{0,200};base64,")
_TEXT_FORMAT = re.compile(r"text/.*|.*[/+](?:json|xml|yaml)|txt|md|csv|html")


class Media(NamedTuple):
    """An attachment that is not given as text."""

    kind: str
    format: str
    """This is a MIME type or a file's extension, if the block states one."""
    data: str | bytes
    """It is base64 or raw, and empty if the block only points to the file."""
    name: str = ""
    is_low_detail: bool = False

    def decode(self) -> bytes:
        """Gives the file's bytes, or none if they are not valid base64."""
        try:
            return base64.b64decode(self.data) if isinstance(self.data, str) else self.data
        except (binascii.Error, ValueError):
            return b""

    def read_text(self) -> str:
        """Gives the text of a text file, and nothing for any other."""
        is_text = _TEXT_FORMAT.fullmatch(self.format)
        return self.decode().decode("utf-8-sig", "replace") if is_text else ""


def read_media(block: Mapping[str, Any]) -> Media | None:
    """Gives the block's attachment. A document that is given as text is none."""
    if (kind := MEDIA_KINDS.get(str(block.get("type")))) is None:
        return None
    fields = dict(block)
    for key in _WRAPPERS:
        if isinstance(inner := fields.get(key), Mapping):
            fields |= inner
    form = fields.get("source_type") or fields.get("type")
    if "text" in fields or "content" in fields or form == "text":
        return None
    file_format = _find_text(fields, "mime_type", "mimeType", "media_type", "format")
    given = (fields.get(key) for key in _DATA_KEYS)
    data = next((one for one in given if isinstance(one, str | bytes)), "")
    url = data if isinstance(data, str) and data else _find_text(fields, "url", "image_url")
    if inline := _DATA_URL.match(url):
        file_format, data = inline[1], url[inline.end() :]
    name = _find_text(fields, "filename", "title", "name")
    return Media(kind, file_format.lower(), data, name, fields.get("detail") == "low")


def _find_text(fields: Mapping[str, Any], *keys: str) -> str:
    return next((one for key in keys if isinstance(one := fields.get(key), str)), "")
