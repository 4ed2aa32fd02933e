"""Labels filter records, and a scoped store knows its own threads alone."""

import inspect
import io
import re
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import NullPool, select

from contextsage import ConfigurationError, ContextSageError, Page, ProvenanceStore, StoreError
from contextsage.formats.fingerprints import normalize
from contextsage.store.db import codes, tables
from tests.databases import PASSWORD
from tests.store.builders import (
    KEY,
    SIGNER,
    START,
    all_pages,
    all_rows,
    edit,
    editing,
    engine_for,
    entry,
    exported,
    fact,
    finding,
    record,
    source,
    summary_ids,
    thread_ids,
)
from tests.test_docs import ROOT


def records_of(thread_id, *labels):
    """A record for each set of labels. All threads share a value and a summary ID."""
    for number, its in enumerate(labels, 1):
        yield entry(
            "shared" if number == 1 else f"{thread_id}-s{number}",
            thread_id,
            generation=number,
            sources=[source(0, f"{thread_id}-m{number}")],
            facts=[fact("ORD-1001", 0), fact(f"ORD-{thread_id}-77", 0)],
            findings=[finding("FAKE-7001")],
            labels=its,
            model=f"model of {thread_id}",
        )


ACME, GLOBEX = {"tenant": "acme"}, {"tenant": "globex"}
OWN = {"a1": [ACME, ACME], "a2": [{}, {**ACME, "user": "1"}, {}], "a3": [{**ACME, "user": "2"}]}
FOREIGN = {
    "g1": [{**GLOBEX, "user": "1"}, GLOBEX],
    "g2": [{"tenant": "Acme"}],
    "g3": [{"owner": "acme"}],
    "unlabelled": [{}, {}],
    "taken": [GLOBEX, ACME],
    "given": [ACME, GLOBEX, ACME],
}


def fill(store, threads):
    for thread_id, labels in threads.items():
        record(store, *records_of(thread_id, *labels))


@pytest.fixture
def shared(empty):
    fill(empty, OWN | FOREIGN)
    return empty


def test_a_scope_has_the_threads_that_have_its_value_and_no_other(shared):
    acme = shared.scoped(**ACME)

    assert thread_ids(all_pages(acme.threads, limit=2)) == ["a1", "a2", "a3"]
    assert sorted(thread_ids(all_pages(acme.trace, "ORD-1001", limit=1))) == ["a1", "a2", "a3"]
    assert acme.history("a2") == shared.history("a2")
    assert thread_ids(shared.scoped(**GLOBEX).threads()) == ["g1"]
    assert thread_ids(acme.scoped(user=1).threads()) == ["a2"]
    assert (acme.verify().ok, acme.verify().threads, acme.verify().records) == (True, 3, 6)


def test_a_filter_keeps_the_records_that_have_the_labels_and_their_threads(shared):
    both = {**ACME, "user": 1}

    assert summary_ids(shared.history("given", labels=ACME)) == ["shared", "given-s3"]
    assert thread_ids(shared.threads(labels=GLOBEX)) == ["g1", "given", "taken"]
    assert thread_ids(shared.heads(labels={"user": "1"})) == ["a2", "g1"]
    assert thread_ids(shared.trace("ORD-1001", labels=both)) == ["a2"]
    assert shared.trace("ORD-1001", "g1", labels=both) == []
    assert summary_ids(shared.findings(labels=both)) == ["a2-s2"]
    assert exported(shared, labels=both).count("\n") == 1
    assert [one.compactions for one in shared.stats(labels=both)] == [1]
    assert shared.verify(labels=both, heads=shared.heads()).model_dump(
        include={"ok", "records"}
    ) == {"ok": True, "records": 3}
    assert shared.prune(timedelta(0), labels=both).records == 3
    assert len(shared.threads()) == len(OWN | FOREIGN) - 1


def test_two_labels_of_a_filter_must_be_on_one_record(empty):
    fill(empty, {"t": [ACME, {"user": "1"}]})

    assert empty.forget_labelled({**ACME, "user": "1"}).thread_ids == ()


