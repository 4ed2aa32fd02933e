"""Lists all of a saver's checkpoints, also if the saver cannot page through them.

Paging needs a saver that lists the newest first and honours `before`. Redis's saver ignores it, so
each page is checked, and a saver that fails the check is asked for ever longer lists instead.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import CheckpointError
from contextsage.sources.base import Pointer

# The most that Redis's saver asks for by itself. Some servers refuse a longer list.
LONG_LIST = 10_000

_Key = tuple[str, Pointer]


class Listing:
    """Makes one pass over the checkpoints that `fetch` selects, and gives each of them once.

    Args:
        fetch: Calls the saver's `list` with a `before` and a `limit`.
        is_saved: Says whether the saver has a checkpoint of a thread.
    """

    def __init__(
        self,
        fetch: Callable[[RunnableConfig | None, int], list[CheckpointTuple]],
        is_saved: Callable[[str, Pointer], bool],
    ) -> None:
        self._fetch, self._is_saved = fetch, is_saved
        self._seen: set[_Key] = set()

    def read(self, page_size: int, *, may_page: bool) -> Iterator[CheckpointTuple]:
        """Yields the checkpoints, and raises `CheckpointError` if the saver withholds some."""
        before, page = None, self._fetch(None, page_size)
        is_full = len(page) >= page_size
        while page and may_page and _is_next_page(page, before):
            yield from self._filter_new(page)
            before = page[-1].config
            page = self._fetch(before, page_size)
        if not page:
            return
        limit = page_size
        while is_full:
            yield from self._filter_new(page)
            limit = max(2 * limit, LONG_LIST)
            page = self._fetch_long_list(limit)
            is_full = len(page) >= limit
        yield from self._filter_new(page)
        # A saver may also cut a list without a word. The parent of a listed checkpoint shows that.
        parents = {_key_of(one.parent_config) for one in page if one.parent_config}
        if any(self._is_saved(*parent) for parent in parents - self._seen):
            raise self._make_cut_error()

    def _fetch_long_list(self, limit: int) -> list[CheckpointTuple]:
        try:
            return self._fetch(None, limit)
        except CheckpointError as error:
            if limit == LONG_LIST:
                raise
            raise self._make_cut_error() from error

    def _filter_new(self, page: Sequence[CheckpointTuple]) -> Iterator[CheckpointTuple]:
        for saved in page:
            stop_if_cancelled()
            if (key := _key_of(saved.config)) not in self._seen:
                self._seen.add(key)
                yield saved

    def _make_cut_error(self) -> CheckpointError:
        return CheckpointError(
            f"The checkpointer listed {len(self._seen):,} checkpoints and would not list the rest: "
            "it cannot page, and its lists have a limit. Raise that limit, which on Redis is "
            "MAXSEARCHRESULTS, or read one thread at a time."
        )


def pointer_of(config: RunnableConfig) -> Pointer:
    """Returns the pointer to the checkpoint that a saver's config names."""
    fields = config["configurable"]
    return Pointer(fields.get("checkpoint_ns", ""), fields["checkpoint_id"])


def thread_of(config: RunnableConfig) -> str:
    """Returns the ID of the thread that a saver's config names."""
    return str(config["configurable"]["thread_id"])


def _key_of(config: RunnableConfig) -> _Key:
    return thread_of(config), pointer_of(config)


def _is_next_page(page: Sequence[CheckpointTuple], before: RunnableConfig | None) -> bool:
    """Says whether the page is newest first, and starts after the checkpoint `before`."""
    ids = [one.config["configurable"]["checkpoint_id"] for one in page]
    is_older = before is None or ids[0] < before["configurable"]["checkpoint_id"]
    return is_older and all(newer >= older for newer, older in pairwise(ids))
