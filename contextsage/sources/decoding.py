"""Makes a saver decode a message once, however many checkpoints hold it.

LangGraph's serializer packs each message as a msgpack extension, and builds it from those bytes
alone. So equal bytes give an equal message, and any change to a message changes its bytes.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from contextsage.sources.encryption import DecryptingSerializer

GENERATION_BYTES = 32_000_000
"""Two generations of decoded values are kept, and each is closed at about this size."""

_OBJECT_BYTES = 1_000  # what a decoded message takes besides its text
_COPIES = 2  # its bytes are kept beside it

# A subclass may change the messages that it reads, or close its connection when a copy is dropped.
_SAVERS = frozenset(
    {
        "langgraph.checkpoint.memory.InMemorySaver",
        "langgraph.checkpoint.mongodb.saver.MongoDBSaver",
        "langgraph.checkpoint.postgres.PostgresSaver",
        "langgraph.checkpoint.postgres.aio.AsyncPostgresSaver",
        "langgraph.checkpoint.sqlite.SqliteSaver",
        "langgraph.checkpoint.sqlite.aio.AsyncSqliteSaver",
    }
)

_Decode = Callable[[int, bytes], Any]


def share_decoding(saver: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
    """Returns a saver on the same connection, in whose checkpoints equal messages are one object.

    It is a shallow copy, as LangGraph itself makes of a saver. A saver or a serializer of a kind
    that is not known here is returned as it is.
    """
    kind = type(saver)
    if f"{kind.__module__}.{kind.__name__}" not in _SAVERS or not (serde := _share(saver.serde)):
        return saver
    sharing = copy(saver)
    sharing.serde = serde
    return sharing


def _share(serde: SerializerProtocol) -> SerializerProtocol | None:
    if type(serde) is EncryptedSerializer:
        inner = _share(serde.serde)
        return inner and EncryptedSerializer(serde.cipher, inner)
    if type(serde) not in (JsonPlusSerializer, DecryptingSerializer):
        return None
    # The serializer's own function enforces its allowlist. A caller's may depend on anything.
    decode = getattr(serde, "_unpack_ext_hook", None)
    if decode is None or getattr(serde, "_custom_unpack_ext_hook", True):
        return None
    sharing = copy(serde)
    vars(sharing)["_unpack_ext_hook"] = _remember(decode)
    return sharing


def _remember(decode: _Decode) -> _Decode:
    young: dict[bytes, tuple[int, Any]] = {}
    old: dict[bytes, tuple[int, Any]] = {}
    size = 0

    def decode_once(code: int, data: bytes) -> Any:
        nonlocal young, old, size
        known = young.get(data)
        if known and known[0] == code:
            return known[1]
        known = old.get(data)
        if not (known and known[0] == code):
            known = code, decode(code, data)
        if size > GENERATION_BYTES:
            young, old, size = {}, young, 0
        young[data] = known
        size += _COPIES * len(data) + _OBJECT_BYTES
        return known[1]

    return decode_once
