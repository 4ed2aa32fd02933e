"""Follows the messages that an agent had in view, as a log's records add and replace them."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, TypeVar

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.formats.annotations import BACKGROUND_KEY, HARNESS_KEY, ORDINAL_KEY, SPOKEN_KEY
from contextsage.formats.making import Making
from contextsage.formats.messages import as_summary
from contextsage.records import CompactionKind, Limit, TriggerReason
from contextsage.sources.base import Pointer, Snapshot

M = TypeVar("M", bound=BaseMessage)
Content = str | list[str | dict[str, Any]]
Span = tuple[int, int]

HEAD = Pointer("", None)
UNDATED = datetime.fromtimestamp(0, UTC)
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_ID = re.compile(r"[^\0\ud800-\udfff]{1,200}")
_GAP = "[The log begins here. It lacks the messages that the next summary replaced.]"


class Header(NamedTuple):
    """Holds what the first records of a log say about it."""

    thread_id: str
    started_at: datetime
    is_offshoot: bool = False
    """Says whether it is known to be a fork, a resumed copy or a subagent's log."""


class Window(NamedTuple):
    """Holds the messages just before a compaction, or else those at the end of the log."""

    snapshot: Snapshot
    origins: Sequence[str] = ()
    """The log says that it copied the compaction from one of these sessions."""


class History:
    """Holds only the messages in view, so its size does not grow with the log."""

    def __init__(self, producer: str) -> None:
        self.messages: list[BaseMessage] = []
        self.time = UNDATED
        self.model: str | None = None
        self.lacks_start = False
        """Says whether the agent had earlier messages in view, which the log does not have."""
        self.count = 0
        """Counts the messages so far, replaced ones too."""
        self._background: dict[str, bool] = {}
        self._producer = producer
        self._builds_on_unreadable = False
        self._parent: Pointer | None = None

    def fork(self) -> Self:
        """Returns a copy that can go its own way."""
        other = copy(self)
        other.messages = list(self.messages)
        return other

    def note_time(self, stamp: object) -> None:
        """Takes a record's time, if it has one."""
        self.time = read_time(stamp) or self.time

    def note_background(self, *texts: object, lasts: bool = True) -> None:
        """Notes what the model was told beside the messages, such as the working folder.

        Unless it `lasts`, the next summary takes it out of view.
        """
        self._background.update((text, lasts) for text in texts if isinstance(text, str))

    def add(self, message: M) -> M:
        """Appends a message. One without an ID gets its number in the log."""
        self.count += 1
        # LangChain gives a message a random ID unless it is told one.
        if not (message.id and "id" in message.model_fields_set):
            message.id = f"m{self.count}"
        message.additional_kwargs[ORDINAL_KEY] = self.count
        self.messages.append(message)
        return message

    def discard(self, message: BaseMessage) -> bool:
        """Takes back a recent message, and says whether it was still in view."""
        for position in reversed(range(len(self.messages))):
            if self.messages[position] is message:
                del self.messages[position]
                return True
        return False

    def summarize(
        self,
        summary_id: str,
        text: str,
        narrative: Span,
        is_kept: Callable[[BaseMessage], bool],
        reason: TriggerReason = TriggerReason.UNKNOWN,
    ) -> Snapshot | None:
        """Puts a summary in place of the messages that are not kept, if there are any.

        One without text is unreadable.
        """
        self.lacks_start |= not self.messages
        if self.lacks_start and all(map(is_kept, self.messages)):
            # A record needs a source, and this one shows the gap.
            gap = from_harness(_GAP, f"{summary_id}:gap")
            gap.additional_kwargs[ORDINAL_KEY] = 0
            self.messages.insert(0, gap)
            replaced = [0]
        elif not (replaced := [at for at, one in enumerate(self.messages) if not is_kept(one)]):
            self.add(from_harness(text, summary_id))
            return None
        is_readable = bool(text[slice(*narrative)].strip())
        limits = {
            Limit.MISSING_SOURCES: self.lacks_start or (self._builds_on_unreadable and is_readable),
            Limit.SUMMARY_UNREADABLE: not is_readable,
        }
        self.messages[0].additional_kwargs[BACKGROUND_KEY] = list(self._background)
        self._background = {text: True for text, lasts in self._background.items() if lasts}
        skipped = frozenset(limit for limit, applies in limits.items() if applies)
        making = Making(self._producer, self.model, reason, skipped)
        summary = self._make_summary(summary_id, text, narrative, replaced)
        snapshot, gone = self._state(summary, replaced, making), set(replaced)
        self.messages = [one for at, one in enumerate(self.messages) if at not in gone]
        self.messages.insert(replaced[0], summary)
        self.lacks_start, self._builds_on_unreadable = False, not is_readable
        return snapshot

    def trim(self, trim_id: str, replaced: Sequence[int], reason: TriggerReason) -> Snapshot:
        """States a removal without a summary.

        The messages stay here, so that the next summary is checked against all that was said.
        """
        making = Making(self._producer, reason=reason, kind=CompactionKind.TRIM)
        return self._state(self._make_summary(trim_id, "", (0, 0), replaced), replaced, making)

    def show_head(self) -> Snapshot:
        """Returns the messages that are in view now."""
        return Snapshot(HEAD, self.time, self.messages, self._parent, replayed=self.lacks_start)

    def _make_summary(
        self, summary_id: str, text: str, narrative: Span, replaced: Sequence[int]
    ) -> BaseMessage:
        first = min(ordinal_of(self.messages[at]) for at in replaced)
        summary = HumanMessage(text, id=summary_id, additional_kwargs={ORDINAL_KEY: first})
        return as_summary(summary, narrative)

    def _state(self, summary: BaseMessage, replaced: Sequence[int], making: Making) -> Snapshot:
        parent, self._parent = self._parent, Pointer("", summary.id)
        return Snapshot(
            self._parent,
            self.time,
            list(self.messages),
            parent,
            # A message that another copy of the log had is then missing, and not altered.
            replayed=self.lacks_start,
            summary=summary,
            replaced=replaced,
            making=making,
        )


