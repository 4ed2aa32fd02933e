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
from contextsage.report.chart import lay_out_chart
from contextsage.report.model import Content, FactTable, branch_name, build_timeline, read_content
from contextsage.store.api import ProvenanceStore, ThreadId


def render_report(
    store: ProvenanceStore, thread_id: ThreadId, recovery: Recovery | None = None
) -> str:
    """Renders the thread's audit report, as one HTML page that loads nothing from elsewhere.

    It holds no conversation content unless it is given a `recovery` to read that with.
    Raises `NotFoundError` if the thread has no records.
    """
    history = store.history(thread_id)
    if not history:
        raise NotFoundError(f"thread {str(thread_id)!r} has no records")
    entries = build_timeline(history)
    content = read_content(recovery, str(thread_id)) if recovery else Content({}, {})
    table = FactTable(content)
    for entry in entries:
        table.add(entry, store.facts(entry.record.summary_id, thread_id))
    style, script = _read_asset("report.css"), _read_asset("report.js")
    page = _load_environment().get_template("report.html")
    html = page.render(
        thread_id=str(thread_id),
        made_at=datetime.now(UTC),
        holds_content=recovery is not None,
        verification=_verify(store, str(thread_id), recovery),
        head=next(iter(store.heads(thread_id=thread_id)), None),
        entries=entries,
        chart=lay_out_chart(entries),
        content=content,
        findings=[
            (entry, finding)
            for entry in entries
            if entry.record.finding_count
            for finding in store.compaction(entry.record.summary_id, thread_id).findings
        ],
        fact_count=len(table.rows),
        unsourced_count=sum(bool(row.inventions) for row in table.rows.values()),
        data={"columns": [entry.label for entry in entries], **table.build_data()},
        style=style,
        script=script,
        policy=(
            f"default-src 'none'; style-src {_hash_source(style)}; "
            f"script-src {_hash_source(script)}; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        ),
    )
    # An ID can hold a lone surrogate, which no file can.
    return html.encode("utf-8", "replace").decode()


def _verify(
    store: ProvenanceStore, thread_id: str, recovery: Recovery | None
) -> Verification | None:
    """Returns None without the store's key, since a content-free report needs it only here."""
    try:
        return (recovery or store).verify(thread_id)
    except StoreKeyError:
        return None


@cache
def _load_environment() -> Environment:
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


def _read_asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _hash_source(inline: str) -> str:
    """Returns the Content-Security-Policy hash source that allows this text and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
