"""What is written is what is read, on both databases."""

import inspect
import random
import uuid
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage import ConfigurationError, NotFoundError, ProvenanceStore, StoreError, records
from contextsage.store.db import codes, tables
from contextsage.store.internal import RecordLog
from tests.store.builders import (
    AUTHORSHIP,
    START,
    all_pages,
    all_rows,
    entry,
    fact,
    fact_id,
    finding,
    record,
    source,
    summary_ids,
    thread_ids,
)


def test_a_record_comes_back_as_it_was_written(empty):
    written = entry(
        "s",
        sources=[source(4, "m4", ordinal=2**40, role="tool", shown=False), source(1, None)],
        facts=[
            fact("ORD-1", 1, 4, disposition="restated", must_keep=True, superseded=True),
            fact("never refund", 1, kind="instruction"),
            fact("FAKE-7", disposition="unsourced", summary_span=(0, 6)),
        ],
        created_at=START + timedelta(microseconds=7),
        checkpoint_ns="tools:1|agent:2",
        skipped=("json_depth", "mentions"),
        trace_id="ab" * 16,
        backfilled=True,
    )
    record(empty, written)

    [listed], whole = empty.history("t"), empty.compaction("s")
    assert listed == written.compaction.model_copy(update={"sequence": 1})
    assert whole.model_copy(update={"sources": (), "facts": ()}) == listed
    assert [(s.position, s.ordinal, s.message_id, s.role, s.shown) for s in whole.sources] == [
        (1, 1, None, "user", True),
        (4, 2**40, "m4", "tool", False),
    ]
    assert whole.sources[1].digest == written.sources[0].digest.hex()
    kept, dropped, invented = empty.facts("s")
    assert whole.facts == (kept, invented)
    assert (kept.fact_id, kept.must_keep, kept.superseded) == (fact_id("ORD-1").hex(), True, True)
    assert [(m.message_id, m.start, m.end) for m in kept.mentions] == [
        (None, 11, 16),
        ("m4", 14, 19),
    ]
    assert (dropped.kind, dropped.disposition) == ("instruction", "dropped")
    assert (invented.mentions, invented.summary_span) == ((), (0, 6))


def test_labels_and_authorship_come_back_from_every_query(empty):
    written = entry("s", labels={"user": "7", "tenant": "acme"}, finding_count=0, **AUTHORSHIP)
    record(empty, written, entry("plain", generation=2))
    expected = written.compaction.model_copy(update={"sequence": 1})

    listed, plain = empty.history("t")
    assert {listed, plain} - {expected} == {plain}  # a record can still be kept in a set
    for whole in (empty.compaction("s"), RecordLog(empty).records("t")[0]):
        assert whole.model_copy(update={"sources": (), "facts": ()}) == expected
    assert (plain.labels, plain.finding_count, plain.model, plain.revised) == (
        {},
        None,
        None,
        False,
    )


def test_the_largest_labels_fit_the_index(empty):
    pick = random.Random(0).randrange

    def incompressible(length):
        return "".join(chr(pick(0x10000, 0x110000)) for _ in range(length))

    labels = {
        incompressible(tables.MAX_LABEL_NAME): incompressible(tables.MAX_LABEL_VALUE)
        for _ in range(tables.MAX_LABELS)
    }
    record(empty, entry("s", labels=labels))

    assert empty.compaction("s").labels == labels
    assert empty.verify().ok


@pytest.mark.parametrize("count", [0, 1, 50, 101])
def test_no_row_is_lost_at_the_edge_of_a_batch(empty, count):
    sources = [source(number, f"m{number}") for number in range(count)]
    record(empty, entry("s", sources=sources, facts=[fact(f"TX-{n}", n) for n in range(count)]))

    assert [one.mentions[0].message_id for one in empty.facts("s")] == [
        one.message_id for one in sources
    ]
    assert empty.verify().ok


