"""Holds the `findings` command."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from contextsage.cli import options
from contextsage.cli.content import ExplicitPlaces
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import print_list
from contextsage.cli.stores import open_existing_store
from contextsage.records import Finding, FindingKind, Page

if TYPE_CHECKING:
    from contextsage.recovery import Recovery

_LONGEST_TEXT = 80


def findings(
    thread: options.OneOrAll = None,
    kind: Annotated[
        FindingKind | None,
        Option("--kind", case_sensitive=False, help="Only findings of this kind."),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.MaxResults = options.PAGE_LENGTH,
    cursor: options.Cursor = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: ExplicitPlaces,
) -> ExitCode:
    """List the parts of summaries that have no source, or are shown to be wrong.

    With --checkpoints, --storage or --logs, show the text of each.
    """
    labels = options.parse_labels(label)
    with open_existing_store(db) as store:
        from contextsage.store.internal import RecordLog

        page = store.findings(
            thread, kind=kind, since=since, until=until, labels=labels, limit=limit, cursor=cursor
        )
        unchecked, unfinished = RecordLog(store).count_unchecked(thread, since, until, labels)
        with places.open_if_given(store) as recovery:
            texts = _read_texts(recovery, page) if recovery else None
    nothing = "No finding is recorded" + (f" for thread {thread}." if thread else ".")
    if as_json and texts is not None:
        with_texts = ({**one.model_dump(), "text": texts.get(one)} for one in page)
        code = print_list("findings", Page(with_texts, page.next_cursor), print, True, nothing)
    else:
        code = print_list("findings", page, partial(_draw, texts=texts), as_json, nothing)
    if unchecked:
        terminal.note(
            f"Summaries that were not checked for findings: {unchecked:,}. "
            "`contextsage explain` checks one now, or says why it cannot."
        )
    if unfinished:
        terminal.note(f"Summaries whose checker for prose did not finish: {unfinished:,}.")
    return code


def _read_texts(recovery: "Recovery", found: Sequence[Finding]) -> dict[Finding, str]:
    from contextsage.analysis.text.secrets import mask_secrets
    from contextsage.formats.messages import content_text

    by_summary = defaultdict(list)
    for finding in found:
        by_summary[finding.summary_id, finding.thread_id].append(finding)
    texts: dict[Finding, str] = {}
    for where, its in by_summary.items():
        if (message := recovery.summary(*where).message) is not None:
            texts |= {one: mask_secrets(content_text(message)[slice(*one.span)]) for one in its}
    return texts


def _draw(found: Sequence[Finding], texts: Mapping[Finding, str] | None) -> None:
    def describe(finding: Finding) -> str:
        if texts is None:
            return "{} to {}".format(*finding.span)
        text = " ".join(texts.get(finding, "(the summary could not be recovered)").split())
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."

    terminal.draw_table(
        ["Thread", "Summary", "Kind", "Checker", "Characters" if texts is None else "Text"],
        ([one.thread_id, one.summary_id, one.kind, one.checker, describe(one)] for one in found),
    )
