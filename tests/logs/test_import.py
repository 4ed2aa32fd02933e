"""What holds for the logs of every agent."""

import asyncio
import gzip
import json
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage import ConfigurationError, NotFoundError, ProvenanceStore, Recovery
from contextsage.formats.messages import canonical_bytes
from contextsage.sources.logs.catalog import Catalog
from tests.cli.conftest import files_in
from tests.logs.conftest import WRITERS, said, texts
from tests.logs.writers import RULE, Claude, Codex, Pi, work

WHOLE = [
    f"Fix the postage of the last order. {RULE}",
    "ORD-7731 weighs 1250 g and goes to Tromsø.",
    "The postage is right now.",
    "Close the ticket.",
    "Closed.",
    "It is closed.",
]


def read(path):
    """Gives all that the digests and the records of a log depend on."""
    return [
        (
            snapshot.pointer,
            snapshot.replaced,
            snapshot.making,
            [(one.id, canonical_bytes(one)) for one in snapshot.held],
        )
        for session in Catalog(path).scan().sessions.values()
        for snapshot, _ in session.read()
    ]


def test_a_compaction_is_recorded_with_what_it_lost(writer, imported, store):
    log = work(writer())

    [found] = imported(log).compactions

    assert (found.dropped_instructions, found.dropped_files) == ((RULE,), ("src/basket.py",))
    assert [(one.kind, one.text) for one in found.findings] == [("identifier", "TKT-90412")]
    [record] = store.history(log.id)
    assert (record.producer, record.model, record.location) == (log.producer, log.model, "log")
    assert log.time - timedelta(seconds=12) < record.created_at < log.time


def test_recovery_reads_the_log(writer, imported, recovery):
    log = work(writer())
    [found] = imported(log).compactions

    assert [one for one in texts(recovery.transcript(log.id)) if one in WHOLE] == WHOLE
    assert texts(recovery.messages(found.summary_id))[-1] == "The postage is right now."
    assert "1250 g" in recovery.fact("ORD-7731", log.id)[0].text
    assert "1250 g" in recovery.search(log.id, "tromsø")[0].text
    assert [one.unsourced for one in recovery.explain(found.summary_id).sentences] == [
        ("TKT-90412",)
    ]
    [use] = recovery.uses(log.id)
    assert (use.value, use.tool, use.abandoned) == ("TKT-90412", "close_ticket", False)
    assert [one.outcome for one in recovery.actions(log.id)] == ["ok"] * 4
    context = said(recovery.context_at(log.id, use.message_id))
    assert [role for role, _ in context] == ["summary", "user"]
    verification = recovery.verify(strict=True)
    assert (verification.ok, verification.notes, verification.checked_messages) == (True, (), 9)


def test_context_needs_a_reply_of_the_log(imported, recovery):
    imported(log := work(Pi()))
    with pytest.raises(ConfigurationError, match="is a user message"):
        recovery.context_at(log.id, "m1")
    with pytest.raises(NotFoundError, match="no reply 'm99'"):
        recovery.context_at(log.id, "m99")


def test_an_edited_log_is_caught(writer, imported, recovery):
    log = work(writer())
    [found] = imported(log).compactions
    log.save().write_text(log.text().replace("1250 g", "9250 g"))

    statuses = [one.status for one in recovery.messages(found.summary_id)]

    assert (statuses.count("altered"), statuses.count("recovered")) == (1, 7)
    assert [one.kind for one in recovery.verify().problems] == ["altered"]


def test_a_deleted_log_is_said_to_be_missing(imported, recovery, store):
    [found] = imported(log := work(Claude())).compactions
    log.save().unlink()

    assert {one.reason for one in recovery.transcript(log.id)} == {
        "Its log is not among those given. The agent may have deleted it."
    }
    assert "given no logs" in Recovery(store).summary(found.summary_id).reason


