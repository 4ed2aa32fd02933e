"""Turns what a checkpointer or a LangGraph store raises into our own error."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from contextsage.errors import CheckpointError, ContextSageError


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Names only the type of the cause: its text can quote a message or a connection string."""
    try:
        yield
    except ContextSageError:
        raise
    except asyncio.InvalidStateError:
        raise CheckpointError(
            f"Could not {action}: it is async, and this call would block its event loop. "
            "Await the method whose name starts with `a` instead."
        ) from None
    except Exception as error:
        kind = type(error)
        raise CheckpointError(f"Could not {action}: {kind.__module__}.{kind.__name__}") from error