@pytest.mark.parametrize(
    "enum", [one for one in vars(codes).values() if isinstance(one, codes.Codes)], ids=str
)
def test_every_member_of_a_stored_enum_has_a_number_of_its_own(enum):
    members = list(type(next(iter(enum.code))))
    assert [enum.decode(enum.encode(member)) for member in members] == members


def test_an_empty_database_reads_as_empty_and_stays_so(empty, tmp_path):
    assert empty.threads() == empty.history("t") == empty.heads() == empty.trace("ORD-1") == []
    assert empty.verify().ok
    assert empty.forget("t").records == empty.prune(timedelta(0)).threads == 0
    with pytest.raises(NotFoundError):
        empty.compaction("s")
    assert not empty.exists()
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_thread_or_value_is_empty_and_an_unknown_summary_is_an_error(filled):
    assert filled.history("v") == filled.trace("ORD-404") == filled.trace("ORD-1", "v") == []
    assert filled.threads(thread_id="v") == filled.heads(thread_id="v") == []
    for look_up in (filled.compaction, filled.facts, filled.lineage):
        with pytest.raises(NotFoundError, match="'t-s1' in thread 'u'"):
            look_up("t-s1", "u")


def test_the_summary_of_a_copied_thread_needs_the_threads_name(empty):
    record(empty, entry("s", "original"), entry("s", "copy"))

    with pytest.raises(ConfigurationError, match="name the thread"):
        empty.compaction("s")
    assert empty.compaction("s", "copy").thread_id == "copy"


def test_a_record_is_written_once_however_often_it_is_sent(empty):
    record(empty, entry("s"), entry("s"))
    RecordLog(empty).append([entry("s"), entry("next"), entry("next")])

    assert summary_ids(empty.history("t")) == ["s", "next"]
    assert empty.verify().ok


@pytest.mark.parametrize(
    "broken",
    [
        entry("bad", facts=[fact("ORD-1", 0, 0)]),
        entry("bad", sources=[source(0, "holds\0NUL")]),
        entry("bad", sources=[source(0, "lone \ud800")]),
        entry("bad", key_id="0" * 16),
        entry("bad", "another thread"),
        entry("bad", model="holds\0NUL"),
        entry("bad", prompt_id="not hex"),
        entry("bad", latency_ms=2**63),
        entry("bad", findings=[finding("FAKE-7")], finding_count=None),
        entry("bad", labels={"tenant": "holds\0NUL"}),
        entry("bad", labels={"tenant": "x" * (tables.MAX_LABEL_VALUE + 1)}),
        entry("bad", labels={"x" * (tables.MAX_LABEL_NAME + 1): ""}),
        entry("bad", labels={str(number): "" for number in range(tables.MAX_LABELS + 1)}),
    ],
    ids=[
        "repeated mention",
        "NUL",
        "surrogate",
        "other key",
        "other thread",
        "NUL in a name",
        "no hex",
        "huge number",
        "uncounted finding",
        "NUL in a label",
        "long label",
        "long name of a label",
        "many labels",
    ],
)
def test_entries_are_written_all_or_none(filled, database_url, broken):
    before = all_rows(database_url)
    with pytest.raises(StoreError):
        RecordLog(filled).append([entry("good"), broken])

    assert all_rows(database_url) == before
    record(filled, entry("good"))
    assert filled.verify().ok


def test_a_retry_supersedes_the_earlier_attempt_of_its_own_thread(empty):
    record(
        empty,
        entry("first", step=1, facts=[fact("TX-101", 0)]),
        entry("elsewhere", "u", step=1),
        entry("retry", step=1, facts=[fact("TX-202", 0)]),
    )

    assert summary_ids(empty.history("t")) == ["retry"]
    assert summary_ids(empty.history("u")) == ["elsewhere"]
    attempts = empty.history("t", include_superseded=True)
    assert [one.superseded for one in attempts] == [True, False]
    assert empty.compaction("first").superseded
    assert empty.trace("TX-101") == empty.trace("TX-101", "t") == []
    assert RecordLog(empty).sourced("t", ["tx-101", "tx-202"]) == {"tx-202"}
    assert [one.compactions for one in empty.threads()] == [1, 1]