def ordinal_of(message: BaseMessage) -> int:
    """Returns the place of a message that a `History` holds."""
    return int(message.additional_kwargs[ORDINAL_KEY])


def from_harness(content: Content, message_id: str | None = None) -> HumanMessage:
    """Makes a message in the user's role that the user did not write."""
    return from_user(content, [], message_id)


def from_user(
    content: Content, spoken: Iterable[Span] | None = None, message_id: str | None = None
) -> HumanMessage:
    """Makes a message in the user's role, of which the user wrote `spoken`, or else all."""
    notes: dict[str, Any] = {}
    if spoken is not None:
        notes[SPOKEN_KEY] = [list(span) for span in spoken]
        notes |= {} if notes[SPOKEN_KEY] else {HARNESS_KEY: True}
    return HumanMessage(content, id=message_id, additional_kwargs=notes)


def read_content(value: object) -> Content:
    """Returns a record's content as it is, if it is text or a list of blocks."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return [block for block in value if isinstance(block, str | dict)]
    return "" if value is None else json.dumps(value, ensure_ascii=False, sort_keys=True)


def read_id(value: object) -> str | None:
    """Returns a field's value if it can serve as an ID or a name in the store."""
    return value if isinstance(value, str) and _ID.fullmatch(value) else None


def read_fields(value: object) -> dict[str, Any]:
    """Returns a field's value if it is an object, and else an empty one."""
    return value if isinstance(value, dict) else {}


def read_list(value: object) -> list[Any]:
    """Returns a field's value if it is a list, and else an empty one."""
    return value if isinstance(value, list) else []


def read_time(stamp: object) -> datetime | None:
    """Reads an ISO 8601 time, which is in UTC unless it has an offset."""
    try:
        moment = datetime.fromisoformat(stamp) if isinstance(stamp, str) else None
        return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def derive_id(*parts: object) -> str:
    """Makes an ID, in the shape of a UUID, for what has none that its copies share."""
    return str(uuid.UUID(bytes=hashlib.sha256(json.dumps(parts).encode()).digest()[:16]))