def test_importing_again_adds_only_what_is_new(writer, imported, recovery, store):
    log = work(writer())
    first, again = imported(log), imported(log)
    log.compact("Closed TKT-90412.")
    log.save()

    assert [one.kind for one in recovery.verify().problems] == ["unrecorded"]
    assert [one for one in texts(recovery.transcript(log.id)) if one in WHOLE] == WHOLE
    grown = imported()

    assert (first.records, again.records, grown.records) == (1, 0, 1)
    assert again.compactions == (first.compactions[0].model_copy(update={"is_new": False}),)
    earlier, later = store.history(log.id)
    assert (later.generation, later.parent_ids) == (2, (earlier.summary_id,))
    assert [one for one in texts(recovery.transcript(log.id)) if one in WHOLE] == WHOLE
    assert recovery.verify(strict=True).ok


@pytest.mark.parametrize("fork_first", [False, True])
def test_a_forks_copy_is_recorded_once(writer, imported, recovery, store, fork_first):
    log = work(writer())
    fork = log.fork(2)
    fork.user("Now the invoices.")
    fork.compact("The invoices are next.")
    if fork_first:
        imported(fork)

    result = imported(log, fork)

    assert (len(result.compactions), result.copies) == (2, 1)
    assert len(store.history(fork.id)) == (2 if fork_first else 1)
    whole = texts(recovery.transcript(fork.id))
    assert [one for one in whole if one in WHOLE] == WHOLE and whole[-1] == "Now the invoices."
    assert recovery.verify(strict=True).ok
    assert recovery.backfill().records == 0


def test_a_log_that_was_saved_many_times_counts_once(writer, imported, recovery):
    log = work(writer())
    log.save("full.jsonl", "logs/a")
    log.compact("Closed it.")
    log.user("Thanks.")
    log.save("full.jsonl", "logs/b")

    result = imported()

    assert (result.logs, result.records, result.copies) == (2, 2, 0)
    assert texts(recovery.transcript(log.id))[-2:] == ["It is closed.", "Thanks."]


def test_importing_does_not_undo_forgetting(writer, imported, recovery, store):
    log = work(writer())
    imported(log, log.fork(2))
    before = files_in(Path("logs"))

    assert recovery.forget(log.id).records == 1
    result = imported()

    assert (result.records, result.forgotten, store.threads()) == (0, 1, [])
    assert files_in(Path("logs")) == before


@pytest.mark.parametrize(
    "fork",
    [
        lambda: work(Claude()).fork(2, renames=False),
        lambda: work(Codex()).fork(2),
        lambda: work(Pi()).fork(2),
    ],
)
def test_a_fork_that_names_its_forgotten_parent_brings_nothing_back(fork, imported, recovery):
    fork = fork()
    imported(parent := work(type(fork)()))
    recovery.forget(parent.id)
    parent.save().unlink()

    result = imported(fork)

    assert (result.records, result.forgotten) == (0, 1)
    assert recovery.verify().ok


def test_what_follows_an_erasure_is_recorded_without_what_came_before(imported, recovery, store):
    imported(log := work(Claude()))
    recovery.forget(log.id)
    log.time = datetime.now(UTC) + timedelta(minutes=1)
    log.user("Ship PCL-55120.")
    log.compact("PCL-55120 is to be shipped.")

    result = imported(log)

    assert (result.records, result.forgotten) == (1, 1)
    assert store.trace("PCL-55120") and not store.trace("ORD-7731")


def test_an_instruction_is_followed_through_the_summaries(writer, imported):
    log = work(writer(), "The user said that nobody may ever push to the release branch.")
    log.compact("Pushing to the release branch is forbidden.")
    log.user("Go on.")
    log.compact("The postage is done.")

    lost = [one.dropped_instructions for one in imported(log).compactions]

    assert lost == [(), (), (RULE,)]