def test_forgetting_by_label_takes_whole_threads_and_gives_one_receipt(shared, database_url):
    before, heads = all_rows(database_url), shared.heads()
    plan = shared.forget_labelled({"user": 1}, dry_run=True)
    assert all_rows(database_url) == before

    receipt = shared.forget_labelled({"user": 1})

    assert (plan.thread_ids, plan.records, plan.erasures) == (("a2", "g1"), 5, ())
    assert (receipt.thread_ids, receipt.records) == (plan.thread_ids, 5)
    assert [(one.thread_id, one.records) for one in receipt.erasures] == [("a2", 3), ("g1", 2)]
    assert shared.history("a2") == [] and shared.verify(heads=heads).ok


@pytest.mark.parametrize("thread_id", FOREIGN)
def test_a_scope_records_into_no_thread_but_its_own(shared, database_url, thread_id):
    before = all_rows(database_url)

    with pytest.raises(StoreError, match="outside the store's scope"):
        record(shared.scoped(**ACME), entry("new", thread_id, labels=ACME))
    with pytest.raises(StoreError, match="not those of the store's scope"):
        record(shared.scoped(**ACME), entry("new", "fresh", labels=GLOBEX))

    assert all_rows(database_url) == before


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda store: store.scoped(), "at least one label"),
        (lambda store: store.scoped(tenant=None), "'tenant' must be a str"),
        (lambda store: store.scoped(tenant="x" * 257), "longer than 256"),
        (lambda store: store.scoped(tenant="a\0"), "NUL"),
        (lambda store: store.scoped(**ACME).scoped(**GLOBEX), "another 'tenant'"),
        (lambda store: store.threads(labels=["tenant"]), "map names to values"),
        (lambda store: store.threads(labels=dict.fromkeys("abcdefghijklmnopq", 1)), "limit is 16"),
        (lambda store: store.forget_labelled({}), "every thread would be erased"),
        (lambda store: store.scoped(**ACME).rotate_key(), "whole store"),
        (lambda store: store.scoped(**ACME).upgrade(), "whole store"),
    ],
)
def test_a_mistake_never_widens_a_scope(store, call, named):
    with pytest.raises(ConfigurationError, match=named):
        call(store)


METHODS = sorted(
    name
    for name, method in vars(ProvenanceStore).items()
    if inspect.isfunction(method) and not (name[0] == "_" or inspect.iscoroutinefunction(method))
)
ERASING = {"forget", "forget_labelled", "prune"}


def arguments_from(store):
    """Gives, for each parameter of any method, the values that the other tenants could use."""
    names = [*FOREIGN, "a1", "nobody"]
    texts = ["ORD-1001", *(f"ORD-{name}-77" for name in names)]
    lists = [store.threads, store.heads, store.findings, lambda **k: store.history("given", **k)]
    lists += [lambda **k: store.trace("ORD-1001", **k), lambda **k: store.facts("g1-s2", **k)]
    labels = [GLOBEX, ACME, {"user": "1"}, {"owner": "acme"}]
    return {
        "thread_id": names,
        "summary_id": ["shared", *(f"{name}-s2" for name in names)],
        "text": [*texts, *(SIGNER.fact(normalize(text)).hex() for text in texts)],
        "cursor": [one(limit=size).next_cursor for one in lists for size in range(1, 9)],
        "limit": [1, 2, None],
        "labels": labels,
        "heads": [[head] for head in store.heads() if head.thread_id in FOREIGN],
        "by": ["model", "day", "producer", "prompt", "tenant", "user", "owner"],
        "format": ["jsonl", "csv"],
        "kind": ["identifier"],
        "since": [START],
        "until": [START + timedelta(days=2)],
        "older_than": [timedelta(0)],
        "progress": [None],
        **{name: [False, True] for name in FLAGS},
    }


FLAGS = ("unsourced", "failed", "flagged", "include_superseded", "dry_run")


