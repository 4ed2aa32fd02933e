"""With `storage=`, what the middleware replaced outlives the checkpoints."""

import threading
from contextlib import AsyncExitStack, ExitStack
from datetime import timedelta
from unittest import mock

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.shallow import AsyncShallowPostgresSaver, ShallowPostgresSaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from contextsage import (
    CheckpointError,
    ConfigurationError,
    IntelligentSummarizationMiddleware,
    NotFoundError,
    ProvenanceStore,
    Recovery,
    StoreError,
)
from contextsage.compaction import summarize_messages
from contextsage.middleware import archiving
from contextsage.report import render_report
from contextsage.sources.archive import Archive
from tests.savers import open_backend
from tests.sources.backends import AsyncOnlyStore
from tests.store.builders import all_rows, exported
from tests.support import call, prose, scripted

PAGES = 8
LABELS = ("tenant", "user")


def lookup(page: str) -> str:
    """Reads a page."""
    return f"Page {page} names JOB-{5000 + len(page)}{page[-1]}."


class Service:
    """A real agent that reads pages in one run, and summarizes several times on the way."""

    def __init__(self, store, storage=None, saver=None, writer=None, **options):
        self.store, self.events = store, []
        self.storage, self.saver = storage or InMemoryStore(), saver or InMemorySaver()
        self.middleware = IntelligentSummarizationMiddleware(
            writer or scripted("Pages were read."),
            **{"trigger": ("messages", 6), "keep": ("messages", 2), **options},
            provenance_store=store,
            storage=self.storage,
            observability_hook=self.events.append,
        )
        self.recovery = Recovery(store, self.saver, storage=self.storage)

    def prepare(self, thread_id, pages=PAGES, first=0, **values):
        calls = (call(f"c{n}", page=f"P-{n}") for n in range(first, first + pages))
        agent = create_agent(
            scripted(*calls, "Done."),
            [lookup],
            middleware=[self.middleware],
            checkpointer=self.saver if thread_id else None,
        )
        config = {"configurable": {"thread_id": thread_id, **values}}
        return agent, {"messages": [HumanMessage(f"Read for ORD-1001, {thread_id}.")]}, config

    def run(self, thread_id="t", durability="exit", **values):
        agent, given, config = self.prepare(thread_id, **values)
        return agent.invoke(given, config, durability=durability if thread_id else None)

    def items(self):
        return self.storage.search(("contextsage",), limit=1000)


def statuses(found):
    return {one.status.value for one in found}


@pytest.fixture
def service(store):
    return Service(store, labels=lambda run: {n: run["configurable"].get(n) for n in LABELS})


def test_recovery_is_whole_under_exit_durability(service, store):
    service.run()
    recovery, last = service.recovery, store.history("t")[-1]

    transcript = recovery.transcript("t")

    assert (len(transcript), statuses(transcript)) == (2 * PAGES + 2, {"recovered"})
    assert "unavailable" in statuses(Recovery(store, service.saver).transcript("t"))
    assert {event.archived for event in service.events} == {True}
    assert recovery.fact("JOB-50030", "t")[0].text == lookup("P-0")
    assert recovery.search("t", "JOB-50031")[0].text == lookup("P-1")
    assert recovery.explain(last.summary_id).sentences
    assert recovery.verify(strict=True).ok


def test_the_calls_of_every_run_are_listed_in_order(service):
    for number, durability in enumerate(["exit", "sync", "exit"]):
        service.run(durability=durability, first=number * PAGES)

    actions = service.recovery.actions("t")

    assert [one.call_id for one in actions] == [f"c{n}" for n in range(3 * PAGES)]
    assert {(one.outcome.value, one.abandoned) for one in actions} == {("ok", False)}
    assert not actions.gaps