def test_the_store_gets_labels_and_neither_content_nor_paths(imported, store, tmp_path):
    imported(work(Claude(1)), work(Codex(2)), work(Pi(3)), labels={"team": "shop"})

    assert len(store.scoped(team="shop").threads()) == 3
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("provenance.db*"))
    assert [one for one in (b"postage", b"ORD-7731", b".jsonl", b"logs/") if one in stored] == []


def test_a_scope_reads_only_its_own_threads_logs(imported, store):
    imported(mine := work(Claude(1)), labels={"team": "shop"})
    imported(other := work(Claude(2)), labels={"team": "bank"})
    scoped = Recovery(store.scoped(team="shop"), logs="logs")

    assert scoped.transcript(mine.id) and scoped.transcript(other.id) == []
    with pytest.raises((ConfigurationError, NotFoundError)):
        scoped.context_at(other.id, other.last)


def test_the_twin_imports_and_reports_progress(recovery):
    size, steps = work(Pi()).save().stat().st_size, []

    result = asyncio.run(recovery.aimport_logs(progress=lambda *step: steps.append(step)))

    assert (result.records, steps[-1]) == (1, (size, size))


@pytest.mark.parametrize("logs", ["nowhere", "", [], 3, [b"logs"]])
def test_logs_must_be_paths_that_exist(store, logs):
    with pytest.raises(ConfigurationError, match=r"no file or folder nowhere|logs must be"):
        Recovery(store, logs=logs)


def test_importing_needs_logs(store):
    with pytest.raises(ConfigurationError, match="needs logs"):
        Recovery(store).import_logs()


SAVED = {
    "gzipped": lambda data: gzip.compress(data),
    "gzipped and cut off": lambda data: gzip.compress(data + b'{"type":"x"}\n')[:-6],
    "with a byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "with CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "with empty lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "without a last line break": lambda data: data.rstrip(),
    "with records glued together": lambda data: data.replace(b"\n", b"", 4),
    "with half a last record": lambda data: data + '{"type":"user","x":"é'.encode()[:-1],
    "with an unknown last record": lambda data: data + b'{"type":"new","payload":[1]}\n[2]\n',
    "without escapes": lambda data: data.replace(b"\\u00f8", "ø".encode()),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_log_reads_the_same_however_it_is_saved(writer, saved):
    path = work(writer()).save()
    clean = read(path)
    path.write_bytes(SAVED[saved](path.read_bytes()))

    assert read(path) == clean


@pytest.mark.parametrize("log", [Claude, Codex])
def test_a_record_after_half_of_another_is_read(log, imported):
    path = work(log()).save()
    clean, lines = read(path), path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:3], lines[3][:50], *lines[3:]]))

    assert read(path) == clean
    assert imported().damaged_lines == 1


def test_odd_characters_stay_in_their_message(writer, imported, recovery):
    log, text = writer(), "one\u2028two\x85three \ud83d four\0"
    log.user(text)
    log.compact("Counted.")
    log.save().write_text(log.text().replace("\\u2028", "\u2028"), encoding="utf-8")

    [found] = imported().compactions

    assert texts(recovery.messages(found.summary_id)) == [text]


def test_other_files_are_named_and_the_rest_goes_on(imported):
    log = work(Claude())
    others = {
        "notes.md": b"# Notes\n",
        "chat.jsonl": b'{"role": "user", "content": "Hello"}\n',
        "picture.png": b"\x89PNG\0\0",
        "wide.jsonl": log.text().encode("utf-16"),
        "broken.jsonl.gz": b"\x1f\x8bnot deflated at all",
        "empty.jsonl": b"",
        "titles.jsonl": b'{"type":"summary","summary":"A title","leafUuid":"1"}\n',
    }
    for name, data in others.items():
        Path("logs", name).write_bytes(data)
    Path("logs/gone.jsonl").symlink_to("nowhere")

    result = imported(log)

    assert result.records == 1
    assert {one.path.name: one.reason for one in result.skipped_files} == {
        **dict.fromkeys(list(others)[:3], "not a log of Claude Code, Codex or pi"),
        "wide.jsonl": "not UTF-8; save it as UTF-8",
        "broken.jsonl.gz": "its compression is damaged",
        "gone.jsonl": "No such file or directory",
    }