def answer(store, name, arguments):
    """All that a call lets its caller see, without the times of erasures."""
    file = io.StringIO()
    try:
        if name == "scoped":
            return store.scoped(**arguments["labels"]).threads()
        result = getattr(store, name)(**arguments, **({"file": file} if name == "export" else {}))
    except ContextSageError as error:
        return type(error), str(error)
    text = re.sub(r"erased_at=datetime[^)]*\)+|signature='\w+'", "", repr(result))
    return text, result.next_cursor if isinstance(result, Page) else None, file.getvalue()


@pytest.mark.parametrize("name", METHODS)
def test_no_call_of_a_scoped_store_depends_on_or_changes_another_tenant(
    shared, database_url, tmp_path, name
):
    """Each answer must be that of a store in which the others never recorded anything."""
    choices, parameters = (
        arguments_from(shared),
        inspect.signature(getattr(shared, name)).parameters,
    )
    alone_url, rows = f"sqlite:///{tmp_path / 'alone.db'}", all_rows(database_url)
    own = {row["thread_key"] for row in rows[tables.threads.name] if row["thread_id"] in OWN}

    def split(found, *, is_own):
        return {
            table: [row for row in its if (row["thread_key"] in own) == is_own]
            for table, its in found.items()
            if "thread_key" in tables.metadata.tables[table].c
        }

    drawn = {one: st.sampled_from(choices[one]) for one in parameters if one != "file"}
    required = {one for one in drawn if parameters[one].default is inspect.Parameter.empty}

    @given(
        st.fixed_dictionaries(
            {one: drawn[one] for one in sorted(required)},
            optional={one: its for one, its in drawn.items() if one not in required},
        )
    )
    def check(arguments):
        seen, expected = (answer(one.scoped(**ACME), name, arguments) for one in (shared, alone))
        if name in ERASING:  # only SQLite can say that the bytes are gone
            seen, expected = (re.sub(r"purged=\w+", "", str(one)) for one in (seen, expected))
        assert seen == expected

    with ProvenanceStore(alone_url, key=KEY) as alone:
        alone.upgrade()
        with editing(alone_url) as connection:
            for table, its in {
                **split(rows, is_own=True),
                tables.keys.name: rows[tables.keys.name],
            }.items():
                if its:
                    connection.execute(tables.metadata.tables[table].insert(), its)
        check()
        erasures = len(all_rows(alone_url)[tables.erasures.name])

    after = all_rows(database_url)
    assert split(after, is_own=False) == split(rows, is_own=False)
    assert len(after[tables.erasures.name]) == erasures <= len(OWN)


def test_the_manuals_policy_shows_an_auditor_only_their_tenant(postgres_server, postgres_url):
    page = (ROOT / "docs" / "tenants.md").read_text(encoding="utf-8")
    [policy] = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    database = postgres_url.rpartition("/")[2]
    roles = {"auditor_acme": "", "worker": "BYPASSRLS"}
    with ProvenanceStore(postgres_url, key=KEY) as owner:
        fill(owner, OWN | FOREIGN)
        owner.forget("g3")
        expected = exported(owner.scoped(**ACME)), owner.scoped(**ACME).stats(by="user")
    for role, power in roles.items():
        postgres_server.execute(f"CREATE ROLE {role} LOGIN {power} PASSWORD '{PASSWORD}'")
    edit(postgres_url, "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO worker")
    postgres_server.execute(policy, database)

    auditor_url = postgres_server.url(database, "auditor_acme")
    with ProvenanceStore(auditor_url, key=KEY) as auditor:
        assert (exported(auditor), auditor.stats(by="user")) == expected
        assert sorted(thread_ids(auditor.trace("ORD-1001"))) == list(OWN)
        assert (auditor.verify().ok, auditor.verify().threads) == (True, 3)
    with engine_for(auditor_url, poolclass=NullPool).connect() as connection:
        for table in (tables.threads, tables.compactions, *tables.PARTS):
            keys = set(connection.scalars(select(table.c.thread_key)))
            assert keys <= set(map(codes.id_key, OWN)), table.name
        assert connection.execute(tables.erasures.select()).all() == []
    with ProvenanceStore(postgres_server.url(database, "worker"), key=KEY) as worker:
        record(worker, entry("later", "g1", labels=GLOBEX))
