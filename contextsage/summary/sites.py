"""Where a compaction happens."""

import hashlib
from typing import NamedTuple

from contextsage.records import Location


class Site(NamedTuple):
    """The thread of a compaction, and the place that keeps its sources."""

    thread_id: str
    location: Location
    checkpoint_ns: str = ""
    checkpoint_id: str | None = None
    task_id: str | None = None

    def step_id(self, slot: str) -> str | None:
        """Names one output of a graph step. LangGraph repeats all its parts when it retries."""
        if self.task_id is None:
            return None
        parts = f"{self.checkpoint_ns}\0{self.checkpoint_id}\0{self.task_id}\0{slot}"
        return hashlib.sha256(parts.encode("utf-8", "replace")).hexdigest()[:32]