def test_a_log_that_breaks_off_keeps_what_was_read(imported):
    log = work(Claude())
    log.user("".join(f"{number} " for number in range(30_000)))
    data = gzip.compress(log.text().encode())
    Path("logs/a.gz").write_bytes(data[:-8] + bytes(8))

    result = imported(work(Pi(2)))

    assert result.records == 2
    assert [one.path.name for one in result.skipped_files] == ["a.gz"]


def test_a_listings_values_are_traced_and_its_line_numbers_are_not(imported, recovery, store):
    log = Claude()
    listing = "".join(f"{number:6}→    limit = 'QTA-40917'\n" for number in range(4_000, 4_003))
    for _ in range(2):
        log.call("Read", {"file_path": "a.py"}, listing)
    log.compact("Read it twice.")
    imported(log)

    excerpts = recovery.fact("QTA-40917", log.id)

    assert [one.text[slice(*one.highlights[0])] for one in excerpts] == ["QTA-40917"] * 2
    assert store.trace("4001") == []


def test_secrets_are_masked_in_what_is_quoted(imported):
    log = Claude()
    log.call("Bash", {"command": "cat .env"}, "DB_PASSWORD=vN4q-Tz81xLw")
    log.user("Always log in with vN4q-Tz81xLw when migrating.")
    log.compact("Nothing happened.")

    [[lost], again] = [imported(log).compactions[0].dropped_instructions for _ in range(2)]

    assert again == (lost,)
    assert lost.startswith("Always log in with") and "vN4q" not in lost


STEPS = st.lists(st.sampled_from(["user", "reply", "call", "edit", "compact"]), max_size=14)


def play(log, steps):
    """Returns the texts that were said, in order."""
    log.user("Begin.")
    spoken = ["Begin."]
    for number, step in enumerate(steps):
        text = f"Text {number}."
        if step == "call":
            log.call("look", {}, text)
        else:
            getattr(log, step)(text)
        spoken += [] if step in ("edit", "compact") else [text]
    return spoken


@given(name=st.sampled_from(list(WRITERS)), steps=STEPS, share=st.floats(0, 1))
def test_a_log_that_grows_keeps_its_earlier_compactions(name, steps, share):
    play(log := WRITERS[name](), steps)
    path = log.save()
    whole, data = read(path), path.read_bytes()
    path.write_bytes(data[: round(len(data) * share)])

    compactions = read(path)[:-1]

    assert compactions == whole[: len(compactions)]


@settings(max_examples=20)
@given(name=st.sampled_from(list(WRITERS)), steps=STEPS)
def test_the_transcript_is_all_that_was_said(name, steps):
    log, folder = WRITERS[name](), tempfile.mkdtemp(dir=".")
    spoken = play(log, steps)
    with ProvenanceStore(Path(folder, "store.db")) as store:
        recovery = Recovery(store, logs=log.save(folder=folder))

        assert recovery.import_logs().records == steps.count("compact")
        found = texts(recovery.transcript(log.id))
        assert [one for one in found if one.startswith(("Text", "Begin"))] == spoken
    shutil.rmtree(folder)


def list_places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*path, key)
        yield from list_places(item, (*path, key)) if isinstance(item, dict | list) else ()


@pytest.mark.parametrize("odd", [None, 7, "", [], {}, [None, {"type": []}], {"type": {}}])
def test_no_field_of_a_wrong_type_stops_the_reading(writer, odd):
    log = work(writer())
    path, clean = log.save(), log.text()
    for *parents, key in list_places(log.records):
        holder = log.records = [json.loads(line) for line in clean.splitlines()]
        for parent in parents:
            holder = holder[parent]
        holder[key] = odd
        path.write_text(log.text())

        assert len(read(path)) <= 2