def test_all_that_was_replaced_comes_back_after_the_checkpoints_are_gone(service, store):
    live = service.run()["messages"][1:]
    before = service.recovery.transcript("t")
    service.saver.delete_thread("t")

    for recovery in (service.recovery, Recovery(store, storage=service.storage)):
        assert recovery.transcript("t") == before[: -len(live)]
        assert statuses(recovery.summary(one.summary_id) for one in store.history("t")) == {
            "recovered"
        }
        result = recovery.verify(strict=True)
        assert (result.ok, result.notes, result.unchecked_messages) == (True, (), 0)
        assert "Page P-0" in render_report(store, "t", recovery)


async def test_an_async_agent_uses_an_async_only_store(store):
    service = Service(store, AsyncOnlyStore())
    agent, given, config = service.prepare("t")
    await agent.ainvoke(given, config, durability="exit")

    assert statuses(await service.recovery.atranscript("t")) == {"recovered"}
    assert (await service.recovery.aforget("t")).storage_deleted


def test_an_agent_without_a_checkpointer_is_recovered_too(service, store):
    service.run(None)

    [thread] = store.threads()
    assert {one.location.value for one in store.history(thread.thread_id)} == {"storage"}
    assert statuses(service.recovery.transcript(thread.thread_id)) == {"recovered"}


def test_a_folded_result_comes_back_whole(store):
    service = Service(store, trigger=None, maximum_context_tokens=3_000)
    agent, _, config = service.prepare("t", pages=0)
    long = prose(5_000)
    said = ["Look.", call("c"), {"role": "tool", "tool_call_id": "c", "content": long}]
    agent.invoke({"messages": said}, config, durability="exit")

    assert "fold" in {one.kind.value for one in store.history("t")}
    assert service.recovery.transcript("t")[2].message.text == long


@pytest.mark.parametrize("durability", ["exit", "sync"])
def test_a_changed_copy_is_never_given_out_and_fails_verification(service, store, durability):
    service.run(durability=durability)
    first, archive = store.history("t")[0], Archive(service.storage)
    kept = archive.load("t", archive.locate(first))
    sources = {at: kept.messages[at] for at in kept.replaced}
    sources[0] = sources[0].model_copy(update={"content": "Forged."})
    archive.save("t", first.summary_id, sources, kept.summary)

    found = service.recovery.messages(first.summary_id)[0]

    assert found.status == {"exit": "altered", "sync": "recovered"}[durability]
    assert [one.kind.value for one in service.recovery.verify().problems] == ["altered"]


def test_a_lost_copy_costs_only_its_own_messages(service, store):
    service.run()
    first, second, *_ = store.history("t")
    Archive(service.storage).delete("t", second.summary_id)

    assert service.recovery.summary(first.summary_id).status == "recovered"
    assert service.recovery.messages(second.summary_id)[1].reason.endswith("storage has no copy.")


def test_backfill_fills_an_outage_from_the_storage(store, tmp_path):
    service = Service(ProvenanceStore(tmp_path), labels=("tenant",))
    service.run(tenant="acme")
    recovery = Recovery(store, service.saver, storage=service.storage)
    assert len(recovery.verify().problems) == len(service.events)

    result = recovery.backfill()

    assert (result.records, result.problems) == (len(service.events), ())
    assert len(recovery.transcript("t")) == 2 * PAGES + 2
    assert recovery.verify(labels={"tenant": "acme"}, strict=True).records == result.records


class Broken(InMemoryStore):
    is_down = True

    def batch(self, operations):
        if self.is_down:
            raise OSError("MARKER")
        return super().batch(operations)


def test_a_failed_write_follows_on_store_error(store, caplog):
    with pytest.raises(StoreError, match=r"Could not write to the storage: builtins\.OSError"):
        Service(store, Broken(), on_store_error="raise").run()
    assert store.threads() == []
    service = Service(store, Broken())
    service.run()

    assert {(event.archived, event.recorded) for event in service.events} == {(False, True)}
    assert "were not put in the storage" in caplog.text and "MARKER" not in caplog.text


