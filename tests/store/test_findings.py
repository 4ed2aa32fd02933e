"""Findings, and the inventions that a trace names."""

import random
from datetime import timedelta

import pytest

from contextsage import Finding, FindingKind, Role
from contextsage.store.internal import RecordLog
from tests.store.builders import (
    START,
    all_pages,
    entry,
    fact,
    fact_id,
    finding,
    record,
    source,
    summary_ids,
    thread_ids,
)

DAY = timedelta(days=1)
VALUE = "CHG-7702"


def test_a_finding_comes_back_as_it_was_written(filled):
    named = {"thread_id": "t", "summary_id": "t-s2"}
    expected = [
        Finding(
            **named,
            kind="identifier",
            span=(50, 58),
            fact_id=fact_id("FAKE-702").hex(),
            checker="rules",
        ),
        Finding(**named, kind="claim", span=(60, 72), fact_id=None, checker="judge"),
    ]

    assert list(filled.compaction("t-s2").findings) == filled.findings("t")[2:4] == expected
    assert [(one.finding_count, one.findings) for one in filled.history("t")] == [(2, ())] * 3


def test_findings_are_listed_oldest_first_and_their_filters_combine(filled):
    assert [one.summary_id[2:] for one in filled.findings()] == ["s1"] * 4 + ["s2"] * 4 + ["s3"] * 4
    assert summary_ids(filled.findings("u", kind="claim")) == ["u-s1", "u-s2", "u-s3"]
    second_day = {"since": START + 2 * DAY, "until": START + 3 * DAY}
    assert sorted(summary_ids(filled.findings(kind=FindingKind.CLAIM, **second_day))) == [
        "t-s2",
        "u-s2",
    ]
    assert filled.findings(kind="date") == filled.findings("unknown") == []


def test_only_a_standing_record_with_findings_is_flagged(empty):
    wrong = [finding(VALUE)]
    record(
        empty,
        entry("attempt", "retried", step=1, findings=wrong),
        entry("retry", "retried", step=1, findings=[]),
        entry("not looked at", "t"),
        entry("wrong", "t", findings=wrong),
    )

    assert summary_ids(empty.findings()) == ["wrong"]
    assert summary_ids(empty.history("t", flagged=True)) == ["wrong"]
    assert thread_ids(empty.threads(flagged=True)) == ["t"]
    assert empty.findings("retried") == empty.history("retried", flagged=True) == []
    assert len(empty.compaction("attempt").findings) == 1


def test_only_the_list_across_threads_has_a_default_limit(empty):
    record(empty, entry("s", findings=[finding(VALUE, start) for start in range(101)]))

    assert (len(empty.findings()), len(empty.findings("t"))) == (50, 101)
    assert empty.verify().ok


def test_a_cursor_keeps_its_place_when_its_thread_is_erased(filled):
    whole, first = filled.findings(), filled.findings(limit=5)
    filled.forget(first[-1].thread_id)

    left = [one for one in whole[5:] if one.thread_id != first[-1].thread_id]
    assert filled.findings(cursor=first.next_cursor) == left


def test_any_filters_and_pages_give_the_findings_that_were_written(empty):
    rng = random.Random(0)
    kinds = list(FindingKind)[:3]
    entries = [
        entry(
            f"s{number}",
            rng.choice("abc"),
            step=rng.randrange(12),
            created_at=START + rng.randrange(4) * DAY,
            findings=[finding(VALUE, at, kind=rng.choice(kinds)) for at in range(rng.randrange(4))],
        )
        for number in range(40)
    ]
    record(empty, *entries)
    standing = {(one.compaction.thread_id, one.step_id): one.compaction for one in entries}.values()

    for _ in range(15):
        thread_id, kind = rng.choice([None, "a"]), rng.choice([None, *kinds])
        since = START + rng.randrange(2) * DAY
        expected = [
            found
            for one in standing
            for found in one.findings
            if thread_id in (None, one.thread_id) and kind in (None, found.kind)
            if one.created_at >= since
        ]

        def page(thread_id=thread_id, kind=kind, since=since, **paging):
            return empty.findings(thread_id, kind=kind, since=since, **paging)

        listed = all_pages(page, limit=rng.randrange(1, 6))
        assert (set(listed), len(listed)) == (set(expected), len(expected))


async def test_the_async_twin_agrees(filled):
    assert await filled.afindings("t", kind="claim") == filled.findings("t", kind="claim")


def generation(number, event):
    """A summary that invents the value, or that replaces messages in which these roles say it."""
    if event == "unsourced":
        facts = [fact(VALUE, disposition="unsourced", summary_span=(0, 8))]
        return entry(f"s{number}", generation=number, step=number, facts=facts)
    sources = [
        source(at, f"{role} {number}", ordinal=10 * number + at, role=Role(role))
        for at, role in enumerate(event.split())
    ]
    facts = [fact(VALUE, *range(len(sources)), disposition="restated")]
    return entry(f"s{number}", generation=number, step=number, sources=sources, facts=facts)


@pytest.mark.parametrize("order", [list, reversed], ids=["recorded live", "backfilled"])
@pytest.mark.parametrize(
    ("events", "invented_by", "origin"),
    [
        (["unsourced", "unsourced"], "s1", None),
        (["", "unsourced"], "s2", None),
        (["unsourced", "assistant", "assistant"], "s1", None),
        (["unsourced", "assistant", "assistant tool user"], "s1", "tool 3"),
        (["unsourced", "user"], "s1", "user 2"),
        (["assistant", "unsourced"], None, "assistant 1"),
        (["assistant user"], None, "assistant 1"),
        ([""], None, None),
    ],
    ids=str,
)
def test_the_agents_repeats_are_no_origin_of_an_invention(
    empty, events, invented_by, origin, order
):
    record(empty, *order([generation(number, one) for number, one in enumerate(events, 1)]))
    record(empty, entry("said elsewhere", "u", facts=[fact(VALUE, 0)]))
    [trace] = empty.trace(VALUE, "t")

    assert (trace.invented_by, trace.origin and trace.origin.message_id) == (invented_by, origin)
    assert trace in empty.trace(VALUE)
    assert len(trace.mentions) == sum(len(one.split()) for one in events if one != "unsourced")
    assert bool(RecordLog(empty).sourced("t", [VALUE.lower()])) == (origin is not None)


def test_a_superseded_attempt_invented_nothing(empty):
    record(empty, generation(1, "unsourced"), entry("retry", step=1), generation(2, "assistant"))
    [trace] = empty.trace(VALUE)

    assert (trace.invented_by, trace.origin.message_id) == (None, "assistant 2")
    assert RecordLog(empty).sourced("t", [VALUE.lower()]) == {VALUE.lower()}
