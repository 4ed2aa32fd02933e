"""Reads checkpoints that LangGraph's `EncryptedSerializer` wrote, beside plain ones."""

import os
from typing import Any

from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from contextsage._util.cached import cached_property
from contextsage.errors import CheckpointError

KEY_VARIABLE = "LANGGRAPH_AES_KEY"

_ENCRYPTED = "the checkpoints are encrypted"


class DecryptingSerializer(JsonPlusSerializer):
    """Decrypts with the key in the environment, and writes plain values.

    It looks at the key only when it meets an encrypted value, so plain checkpoints need none.
    """

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        label, value = data
        encoding, _, cipher_name = label.partition("+")
        if cipher_name:
            value = self._decrypt(cipher_name, value)
        return super().loads_typed((encoding, value))

    def _decrypt(self, cipher_name: str, value: bytes) -> bytes:
        if cipher_name != "aes":
            raise CheckpointError(
                f"{_ENCRYPTED} with a cipher other than LangGraph's AES: "
                "read them in Python, by giving your checkpointer to Recovery"
            )
        try:
            return self._cipher.decrypt(cipher_name, value)
        except ValueError:
            raise CheckpointError(
                f"{KEY_VARIABLE} does not decrypt the checkpoints: it is not the key that they "
                "were written with, or they are damaged"
            ) from None

    @cached_property
    def _cipher(self) -> CipherProtocol:
        if not os.environ.get(KEY_VARIABLE):
            raise CheckpointError(f"{_ENCRYPTED}: set {KEY_VARIABLE} to the agent's key")
        try:
            return EncryptedSerializer.from_pycryptodome_aes().cipher
        except ImportError:
            raise CheckpointError(
                f"{_ENCRYPTED}, and reading them needs pycryptodome: pip install pycryptodome"
            ) from None
        except ValueError:
            raise CheckpointError(
                f"{_ENCRYPTED}, and {KEY_VARIABLE} is no AES key: "
                "it must be 16, 24 or 32 bytes of UTF-8"
            ) from None