def test_a_storage_that_hangs_is_given_up_on(store, monkeypatch):
    monkeypatch.setattr(archiving, "DEADLINE_SECONDS", 0.05)
    released = threading.Event()

    class Hung(InMemoryStore):
        def batch(self, operations):
            released.wait(60)
            return super().batch(operations)

    with pytest.raises(StoreError, match="the storage did not answer"):
        Service(store, Hung(), on_store_error="raise").run()
    released.set()


def test_a_compaction_that_raises_or_is_refused_leaves_no_copy(store, tmp_path):
    failing = Service(ProvenanceStore(tmp_path), on_store_error="raise")
    with pytest.raises(StoreError):
        failing.run()
    erased = Service(store, writer=scripted(lambda _: store.forget("t") and "Notes."))
    erased.run()

    assert failing.items() == erased.items() == []
    assert {event.archived for event in erased.events} == {False}


def test_storage_must_be_a_store():
    with pytest.raises(ConfigurationError, match="storage must be a LangGraph BaseStore"):
        IntelligentSummarizationMiddleware(scripted(), storage={})


def test_forget_erases_records_checkpoints_and_storage(service, store):
    for name in "tu":
        service.run(name)
    count = len(service.items())

    receipt = service.recovery.forget("t")

    assert (receipt.checkpoints_deleted, receipt.storage_deleted) == (True, True)
    assert receipt.records == count / 2 == len(service.items())
    assert service.recovery.transcript("t") == [] and service.recovery.verify(strict=True).ok
    assert service.recovery.forget("t").storage_deleted is False
    assert Recovery(store).forget("u").checkpoints_deleted is None


def test_a_failed_erasure_keeps_the_records_and_can_be_run_again(store):
    service = Service(store, Broken())
    service.storage.is_down = False
    service.run()
    service.storage.is_down = True
    with pytest.raises(CheckpointError):
        service.recovery.forget("t")
    assert store.history("t")

    service.storage.is_down = False
    assert service.recovery.forget("t").records and service.items() == []


def test_forgetting_a_user_also_finds_threads_that_were_never_compacted(service):
    for name, user, pages in [("long", 7, PAGES), ("short", 7, 0), ("other", 77, 0), ("x", "7", 0)]:
        service.run(name, user=user, pages=pages)
    service.run("x", pages=0)

    plan = service.recovery.forget_labelled({"user": "7"}, dry_run=True)
    assert service.recovery.transcript("short")
    receipt = service.recovery.forget_labelled({"user": "7"})

    assert plan.thread_ids == receipt.thread_ids == ("long", "short", "x")
    assert {one.config["configurable"]["thread_id"] for one in service.saver.list(None)} == {
        "other"
    }
    assert service.items() == []
    assert service.recovery.forget_labelled({"source": "loop"}).thread_ids == ()


def test_prune_expires_the_storage_and_leaves_the_checkpoints(service, store):
    service.run()
    assert service.recovery.prune(timedelta(days=1)).threads == 0
    assert service.recovery.prune(timedelta(0), dry_run=True).threads == 1 and service.items()

    assert service.recovery.prune(timedelta(0)).records == len(service.events)

    assert service.items() == store.threads() == [] and list(service.saver.list(None))


def everything_about(recovery, thread_id, message_id):
    calls = {
        "transcript": lambda: recovery.transcript(thread_id),
        "search": lambda: recovery.search(thread_id, "ORD-1001"),
        "fact": lambda: recovery.fact("ORD-1001", thread_id),
        "actions": lambda: recovery.actions(thread_id),
        "uses": lambda: recovery.uses(thread_id),
        "context": lambda: recovery.context_at(thread_id, message_id),
        "verify": lambda: recovery.verify(thread_id),
        "backfill": lambda: recovery.backfill(thread_id),
        "forget": lambda: recovery.forget(thread_id).model_dump(exclude={"erased_at"}),
    }
    found = {}
    for name, ask in calls.items():
        try:
            found[name] = repr(ask())
        except NotFoundError as error:
            found[name] = str(error)
    return str(found).replace(thread_id, "THREAD")


