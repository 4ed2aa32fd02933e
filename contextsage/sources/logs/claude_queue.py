"""Follows what the user types while Claude Code works, which may be in no other record."""

from collections import defaultdict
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
    opens_turn: bool = False


class Queue:
    """Puts a queued text into the history at once, and takes it back if a record repeats it."""

    def __init__(
        self, history: History, make_message: Callable[[Content, str], BaseMessage]
    ) -> None:
        self._history, self._make_message = history, make_message
        self._waiting: list[_Entry] = []
        self._delivered: list[_Entry] = []
        """These were passed to the model since its last reply."""
        self._operations: dict[str, set[int]] = defaultdict(set)
        """Gives a hash of each operation so far, by its time."""
        self._replies = 0

    def read(self, record: Record, *, may_repeat: bool) -> BaseMessage | None:
        """Takes in an operation on the queue, and returns the message that it places, if any.

        It `may_repeat` one that another copy of the log had.
        """
        operation, content = record.get("operation"), read_content(record.get("content"))
        stamp, name = str(record.get("timestamp")), hash(repr((operation, content)))
        known = self._operations[stamp]
        if name in known and (may_repeat or operation == "enqueue"):
            return None
        known.add(name)
        if operation == "enqueue":
            message = self._make_message(content, derive_id(stamp, len(known)))
            self._waiting.append(_Entry(message, content_text(message), self._replies))
            return self._history.add(message) if content else None
        if operation == "popAll":  # the user took the texts back to edit them
            while self._waiting:
                self._history.discard(self._waiting.pop().message)
        elif operation in ("remove", "dequeue") and self._waiting:
            entry = self._find_waiting(content) or self._waiting[0]
            entry.opens_turn = operation == "dequeue"
            return self._deliver(entry)
        return None

    def note_sent(self, text: str, *, is_attached: bool = False) -> None:
        """Takes back the queued texts that a record of its own now holds."""
        repeated = [
            one
            for one in self._delivered
            # Texts that open a turn may be joined, and a command is written out in tags.
            if one.text == text or (one.opens_turn and (one.text in text or one.text[0] in "/!"))
        ]
        for entry in repeated:
            self._delivered.remove(entry)
            self._history.discard(entry.message)
        if not repeated and (waiting := self._find_waiting(text)):
            self._history.discard(waiting.message)
            if not is_attached:  # an attachment's own "remove" is still to come
                self._waiting.remove(waiting)

    def note_reply(self) -> None:
        """Notes that the model has written something."""
        self._replies += 1
        self._delivered.clear()

    def list_unseen(self) -> list[BaseMessage]:
        """Lists the texts that wait for the model's next turn, which a summary does not replace."""
        waiting = (one for one in self._waiting if one.replies_before == self._replies)
        return [
            one.message for one in (*waiting, *(its for its in self._delivered if its.opens_turn))
        ]

    def _deliver(self, entry: _Entry) -> BaseMessage | None:
        """Moves the text to the place where the model got it."""
        self._waiting.remove(entry)
        if not (self._history.discard(entry.message) and entry.text):
            return None
        entry.message = entry.message.model_copy(deep=True)
        self._delivered.append(entry)
        return self._history.add(entry.message)

    def _find_waiting(self, text: object) -> _Entry | None:
        return next((entry for entry in self._waiting if entry.text == text), None)
