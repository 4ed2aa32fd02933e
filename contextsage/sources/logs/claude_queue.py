"""Follows what the user types while Claude Code works, which may be in no other record."""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from contextsage.formats.messages import content_text
from contextsage.sources.logs.files import Record
from contextsage.sources.logs.history import Content, History, derive_id, read_content


@dataclass(eq=False)
class _Entry:
    message: BaseMessage
    text: str
    replies_before: int
    is_attached: bool = False


class Queue:
    """Puts a queued text into the history at once, and takes it back if a record repeats it."""

    def __init__(
        self, history: History, make_message: Callable[[Content, str], BaseMessage]
    ) -> None:
        self._history, self._make_message = history, make_message
        self._waiting: list[_Entry] = []
        self._delivered: list[_Entry] = []
        """These were passed to the model since its last reply."""
        self._operations: set[str] = set()
        self._replies = 0

    def read(self, record: Record) -> BaseMessage | None:
        """Takes in an operation on the queue, and returns the message that it places, if any."""
        operation, content = record.get("operation"), read_content(record.get("content"))
        name = derive_id(operation, record.get("timestamp"), len(content))
        if name in self._operations:  # another copy of the log had it
            return None
        self._operations.add(name)
        if operation == "enqueue":
            message = self._make_message(content, name)
            self._waiting.append(_Entry(message, content_text(message), self._replies))
            return self._history.add(message) if content else None
        if operation == "popAll":  # the user took the texts back to edit them
            while self._waiting:
                self._history.discard(self._waiting.pop().message)
        elif operation in ("remove", "dequeue") and self._waiting:
            entry = _find(self._waiting, content) or self._waiting[0]
            self._waiting.remove(entry)
            self._history.discard(entry.message)
            # A `user` record follows "dequeue". With "remove", the text joins the running turn.
            if operation == "remove" and entry.text and not entry.is_attached:
                entry.message = entry.message.model_copy(deep=True)
                self._delivered.append(entry)
                return self._history.add(entry.message)
        return None

    def note_sent(self, text: str, *, is_attached: bool = False) -> None:
        """Takes back the queued text that a record of its own now holds."""
        for entries in (self._delivered, self._waiting):
            if entry := _find(entries, text):
                self._history.discard(entry.message)
                entry.is_attached = is_attached
                if entries is self._delivered or not is_attached:
                    entries.remove(entry)
                return

    def note_reply(self) -> None:
        """Notes that the model has written something."""
        self._replies += 1
        self._delivered.clear()

    def list_unseen(self) -> list[BaseMessage]:
        """Lists the texts that were typed since the model last wrote, and still wait."""
        return [one.message for one in self._waiting if one.replies_before == self._replies]


def _find(entries: list[_Entry], text: object) -> _Entry | None:
    return next((entry for entry in entries if entry.text == text), None)