@pytest.mark.parametrize("pages", [PAGES, 1], ids=["recorded", "with no record"])
def test_a_scoped_recovery_takes_another_tenants_thread_for_unknown(service, store, pages):
    service.run("mine", tenant="acme")
    last = service.run("theirs", tenant="globex", user=1, pages=pages)["messages"][-1]
    before = service.recovery.transcript("theirs")
    scoped = Recovery(store.scoped(tenant="acme"), service.saver, storage=service.storage)

    assert isinstance(last, AIMessage)
    assert everything_about(scoped, "theirs", last.id) == everything_about(
        scoped, "nobody", last.id
    )
    assert (scoped.verify().threads, scoped.verify().ok, scoped.backfill().threads) == (1, True, 1)
    assert scoped.forget_labelled({"user": 1}).thread_ids == ()
    assert scoped.transcript("mine") == service.recovery.transcript("mine")
    assert scoped.forget("mine").storage_deleted
    assert service.recovery.transcript("theirs") == before != []


@pytest.mark.parametrize("pages", [PAGES, 0], ids=["refused summary", "no summary"])
def test_checkpoints_that_a_second_tenant_wrote_to_are_withheld(store, pages):
    acme = Service(store.scoped(tenant="acme"))
    acme.run(tenant="acme")
    assert "Done." in str(acme.recovery.transcript("t"))
    globex = Service(store.scoped(tenant="globex"), acme.storage, acme.saver)
    globex.run(pages=pages, first=900, **({} if pages else {"tenant": "globex"}))
    acme.run(pages=0, tenant="acme")

    found = acme.recovery.transcript("t")

    assert "Page P-0" in str(found) and "Done." not in str(found) and "P-90" not in str(found)
    [withheld, *_] = Recovery(acme.store, acme.saver).transcript("t")
    assert "withheld from this scope" in withheld.reason
    assert globex.recovery.transcript("t") == []


def test_a_scope_lists_a_threads_checkpoints_again_only_after_a_change(store):
    acme = Service(store.scoped(tenant="acme"))
    acme.run(durability="sync", tenant="acme")
    whole = acme.recovery.transcript("t")

    with mock.patch.object(acme.saver, "list", wraps=acme.saver.list) as listing:
        assert acme.recovery.transcript("t") == whole
        assert not listing.called
        acme.run(pages=0, tenant="acme")
        longer = acme.recovery.transcript("t")
        assert [one.message for one in longer[:-2]] == [one.message for one in whole]
        assert listing.called


def test_the_copies_that_an_ids_last_owner_left_are_not_the_next_ones(service, store):
    service.run(tenant="globex", first=900)
    Recovery(store, service.saver).forget("t")
    service.run(tenant="acme")

    scoped = Recovery(store.scoped(tenant="acme"), service.saver, storage=service.storage)

    assert [one.call_id for one in scoped.actions("t")] == [f"c{n}" for n in range(PAGES)]


def test_a_clients_metadata_cannot_get_another_users_thread_erased(store):
    service = Service(store, labels={"user": 52})
    service.run(user=17)

    assert service.recovery.forget_labelled({"user": 17}).thread_ids == ()


@pytest.mark.parametrize("kind", [InMemoryStore, SqliteStore, PostgresStore])
def test_copies_that_have_neither_records_nor_checkpoints_are_still_found(
    store, tmp_path, request, kind
):
    with ExitStack() as stack:
        storage = open_backend(kind, request, None, stack)
        service = Service(ProvenanceStore(tmp_path), storage, labels=("user", "ténant.id"))
        for user, name in enumerate("tuv"):
            service.run(name, user=user, **{"ténant.id": "a"})
        recovery = Recovery(store, storage=storage)

        assert {one.thread_id for one in recovery.verify().problems} == set("tuv")
        assert recovery.forget_labelled({"user": 0, "ténant.id": "a"}).thread_ids == ("t",)
        assert recovery.backfill("u").records
        assert recovery.prune(timedelta(days=1)).unrecorded_threads == 0
        pruning = recovery.prune(timedelta(0))
        assert (pruning.threads, pruning.unrecorded_threads, service.items()) == (1, 1, [])


