"""Gathers all that the explorer shows of one thread into one page."""

from collections.abc import Iterable
from datetime import UTC, datetime

from contextsage.errors import NotFoundError
from contextsage.records import CompactionKind, Finding, Head
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import reader_of, with_reader
from contextsage.recovery.reading import Reading
from contextsage.report.calls import Calls, read_activity
from contextsage.report.concerns import group_uses, list_concerns, list_later_losses, list_omissions
from contextsage.report.conversation import Conversation, read_conversation
from contextsage.report.evidence import read_summary
from contextsage.report.integrity import check_integrity
from contextsage.report.rendering import load_renderer
from contextsage.report.story import group_deeds, outline
from contextsage.report.timeline import Step
from contextsage.report.values import Values
from contextsage.store.api import ProvenanceStore, ThreadId, id_text

_MOST_COMPARED = 10
"""Comparing a summary reads all the messages before it, so doing it for each would be quadratic."""


class Anchors:
    """Gives the shared templates the addresses within a report."""

    is_static = True

    def __init__(self, conversation: Conversation, values: Values) -> None:
        self._conversation, self._values = conversation, values

    def message(self, number: int) -> str:
        """Addresses a message by its number."""
        return f"#m{number}"

    def message_with_id(self, message_id: str | None) -> str:
        """Addresses a message by its ID, or else the list of calls."""
        found = self._conversation.by_id.get(message_id or "")
        return self.message(found.number) if found else "#calls"

    def summary(self, summary_id: str) -> str:
        """Addresses a compaction, or else the list of them."""
        step = self._conversation.steps.get(summary_id)
        return f"#s{step.number}" if step else "#summaries"

    def finding(self, finding: Finding) -> str:
        """Addresses the summary that has a finding."""
        return self.summary(finding.summary_id)

    def value(self, fact_id: str) -> str:
        """Addresses a fact, or else the list of them."""
        found = self._values.by_id.get(fact_id)
        return f"#v{found.fact_id}" if found else "#values"

    def calls(self) -> str:
        """Addresses the list of calls."""
        return "#calls"

    def checks(self) -> str:
        """Addresses the checks."""
        return "#checks"

    def requests(self) -> str:
        """Addresses the messages, among which are the user's."""
        return "#messages"


def render_report(
    store: ProvenanceStore,
    thread_id: ThreadId,
    recovery: Recovery | None = None,
    *,
    heads: Iterable[Head] = (),
) -> str:
    """Renders the thread's audit report, as one HTML page that loads nothing from elsewhere.

    It holds no conversation content unless it is given a `recovery` to read that with. Only
    `heads` that were exported earlier can show that the latest records were not deleted.
    Raises `NotFoundError` if the thread has no records.
    """
    name, heads = id_text(thread_id), list(heads)
    if recovery:
        recovery = with_reader(recovery, Reading(reader_of(recovery), keep_scan=True))
    integrity = check_integrity(store, recovery, name, heads)
    if integrity.is_broken and not store.heads(thread_id=name) and heads:
        raise NotFoundError(f"thread {name!r} has no records, though it had some: run verify")
    conversation = read_conversation(store, name, recovery)
    values, compared = Values(conversation), _choose_compared(conversation)
    calls = Calls(conversation, read_activity(recovery, name)) if recovery else None
    for haystack in (conversation.haystack, calls.haystack) if calls else ():
        haystack.expect(value.text for value in values.all)
    renderer = load_renderer(__package__, "report.js")
    return renderer.render(
        "report.html",
        policy=f"{renderer.policy}; form-action 'none'",
        made_at=datetime.now(UTC),
        to=Anchors(conversation, values),
        conversation=conversation,
        integrity=integrity,
        head=next(iter(store.heads(thread_id=name)), None),
        concerns=list_concerns(conversation).add(list_later_losses(values)),
        omissions=list_omissions(conversation),
        outline=outline(conversation),
        calls=calls,
        acted=group_uses(store, calls.uses) if calls else [],
        deeds=group_deeds(calls) if calls else None,
        values=values,
        readings={
            step: read_summary(conversation, step, compare=step in compared)
            for step in conversation.steps.values()
        },
        compared=compared,
    )


def _choose_compared(conversation: Conversation) -> list[Step]:
    """Picks the summaries that have findings, and then the latest."""
    steps = conversation.steps.values()
    written = [one for one in steps if one.has_text and one.record.kind is not CompactionKind.FOLD]
    written.sort(key=lambda step: (bool(step.record.finding_count), step.number), reverse=True)
    return written[:_MOST_COMPARED]
