"""Holds the views of a thread's compactions."""

from starlette.responses import Response

from contextsage.errors import NotFoundError
from contextsage.recovery.results import Verdict
from contextsage.report.concerns import describe_findings, explain_omissions
from contextsage.report.evidence import read_summary
from contextsage.web.thread_visit import ThreadVisit
from contextsage.web.visit import Visit

_STEPS_PER_PAGE = 50
_DROPPED_PER_PAGE = 20


async def list_summaries(visit: Visit) -> Response:
    """Lists the compactions, oldest first."""
    thread = await ThreadVisit.open(visit)
    page = visit.cut_page(list(thread.conversation.steps.values()), _STEPS_PER_PAGE)
    return await thread.show(
        "thread_summaries.html", page=page, tallies=await thread.poll_tallies()
    )


async def show_summary(visit: Visit) -> Response:
    """Shows a summary beside the evidence for one sentence, and what it dropped."""
    thread = await ThreadVisit.open(visit)
    conversation, summary_id = thread.conversation, visit.required("summary")
    if (step := conversation.steps.get(summary_id)) is None:
        raise NotFoundError("this conversation has no record of that summary")
    reading = await thread.fetch(
        ("summary", summary_id), lambda: read_summary(conversation, step, compare=True)
    )
    flagged = (one.number for one in reading.claims if one.verdict is Verdict.FLAGGED)
    if until := visit.number("until"):
        flagged = (one.number for one in reading.claims if one.end >= until)
    chosen = visit.number("sentence") or next(flagged, 1)
    if reading.claims and chosen > len(reading.claims):
        raise NotFoundError(f"there is no sentence {chosen:,}: the last is {len(reading.claims):,}")
    values = await thread.read_values()
    steps = list(conversation.steps.values())
    return await thread.show(
        "summary.html",
        step=step,
        reading=reading,
        chosen=chosen,
        values=values,
        flagged=describe_findings(conversation, step),
        omissions=list(explain_omissions(step)),
        dropped=visit.cut_page(values.dropped_by(step), _DROPPED_PER_PAGE),
        previous=steps[step.number - 2] if step.number > 1 else None,
        following=steps[step.number] if step.number < len(steps) else None,
    )