def test_a_gap_shows_until_the_missing_generation_is_appended(empty):
    sources = [source(0, "s1", derived=True), source(1, "m2", ordinal=2)]
    record(empty, entry("s2", generation=2, sources=sources))

    assert empty.history("t")[0].missing_parent_ids == ("s1",)
    assert [(s.message_id, s.derived) for s in empty.lineage("s2")] == [("s1", True), ("m2", False)]

    record(empty, entry("s1"))
    assert [(r.summary_id, r.sequence, r.missing_parent_ids) for r in empty.history("t")] == [
        ("s1", 2, ()),
        ("s2", 1, ()),
    ]
    assert [one.message_id for one in empty.lineage("s2")] == ["m0", "m1", "m2"]
    assert summary_ids(RecordLog(empty).records("t")) == ["s2", "s1"]


def test_lineage_keeps_to_its_branch_and_goes_through_folds(filled):
    fork = [source(0, "t-s1", derived=True), source(1, "fold", ordinal=4, derived=True)]
    record(
        filled,
        entry("fold", kind="fold", generation=2, sources=[source(1, "big", ordinal=4)], facts=[]),
        entry("fork", generation=2, sources=fork, facts=[]),
    )

    assert [one.message_id for one in filled.lineage("t-s3")] == [f"t-m{n}" for n in range(2, 8)]
    assert [(one.summary_id, one.message_id) for one in filled.lineage("fork")] == [
        ("t-s1", "t-m2"),
        ("t-s1", "t-m3"),
        ("fold", "big"),
    ]


def test_a_trace_gives_the_origin_and_the_fate_in_each_generation(filled):
    assert sorted(thread_ids(filled.trace("ORD-1"))) == ["t", "u"]
    [kept], [dropped], [invented] = (filled.trace(x, "t") for x in ("ORD-1", "TX-992", "FAKE-703"))

    assert (kept.origin.message_id, kept.origin.checkpoint_id) == ("t-m2", "checkpoint-1")
    assert [(f.generation, f.disposition) for f in kept.fates] == [
        (generation, "restated") for generation in (1, 2, 3)
    ]
    assert [one.message_id for one in dropped.mentions] == ["t-m4", "t-m5"]
    assert [(f.summary_id, f.disposition) for f in dropped.fates] == [("t-s2", "dropped")]
    assert (invented.origin, invented.fates[0].disposition) == (None, "unsourced")


def test_the_origin_is_the_message_said_first_not_the_one_recorded_first(empty):
    late, early = [source(0, "late", ordinal=9)], [source(0, "early", ordinal=3)]
    record(empty, entry("fold", kind="fold", sources=late, facts=[fact("ORD-1", 0)]))
    record(empty, entry("summary", sources=early, facts=[fact("ORD-1", 0)]))

    assert empty.trace("ORD-1")[0].origin.message_id == "early"


def test_a_trace_takes_a_value_in_any_spelling_a_sentence_or_a_fact_id(filled):
    [trace] = filled.trace("TX-992", "t")

    for text in (" #tx-992. ", "What became of TX-992?", trace.fact_id, trace.fact_id.upper()):
        assert filled.trace(text, "t") == [trace]
    assert len(filled.trace("TX-991 came before TX-992")) == 4
    assert filled.trace("TX-99") == filled.trace("") == filled.trace("%") == []


def test_filters_combine_and_mean_the_same_for_history_and_threads(filled):
    record(filled, entry("v-s1", "v", generation=9, validation_status="failed_recovered"))
    day = timedelta(days=1)

    assert summary_ids(filled.history("t", since=START + 2 * day, until=START + 3 * day)) == [
        "t-s2"
    ]
    assert thread_ids(filled.threads(since=START + 4 * day)) == ["v"]
    assert thread_ids(filled.threads(unsourced=True)) == ["t", "u"]
    assert thread_ids(filled.threads(failed=True)) == ["v"]
    assert filled.threads(failed=True, unsourced=True) == filled.history("t", failed=True) == []
    assert filled.threads(thread_id="u", since=START + 3 * day) == [
        records.Thread(thread_id="u", compactions=3, first_at=START + day, last_at=START + 3 * day)
    ]


