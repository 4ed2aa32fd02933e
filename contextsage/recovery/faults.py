"""Calls a checkpointer or a LangGraph store, and turns what it raises into our own error."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from contextsage.errors import CheckpointError, ContextSageError
from contextsage.steps import Steps, either

T = TypeVar("T")


def sync_or_async(call: Callable[[], T], acall: Callable[[], Awaitable[T]]) -> Steps[T]:
    """Like `either`, for a backend that may have no async form: then a thread makes the call."""

    async def awaited() -> T:
        try:
            return await acall()
        except NotImplementedError:
            return await asyncio.to_thread(call)

    return either(call, awaited)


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