def test_a_thread_that_begins_anew_after_its_checkpoints_expired_keeps_its_past(service):
    lives = []
    for first in (0, 100):
        service.run(first=first)
        service.saver.delete_thread("t")
        lives.append(service.recovery.transcript("t"))
    service.run(pages=0)

    assert lives[1][: len(lives[0])] == lives[0] and len(lives[1]) == 2 * len(lives[0])
    assert service.recovery.transcript("t")[:-2] == lives[1]
    assert service.recovery.search("t", "JOB-50030")[0].text == lookup("P-0")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_shallow_saver_is_recovered_whole_and_erased(store, postgres_url, is_async):
    async with AsyncExitStack() as stack:
        if is_async:
            opened = AsyncShallowPostgresSaver.from_conn_string(postgres_url)
            await (saver := await stack.enter_async_context(opened)).setup()
        else:
            (
                saver := stack.enter_context(ShallowPostgresSaver.from_conn_string(postgres_url))
            ).setup()
        service = Service(store, saver=saver, labels=("user",))
        agent, given, config = service.prepare("t", user=1)
        await agent.ainvoke(given, config) if is_async else agent.invoke(given, config)

        transcript = await service.recovery.atranscript("t")
        [erasure] = (await service.recovery.aforget_labelled({"user": 1})).erasures

        assert (len(transcript), statuses(transcript)) == (2 * PAGES + 2, {"recovered"})
        assert erasure.checkpoints_deleted and await service.recovery.atranscript("t") == []


def test_a_primitive_cannot_claim_the_checkpoints_of_a_thread_with_no_record(service, store):
    service.run("theirs", tenant="globex", pages=1)
    acme = store.scoped(tenant="acme")
    summarize_messages(["Mine."], scripted(), provenance_store=acme, thread_id="theirs")
    scoped = Recovery(acme, service.saver, storage=service.storage)

    assert statuses(scoped.transcript("theirs")) == {"unavailable"}
    assert not scoped.forget("theirs").checkpoints_deleted
    assert len(service.recovery.transcript("theirs")) == 4


def test_a_thread_that_spans_a_rotation_is_recovered_and_audited_whole(store):
    rotate_once = iter([store.rotate_key])

    def write(_):
        if len(service.events) == 1:
            next(rotate_once, lambda: None)()
        return "Pages were read for ORD-1001, with voucher VCH-7788."

    service = Service(store, writer=scripted(write))
    service.run(durability="sync")
    history = store.history("t")

    assert len({one.key_id for one in history}) == 2 and len(history) == len(service.events)
    assert statuses(service.recovery.transcript("t")) == {"recovered"}
    assert len(store.trace("ORD-1001")[0].fates) == len(history)
    assert store.trace("VCH-7788")[0].invented_by == history[0].summary_id
    assert not service.recovery.actions("t").gaps
    assert service.recovery.verify(strict=True).ok and service.recovery.backfill().records == 0
    service.recovery.forget("t")
    service.run()
    assert service.recovery.verify(strict=True).ok


def test_no_content_reaches_the_store_whatever_is_switched_on(database_url, spans, caplog):
    writer = scripted("MARKER-1234 was invented, as marker says.")
    with ProvenanceStore(database_url, key="first") as store:
        service = Service(store, writer=writer, labels=LABELS, summary_prompt="marker {messages}")
        agent, _, config = service.prepare("t", tenant="acme", user=1, other="marker")
        agent.invoke({"messages": ["Never say marker. See MARKER-5678."]}, config)
    with ProvenanceStore(database_url, key="second", old_keys=["first"]) as store:
        store.rotate_key()
        assert store.trace("MARKER-5678")
        shown = [all_rows(database_url), exported(store), store.stats(by="prompt"), service.events]

    shown += [caplog.text, *(span.to_json() for span in spans.get_finished_spans())]
    assert "marker" not in str(shown).lower()
