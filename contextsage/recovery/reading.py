"""Reads a thread for one long piece of work, such as a report, without reading anything twice.

An audit must see the sources as they are now, so this shares nothing with the cache of `memory.py`.
"""

from collections.abc import Hashable, Sequence

from langchain_core.messages import BaseMessage

from contextsage.analysis.passages import read_passages
from contextsage.analysis.types import Passage
from contextsage.lineage import ThreadRecords
from contextsage.recovery.locate import Wanted
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import Recovered
from contextsage.search.growing import GrowingIndex
from contextsage.sources.histories import count_shared


class Reading(ThreadReader):
    """Keeps the records and the messages that it has read, so it is dropped when the work is done.

    Its answers share their messages, and none of those may be changed or handed to a user.
    With `keep_scan`, it also keeps the snapshots of a scan for the next one.
    """

    def __init__(self, reader: ThreadReader, *, keep_scan: bool = False) -> None:
        sources = [one.open_reading(keep_scan=keep_scan) for one in reader.sources]
        super().__init__(reader.store, sources)
        self._records: tuple[Hashable, ThreadRecords] | None = None
        # A result holds its source, so no other object can come to have that identity.
        self._found: dict[int, Recovered] = {}
        self._indexes: dict[Hashable, GrowingIndex] = {}
        self._passages: tuple[Sequence[BaseMessage], Sequence[Passage]] = (), ()

    @classmethod
    def of(cls, reader: ThreadReader) -> "Reading":
        """Returns the reading that is under way, or else a new one."""
        return reader if isinstance(reader, cls) else cls(reader)

    def open_index(self, name: Hashable) -> GrowingIndex:
        return self._indexes.setdefault(name, GrowingIndex())

    def load_records(self, thread_id: str) -> ThreadRecords:
        """Loads the records again only if the thread has gained or lost some."""
        state = thread_id, tuple(self.record_log.locations(thread_id))
        if self._records is None or self._records[0] != state:
            self._records = state, super().load_records(thread_id)
        return self._records[1]

    def find(self, wanted: Sequence[Wanted]) -> list[Recovered]:
        """Looks only for the messages that no earlier search has recovered."""
        known = [self._found.get(id(one.source)) for one in wanted]
        missing = [one for one, found in zip(wanted, known, strict=True) if found is None]
        results = super().find(missing)
        self._found |= {id(one.source): one for one in results if one.message is not None}
        rest = iter(results)
        return [found or next(rest) for found in known]


def passages_of(reader: ThreadReader | None, messages: Sequence[BaseMessage]) -> Sequence[Passage]:
    """Reads the messages as passages. A `Reading` has them already if its last ones began so."""
    if not isinstance(reader, Reading):
        return read_passages(messages)
    if count_shared(reader._passages[0], messages) < len(messages):
        reader._passages = messages, read_passages(messages)
    return reader._passages[1][: len(messages)]
