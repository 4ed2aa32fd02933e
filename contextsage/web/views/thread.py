"""Holds the views of one thread as a whole: its story, its calls, its checks and its report."""

import asyncio
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping

from starlette.responses import HTMLResponse, RedirectResponse, Response

from contextsage.errors import CheckpointError, ConfigurationError, NotFoundError
from contextsage.recovery.results import Recovered
from contextsage.report import render_report
from contextsage.report.calls import Call
from contextsage.report.concerns import group_uses, list_concerns, list_omissions
from contextsage.report.knowledge import find_next_reply, infer_knowledge, read_knowledge
from contextsage.report.messages import Message
from contextsage.report.story import group_deeds, outline
from contextsage.web.cache import Answer
from contextsage.web.thread_visit import ThreadVisit
from contextsage.web.visit import Visit

MESSAGES_PER_PAGE = 50
_CALLS_PER_PAGE = 50
_CONCERNS_ON_TOP = 3

_MESSAGE_FILTERS: Mapping[str, Callable[[Message], object]] = {
    "all": lambda _: True,
    "talk": lambda one: one.spoken or (one.speaker == "assistant" and one.content.strip()),
    "user": lambda one: one.spoken,
}
_CALL_FILTERS: Mapping[str, Callable[[Call], bool]] = {
    "all": lambda _: True,
    "changes": lambda one: not one.is_lookup,
    "made-up": lambda one: one.is_invented,
    "failed": lambda one: one.action.outcome in ("failed", "blocked", "refused", "no_result"),
}


async def show_story(visit: Visit) -> Response:
    """Shows a page of the conversation. The first also says what happened and what is wrong."""
    show, at = visit.choice("show", _MESSAGE_FILTERS), visit.number("at")
    thread = await ThreadVisit.open(visit)
    conversation = thread.conversation

    def prepare() -> dict[str, object]:
        messages = list(filter(_MESSAGE_FILTERS[show], conversation.messages))
        holding = at and bisect_left(messages, _choose_message(thread, at).number, key=_number_of)
        page = visit.cut_page(messages, MESSAGES_PER_PAGE, holding)
        if page.number > 1:
            return {"page": page}
        concerns = list_concerns(conversation, _CONCERNS_ON_TOP)
        return {"page": page, "concerns": concerns, "outline": outline(conversation)}

    # The checks compete for the interpreter, so what the page cannot do without comes first.
    values = await visit.run(prepare)
    calls, integrity, later = await asyncio.gather(
        thread.poll_calls(), thread.poll_integrity(), thread.poll_later_losses()
    )
    if "outline" not in values:
        values["alarm"] = integrity
    elif found := calls.value:
        values |= await visit.run(
            lambda: {"deeds": group_deeds(found), "acted": group_uses(visit.store, found.uses)}
        )
    return await thread.show(
        "thread.html", show=show, at=at, calls=calls, integrity=integrity, later=later, **values
    )


async def find_message(visit: Visit) -> Response:
    """Leads from a message's ID or number to its place in the story."""
    thread = await ThreadVisit.open(visit)
    if number := visit.number("at"):
        return RedirectResponse(thread.to.message(number), 303)
    message = thread.conversation.by_id.get(visit.required("message"))
    return RedirectResponse(
        thread.to.message(message.number) if message else thread.to.calls(), 303
    )


async def show_moment(visit: Visit) -> Response:
    """Shows a whole message, and what the agent had when it wrote that or its next one."""
    thread = await ThreadVisit.open(visit)
    conversation, recovery = thread.conversation, thread.recovery
    message = _choose_message(thread, visit.number("at") or 1)
    reply, context = find_next_reply(conversation, message), Answer[list[Recovered]]()
    if recovery and reply and (reply_id := reply.found.source.message_id):

        def read_context() -> list[Recovered]:
            try:
                return recovery.context_at(thread.thread_id, reply_id)
            except (CheckpointError, ConfigurationError, NotFoundError):  # nothing saved shows it
                return []

        context = await thread.poll(("context", reply_id), read_context)
    knowledge = None
    if reply and context.value:
        knowledge = read_knowledge(conversation, reply, context.value)
    elif not message.is_aside:
        before = reply.number if reply else len(conversation.main_line) + 1
        knowledge = await visit.run(lambda: infer_knowledge(conversation, before))
    return await thread.show(
        "moment.html",
        message=message,
        reply=reply,
        knowledge=knowledge,
        context=context,
        calls=await thread.poll_calls(),
    )


async def show_calls(visit: Visit) -> Response:
    """Lists the tool calls, with where each value came from."""
    show = visit.choice("show", _CALL_FILTERS)
    thread = await ThreadVisit.open(visit)
    calls, page = await thread.poll_calls(), None
    if found := calls.value:
        chosen = await visit.run(lambda: list(filter(_CALL_FILTERS[show], found.all)))
        page = visit.cut_page(chosen, _CALLS_PER_PAGE)
    return await thread.show("thread_calls.html", show=show, calls=calls, page=page)


async def show_checks(visit: Visit) -> Response:
    """Shows all the findings, the integrity, and what was not checked."""
    thread = await ThreadVisit.open(visit)
    concerns = await thread.fetch("concerns", lambda: list_concerns(thread.conversation))
    calls, integrity, later = await asyncio.gather(
        thread.poll_calls(), thread.poll_integrity(), thread.poll_later_losses()
    )
    uses = calls.value.uses if calls.value else ()
    return await thread.show(
        "thread_checks.html",
        concerns=concerns.add(later.value or []),
        later=later,
        acted=await visit.run(lambda: group_uses(visit.store, uses)),
        omissions=list_omissions(thread.conversation),
        calls=calls,
        integrity=integrity,
    )


async def download_report(visit: Visit) -> Response:
    """Sends the static report as a file, which has content only if that is asked for."""
    with_content = visit.choice("content", ("no", "yes")) == "yes"
    thread = await ThreadVisit.open(visit)
    name, recovery = thread.thread_id, thread.recovery if with_content else None
    html = await visit.run(
        lambda: render_report(visit.store, name, recovery, heads=visit.list_heads(name))
    )
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:80]
    disposition = f'attachment; filename="contextsage-report-{stem}.html"'
    return HTMLResponse(html, headers={"Content-Disposition": disposition})


def _choose_message(thread: ThreadVisit, number: int) -> Message:
    messages = thread.conversation.messages
    if number > len(messages):
        raise NotFoundError(f"there is no message {number:,}: the last is {len(messages):,}")
    return messages[number - 1]


def _number_of(message: Message) -> int:
    return message.number
