"""Decides whether a history is due, or nearly due, and what its compaction should change."""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.formats.messages import role_of
from contextsage.middleware.compact import CompactionRequest
from contextsage.middleware.plan import Plan, plan
from contextsage.middleware.state import Rewrite
from contextsage.middleware.triggers import Triggers
from contextsage.middleware.usage import Size, measure, without_stale_usage, without_usage
from contextsage.pipeline.budget import ContextBudget
from contextsage.pipeline.cuts import rewrite_history
from contextsage.records import Role, TriggerReason

_LEAST_PROGRESS = 1 / 8
_ENOUGH_GAIN = 1 / 5
_IMPLAUSIBLE = 4


@dataclass(frozen=True)
class Assessor:
    """Measures a history against the triggers and the window."""

    triggers: Triggers
    window: ContextBudget
    ceiling: int
    """A request that is larger is compacted, whatever the triggers say."""
    trigger_tokens: int

    def assess(
        self, history: Sequence[BaseMessage], overhead: int, *, window_only: bool = False
    ) -> CompactionRequest | None:
        """Gives the compaction that is due, if there is one."""
        history = without_stale_usage(history)
        size = self._measure(history, overhead)
        room = self.window.available - overhead
        if not window_only and (cut := self.triggers.cut_if_due(history, size.tokens)):
            due = self._make_request(TriggerReason.TRIGGER, history, cut, size, room)
        elif size.tokens > self.ceiling - overhead:
            cut = self.triggers.cut(history, size.tokens)
            due = self._make_request(TriggerReason.WINDOW, history, cut, size, room)
        else:
            return None
        return due and due._replace(is_futile=self._is_futile(due.plan, history, overhead))

    def assess_after_overflow(
        self, history: Sequence[BaseMessage], sent: Rewrite | None, overhead: int
    ) -> CompactionRequest | None:
        """Gives the compaction for a history that the provider refused, as `sent` changed it."""
        history = without_stale_usage(history)
        size = self._measure(history, overhead)
        refused = (
            self.triggers.count_alone(sent.apply(history)) * size.scale if sent else size.tokens
        )
        # Our count or the window's size is wrong, and there is only one more try.
        room = min(self.window.available - overhead, int(refused) // 2)
        cut = self.triggers.cut(history, size.tokens)
        return self._make_request(TriggerReason.OVERFLOW, history, cut, size, room)

    def foresee(
        self, history: Sequence[BaseMessage], overhead: int, share: float
    ) -> CompactionRequest | None:
        """Gives the summary to begin now, if the history has reached `share` of a limit.

        Its sizes are those that the history will have when it is due.
        """
        history = without_stale_usage(history)
        size = self._measure(history, overhead)
        reason, cut = TriggerReason.TRIGGER, self.triggers.cut_if_near(history, size.tokens)
        if not cut and size.tokens > (self.ceiling - overhead) * share:
            reason, cut = TriggerReason.WINDOW, self.triggers.cut(history, size.tokens)
        room = self.window.available - overhead
        request = self._make_request(reason, history, cut, size, room) if cut else None
        if request is None or not (replaced := request.plan.replaced):
            return None
        # A summary that gains little would only bring the next one sooner.
        new = [history[at] for at in replaced if role_of(history[at]) is not Role.SUMMARY]
        gain = max(
            len(new) / len(history),
            self.triggers.count_alone(new) * size.scale / max(size.tokens, 1),
        )
        if gain < min(1 - share, _ENOUGH_GAIN):
            return None
        growth = max(min(int(size.tokens / share), self.trigger_tokens) - size.tokens, 0)
        grown = request.plan._replace(
            kept_tokens=request.plan.kept_tokens + int(growth / size.scale)
        )
        return request._replace(plan=grown, tokens=size.tokens + growth)

    def adapt(
        self,
        due: CompactionRequest,
        history: Sequence[BaseMessage],
        positions: Sequence[int],
        summary_tokens: int,
    ) -> CompactionRequest | None:
        """Changes `due` to replace only `positions`, unless that would leave a worse history."""
        if positions == due.plan.replaced:
            return due
        history, cut = without_usage(history), positions[-1] + 1
        pinned = set(range(positions[0], cut)).difference(positions)
        changes = plan(history, cut, int(due.room / due.scale), self.triggers.counter, pinned)
        if (
            changes.replaced != positions
            or cut > due.plan.replaced[-1] + 1  # `keep` asks for more
            or not changes.folds.keys() <= due.plan.folds.keys()
        ):
            return None

        def count_after(one: Plan) -> int:
            return round((one.kept_tokens - one.freed_tokens + summary_tokens) * due.scale)

        def is_due_after(one: Plan) -> bool:
            after = rewrite_history(history, {one.replaced[0]: HumanMessage("")}, one.replaced)
            return bool(self.triggers.cut_if_due(after, count_after(one)))

        is_worse = is_due_after(changes) and not is_due_after(due.plan)
        return None if is_worse or count_after(changes) > due.room else due._replace(plan=changes)

    def _is_futile(self, changes: Plan, history: Sequence[BaseMessage], overhead: int) -> bool:
        """Tells whether little is new since the last summary, and the history's text is not due.

        What makes it due is then an attachment that the summary carries, or usage that the history
        does not explain. Another summary may well remove neither, and be due again at once.
        """
        replaced = [history[position] for position in changes.replaced]
        new = [message for message in replaced if role_of(message) is not Role.SUMMARY]
        if changes.folds or len(new) == len(replaced):
            return False
        if self.triggers.count_alone(new) >= self.trigger_tokens * _LEAST_PROGRESS:
            return False
        tokens = self.triggers.count_alone(history)
        if tokens > self.ceiling - overhead:
            return False
        text = [
            one.model_copy(update={"content": str(one.text)})
            if role_of(one) is Role.SUMMARY
            else one
            for one in without_usage(history)
        ]
        return not self.triggers.cut_if_due(text, self.triggers.count_alone(text))

    def _measure(self, history: Sequence[BaseMessage], overhead: int) -> Size:
        counted = self.triggers.counter(history)
        size = measure(history, overhead, counted, self.triggers.count_alone)
        # No prompt was that long. Some servers repeat the usage in each chunk, and it is added up.
        return (
            Size(counted) if size.tokens > max(self.window.size, counted) * _IMPLAUSIBLE else size
        )

    def _make_request(
        self, reason: TriggerReason, history: Sequence[BaseMessage], cut: int, size: Size, room: int
    ) -> CompactionRequest | None:
        room = max(room, 0)
        changes = plan(without_usage(history), cut, int(room / size.scale), self.triggers.counter)
        if not (changes.replaced or changes.folds):
            return None
        return CompactionRequest(reason, changes, size.tokens, room, size.scale)