AWKWARD_IDS = [
    "".join(uuid.UUID(int=n * 7919**7).hex for n in range(400)),  # too long for a server's index
    "会话-ü-🧵",
    'it\'s "quoted"; DROP TABLE x --',
    "100%_%s %(name)s :name ?1 \\",
    "CASE",
    "case",
    "case ",
    "",
    "line\r\nbreak\t",
    "007",
    7,
    uuid.UUID(int=5),
]


def test_awkward_ids_behave_like_any_other(empty):
    names = list(map(str, AWKWARD_IDS))
    for name in names:
        record(empty, entry(name, name, sources=[source(0, name), source(1, "m")]))

    assert thread_ids(all_pages(empty.threads, limit=5)) == sorted(names, key=str.encode)
    assert empty.verify(heads=empty.heads()).ok
    for identifier, name in zip(AWKWARD_IDS, names, strict=True):
        assert summary_ids(empty.history(identifier)) == [name]
        assert empty.compaction(name).sources[0].message_id == name
        assert empty.trace("ORD-1", identifier)[0].origin.message_id == name
        assert empty.forget(identifier).records == 1
    assert empty.threads() == []


def test_an_id_that_cannot_be_stored_is_refused_and_never_found(filled):
    for name in ("a\0b", "\ud800"):
        with pytest.raises(StoreError, match="cannot be stored"):
            record(filled, entry("s", name))
        assert filled.history(name) == filled.trace("ORD-1", name) == []
        assert filled.forget(name).records == 0


def test_any_text_serves_as_an_id(empty):
    @settings(max_examples=25)
    @given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
    def check(name):
        record(empty, entry(name, name, sources=[source(0, name)], facts=[], checkpoint_ns=name))
        found = empty.compaction(name, name)
        assert found.checkpoint_ns == found.thread_id == found.sources[0].message_id == name

    check()
    assert empty.verify().ok


def test_two_thread_ids_with_one_key_are_never_confused(empty, monkeypatch):
    id_key = codes.id_key
    monkeypatch.setattr(codes, "id_key", lambda name: id_key(name.replace("twin", "t")))
    record(empty, entry("s", findings=[finding("FAKE-7")]))

    with pytest.raises(StoreError, match="another thread ID"):
        record(empty, entry("other", "twin"))
    assert empty.history("twin") == empty.trace("ORD-1", "twin") == []
    assert empty.findings("twin") == []
    assert empty.forget("twin").records == 0
    assert len(empty.history("t")) == 1


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda store: store.history(None), "an ID"),
        (lambda store: store.history("t", since="yesterday"), "since"),
        (lambda store: store.threads(limit=0), "limit"),
        (lambda store: store.trace(991), "text"),
        (lambda store: store.findings(kind="typo"), "kind must be one of identifier, date"),
        (lambda store: store.findings(kind=["date"]), "kind"),
        (lambda store: store.findings(until=7), "until"),
        (lambda store: store.verify(heads=[{"thread_id": "t"}]), "heads"),
        (lambda store: store.prune(90), "older_than"),
        (lambda store: store.prune(timedelta(days=-1)), "older_than"),
        (lambda store: store.export(None, "xml"), "format"),
    ],
)
def test_a_bad_argument_is_named(store, call, named):
    with pytest.raises(ConfigurationError, match=named):
        call(store)


async def test_each_method_has_an_async_twin_that_agrees(filled):
    for name, method in vars(ProvenanceStore).items():
        if inspect.isfunction(method) and name[0] not in "_a" and name != "scoped":
            assert inspect.iscoroutinefunction(getattr(filled, f"a{name}"))
    async with filled:
        assert await filled.ahistory("t", limit=2) == filled.history("t", limit=2)
        assert await filled.atrace("ORD-1") == filled.trace("ORD-1")
        with pytest.raises(NotFoundError):
            await filled.acompaction("unknown")
