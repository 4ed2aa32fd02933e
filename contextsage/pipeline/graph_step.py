"""Finds the checkpoint from which a graph's running step began."""

from typing import Any

from langgraph.runtime import Runtime, get_runtime

from contextsage.pipeline.prepare import SourceLocation
from contextsage.records import Location


def locate_step(runtime: Runtime[Any]) -> SourceLocation | None:
    """Gives None if the run has no thread ID, and so no checkpointer either."""
    info = runtime.execution_info
    if info is None or info.thread_id is None:
        return None
    # The namespace's last part is this task's own, and no checkpoint is stored under it.
    namespace = info.checkpoint_ns.rpartition("|")[0]
    return SourceLocation(
        str(info.thread_id), Location.CHECKPOINT, namespace, info.checkpoint_id, info.task_id
    )


def locate_running_step() -> SourceLocation | None:
    """Gives None outside a graph too."""
    try:
        runtime: Runtime[Any] | None = get_runtime()
    except (RuntimeError, KeyError):
        return None
    return None if runtime is None else locate_step(runtime)
