"""A function as the checker: its judgements, its failures, and the options."""

import asyncio
import sys
import threading

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from contextsage import ConfigurationError
from contextsage._util.steps import arun, run
from contextsage.pipeline.checkers import Checker, Judgement, ProseChecker
from contextsage.pipeline.checkers.watchdog import MAX_HUNG_THREADS
from tests.pipeline.conftest import check_steps
from tests.support import scripted, thread

SAID = ["Where is the parcel?", AIMessage("The parcel is **lost**. Shall I refund it?"), "No."]
SUMMARY = "The parcel has arrived. The parcel is lost. The user agreed to a refund."


def by_keyword(claim):
    if claim.is_consent:
        return Judgement(ruling="contradicted", quotation="No.")
    return "supported" if "lost" in claim.text else "contradicted"


async def by_keyword_async(claim):
    await asyncio.sleep(0)
    return by_keyword(claim)


@pytest.fixture
def gate():
    """Hung functions wait for this event. Their threads have ended when the test has."""
    event = threading.Event()
    yield event
    event.set()
    for one in threading.enumerate():
        if one.name == "contextsage-checker":
            one.join()


def graph_that_checks(option):
    async def acheck(_):
        return {"messages": (await arun(check_steps(option, SUMMARY, SAID))).status.value}

    def check(_):
        return {"messages": run(check_steps(option, SUMMARY, SAID)).status.value}

    graph = StateGraph(MessagesState).add_node("check", RunnableLambda(check, acheck))
    return graph.add_edge(START, "check").compile(InMemorySaver())


def stream(mode, graph, given, stream_mode):
    async def collect():
        return [part async for part in graph.astream(given, thread(), stream_mode=stream_mode)]

    if mode == "async":
        return asyncio.run(collect())
    return list(graph.stream(given, thread(), stream_mode=stream_mode))


@pytest.mark.parametrize("function", [by_keyword, by_keyword_async, lambda c: by_keyword_async(c)])
def test_judgements_become_flags_and_confirmations(check, function):
    report = check(function, SUMMARY, *SAID)
    assert [(flag.kind, flag.text, flag.checker) for flag in report.flags] == [
        ("claim", "The parcel has arrived.", "function"),
        ("consent", "The user agreed to a refund.", "function"),
    ]
    assert report.flags[1].reason == (
        'This is at odds with what the user said, when asked "Shall I refund it?": "No.".'
    )
    assert [SUMMARY[slice(*span)] for span in report.supported] == ["The parcel is lost."]
    assert report.status == "complete"


@pytest.mark.parametrize(
    ("quotation", "stands"),
    [("“the parcel is  lost”", True), ("It was stolen", False), ("arcel is", False), (".", False)],
)
def test_a_quotation_must_be_in_the_evidence(check, quotation, stands):
    judgement = Judgement(ruling="contradicted", quotation=quotation)
    assert bool(check(lambda _: judgement, "The parcel arrived.", *SAID).flags) is stands


def test_a_sentence_is_confirmed_only_whole(check):
    text = "The parcel is lost; the parcel was insured."
    report = check(lambda claim: "supported" if "lost" in claim.text else None, text, *SAID)
    assert report == ([], [], "complete")


def test_a_longer_summary_needs_more_confidence(check):
    def doubt(_):
        return Judgement(ruling="contradicted", confidence=0.7)

    assert len(check(doubt, SUMMARY, *SAID).flags) == 3
    assert check(doubt, f"{SUMMARY} " * 4, *SAID).flags == []
    assert len(check(Checker(doubt, threshold=0.6), f"{SUMMARY} " * 4, *SAID).flags) == 12


@pytest.mark.parametrize(("good", "status"), [(0, "not_run"), (1, "partial")])
def test_a_failure_is_one_warning_without_content(check, caplog, good, status):
    answers = ["contradicted"] * good

    def fail(claim):
        if not answers:
            raise RuntimeError(claim.text)
        return answers.pop()

    report = check(fail, SUMMARY, *SAID)
    assert (report.status, len(report.flags)) == (status, good)
    [warning] = caplog.messages
    assert warning.endswith("it raised RuntimeError")
    assert "parcel" not in caplog.text and "refund" not in caplog.text


@pytest.mark.parametrize("answer", [True, "The parcel is lost."])
def test_a_wrong_answer_is_named_without_content(check, caplog, answer):
    assert check(lambda _: answer, SUMMARY, *SAID).status == "not_run"
    assert "must return a Judgement" in caplog.text
    assert "parcel" not in caplog.text


def test_sentences_past_the_limit_are_not_checked(check, caplog):
    report = check(Checker(by_keyword, max_sentences=2), SUMMARY, *SAID)
    assert (report.status, len(report.flags)) == ("partial", 1)
    assert "more than 2 sentences" in caplog.text


def test_hung_functions_neither_hang_the_caller_nor_pile_up(check, caplog, gate):
    calls = []
    hung = Checker(lambda claim: calls.append(claim) or gate.wait(), timeout=0.1)
    statuses = {check(hung, SUMMARY, *SAID).status for _ in range(MAX_HUNG_THREADS + 3)}
    assert statuses == {"not_run"}
    assert len(calls) <= MAX_HUNG_THREADS
    assert caplog.messages[0].endswith("it timed out")


def test_a_hung_async_function_is_given_up(check, caplog, gate):
    async def hang(_):
        await asyncio.Event().wait()

    assert check(Checker(hang, timeout=0.2), SUMMARY, *SAID).status == "not_run"
    assert caplog.messages[0].endswith("it timed out")


async def test_cancellation_reaches_the_function_and_the_caller(caplog):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait(_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    task = asyncio.create_task(arun(check_steps(wait, SUMMARY, SAID)))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await stopped.wait()
    assert caplog.messages == []


def test_an_interrupt_passes_through(mode):
    graph = graph_that_checks(lambda claim: interrupt(claim.text) if claim.is_consent else None)
    [paused] = stream(mode, graph, {"messages": []}, "updates")
    assert paused["__interrupt__"][0].value == "The user agreed to a refund."
    stream(mode, graph, Command(resume="supported"), "updates")
    assert graph.get_state(thread()).values["messages"][-1].text == "complete"


@pytest.mark.parametrize("as_judge", [True, False])
def test_a_models_tokens_stay_out_of_the_stream(mode, as_judge):
    model = scripted('[{"id": 1, "ruling": "undecided"}, {"id": 2, "ruling": "undecided"}]')
    graph = graph_that_checks(model if as_judge else lambda c: model.invoke(c.text) and None)
    assert stream(mode, graph, {"messages": []}, "messages") == []
    assert model.prompts
    assert graph.get_state(thread()).values["messages"][-1].text == "complete"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: 3, "not int"),
        (lambda: "local:", "the name or the folder"),
        (lambda: "locale", "checker 'locale' cannot be loaded"),
        (lambda: lambda claim, evidence: None, "one argument"),
        (lambda: Checker(by_keyword, timeout=0), "timeout"),
        (lambda: Checker(by_keyword, timeout=float("nan")), "timeout"),
        (lambda: Checker(by_keyword, threshold=2), "threshold"),
        (lambda: Checker(by_keyword, max_sentences=0), "max_sentences"),
    ],
)
def test_a_bad_option_is_named(make, cause):
    with pytest.raises(ConfigurationError, match=cause):
        ProseChecker.from_option(make())


def test_a_local_checker_names_the_extra_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ConfigurationError, match=r"needs torch.*`models` extra"):
        ProseChecker.from_option("local")
