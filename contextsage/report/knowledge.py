"""Says what the agent still had in front of it at one message."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from contextsage.records import CompactionKind, Location, Role
from contextsage.recovery.internal import reader_of
from contextsage.recovery.results import Recovered
from contextsage.report.conversation import Conversation
from contextsage.report.messages import Message
from contextsage.report.timeline import Step


class Knowledge(NamedTuple):
    """Divides the messages before some moment into those that the agent had and the others."""

    summaries: list[Step]
    whole: list[Message]
    shortened: list[Message]
    gone: list[int]
    """Lists the numbers of the earlier messages that it no longer had."""
    others: int = 0
    """Counts what it had besides, such as summaries that have no record."""
    is_exact: bool = False
    """Says whether this was read from the history that was saved at that moment."""
    caveat: str | None = None


def find_next_reply(conversation: Conversation, message: Message) -> Message | None:
    """Returns the message if the agent wrote it, or else the next one that it wrote."""
    line = conversation.messages if message.is_aside else conversation.main_line
    later = line[message.number - 1 :]
    return next((one for one in later if one.found.source.role is Role.ASSISTANT), None)


def read_knowledge(
    conversation: Conversation, reply: Message, context: Sequence[Recovered]
) -> Knowledge:
    """Describes the `context` that `Recovery.context_at` gives for a reply."""
    steps, whole, others, caveat = list[Step](), list[Message](), 0, None
    earlier = [] if reply.is_aside else conversation.main_line[: reply.number - 1]
    unnamed: dict[str | None, list[Message]] = defaultdict(list)
    for said in (one for one in earlier if one.found.source.message_id is None):
        unnamed[said.found.source.digest].append(said)
    # From the end, since of two messages with the same words the agent kept the later.
    for source, reason in ((one.source, one.reason) for one in reversed(context)):
        alike = [] if source.message_id else unnamed[source.digest]
        message = alike.pop() if alike else conversation.by_id.get(source.message_id or "")
        remover = message.replaced_by if message and reason else None
        if (
            remover
            and remover.record.kind is CompactionKind.TRIM
            and remover.record.location is Location.LOG
        ):
            continue  # a log lists what was cleared too, with a reason that says so
        caveat = reason or caveat
        maker = conversation.records.record_of(source.message_id, source.digest)
        if step := conversation.steps.get(maker.summary_id if maker else ""):
            steps.insert(0, step)
        elif message:
            whole.insert(0, message)
        else:
            others += 1
    folded = (one.replaced for one in steps if one.record.kind is CompactionKind.FOLD)
    shortened = [conversation.messages[number - 1] for numbers in folded for number in numbers]
    had = {*whole, *shortened}
    gone = [one.number for one in earlier if one not in had]
    summaries = [one for one in steps if one.replaces_history]
    return Knowledge(summaries, whole, shortened, gone, others, is_exact=True, caveat=caveat)


def infer_knowledge(conversation: Conversation, before: int) -> Knowledge:
    """Works out from the records what the agent had before the main line's message `before`."""
    steps = [
        one for one in conversation.steps.values() if one.replaces_history and not one.is_aside
    ]
    while steps and not _was_made_before(conversation, steps[-1], before):
        steps.pop()
    in_effect, built_on = set(steps), {parent for step in steps for parent in step.parents}
    summaries = [
        one for one in steps if one not in built_on and one.record.kind is not CompactionKind.TRIM
    ]
    knowledge = Knowledge(summaries, [], [], [])
    for message in conversation.main_line[: before - 1]:
        if message.replaced_by in in_effect:
            knowledge.gone.append(message.number)
        elif message.shortened_by and _was_made_before(conversation, message.shortened_by, before):
            knowledge.shortened.append(message)
        else:
            knowledge.whole.append(message)
    return knowledge


def _was_made_before(conversation: Conversation, step: Step, number: int) -> bool:
    """A compaction leaves the latest messages, so only its snapshot shows when it was made."""
    if step.replaced and step.replaced[-1] >= number:
        return False
    thread_id, recovery = conversation.thread_id, conversation.recovery
    for source in reader_of(recovery).sources_of(thread_id) if recovery else ():
        if (pointer := source.locate(step.record)) and (saved := source.load(thread_id, pointer)):
            held = (conversation.by_id.get(one.id or "") for one in saved.messages)
            return all(one.number < number for one in held if one and not one.is_aside)
    return True
