"""Gathers what the report shows, and fills in the template."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from contextsage.errors import NotFoundError, StoreKeyError
from contextsage.records import Verification
from contextsage.recovery import Recovery
from contextsage.report.chart import chart_of
from contextsage.report.content import Content, content_of
from contextsage.report.facts import FactTable
from contextsage.report.timeline import branch_name, timeline
from contextsage.store.api import ProvenanceStore, ThreadId


def render_report(
    store: ProvenanceStore, thread_id: ThreadId, recovery: Recovery | None = None
) -> str:
    """The thread's audit report, as one HTML page that asks for nothing outside itself.

    It holds no conversation content unless it is given a `recovery` to read that with.
    Raises `NotFoundError` if the thread has no records.
    """
    history = store.history(thread_id)
    if not history:
        raise NotFoundError(f"thread {str(thread_id)!r} has no records")
    stops = timeline(history)
    content = content_of(recovery, str(thread_id)) if recovery else Content({}, {})
    table = FactTable(content)
    for stop in stops:
        table.add(stop, store.facts(stop.record.summary_id, thread_id))
    style, script = _asset("report.css"), _asset("report.js")
    page = _environment().get_template("report.html")
    html = page.render(
        thread_id=str(thread_id),
        made_at=datetime.now(UTC),
        holds_content=recovery is not None,
        verification=_verification(store, str(thread_id), recovery),
        head=next(iter(store.heads(thread_id=thread_id)), None),
        stops=stops,
        chart=chart_of(stops),
        content=content,
        fact_count=len(table.rows),
        unsourced_count=sum(bool(row.inventions) for row in table.rows.values()),
        data={"columns": [stop.label for stop in stops], **table.data()},
        style=style,
        script=script,
        policy=(
            f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
    )
    # An ID can hold a lone surrogate, which no file can.
    return html.encode("utf-8", "replace").decode()


def _verification(
    store: ProvenanceStore, thread_id: str, recovery: Recovery | None
) -> Verification | None:
    """None without the store's key, which the rest of a content-free report does not need."""
    try:
        return (recovery or store).verify(thread_id)
    except StoreKeyError:
        return None


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {
        "branch_name": branch_name,
        "number": "{:,}".format,
        "time": lambda moment: f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}",
    }
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _allowed(inline: str) -> str:
    """The Content-Security-Policy source that lets in this very text and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
