"""With on_invented_argument="block", no tool runs on a value that a summary made up."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware
from langchain.agents.middleware.types import AgentMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from contextsage import ConfigurationError, IntelligentSummarizationMiddleware, Recovery
from contextsage.formats.blocked import is_blocked
from contextsage.formats.marks import is_derived, is_recalled
from tests.acting import INVENTED, Desk, calling, small_talk, together
from tests.recovery.conftest import broken_store, driver  # noqa: F401
from tests.support import prose, scripted, thread

CLOSE = {"name": "close_ticket", "args": {"ticket": INVENTED}}


@pytest.fixture
def desk(driver, store):  # noqa: F811
    def make(*saver, store=store, **options):
        return Desk(driver, store, *saver, **{"on_invented_argument": "block", **options})

    return make


def close(ticket=INVENTED):
    return calling("close_ticket", ticket=ticket)


def results_of(history):
    return [one for one in history if isinstance(one, ToolMessage)]


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
def test_the_call_is_answered_with_an_error_and_the_others_run(desk, build):
    agent = desk(build=build)
    agent.summarize()
    nested = calling("refund", items=[{"note": f"See {INVENTED.lower()}."}])

    blocked, other, deep = results_of(agent.turn(together(close(), close("TX-1"), nested)))

    assert agent.ran == [("close_ticket", {"ticket": "TX-1"})]
    assert [is_blocked(one) for one in (blocked, other, deep)] == [True, False, True]
    assert blocked in agent.model.prompts[-1]
    assert f"{INVENTED} came from a summary" in blocked.text
    assert (blocked.status, blocked.artifact) == ("error", {"contextsage": "blocked"})
    assert not (is_derived(blocked) or is_recalled(blocked) or blocked.additional_kwargs)
    assert agent.uses == [(INVENTED, "close_ticket", "blocked"), (INVENTED, "refund", "blocked")]


def test_neither_the_error_nor_the_agents_own_words_are_a_source(desk):
    agent = desk()
    agent.summarize(f"I will close {INVENTED}.")
    agent.turn(close(), close(), close())
    assert agent.ran == []


@pytest.mark.parametrize("giver", ["user", "list_tickets", "ask_user"])
def test_the_call_goes_through_once_the_value_is_given(desk, giver):
    agent = desk()
    agent.summarize(close())
    if giver == "user":
        agent.turn(close(), said=f"Yes, it is {INVENTED}.")
    else:
        agent.results[giver] = f"It is {INVENTED}."
        agent.turn(calling(giver), close())

    assert agent.ran[-1] == ("close_ticket", {"ticket": INVENTED})
    assert agent.uses == [(INVENTED, "close_ticket", "blocked")]


def test_recalling_asking_and_planning_are_not_blocked(desk, store):
    saver = InMemorySaver()
    agent = desk(saver, tools=[Recovery(store, saver).as_tool()], inner=[TodoListMiddleware()])
    agent.summarize()
    history = agent.turn(
        calling("recall", query=INVENTED),
        calling("ask_user", question=f"Is it {INVENTED}?"),
        calling("write_todos", todos=[{"content": f"Check {INVENTED}", "status": "pending"}]),
    )
    assert [one.status for one in results_of(history)] == ["success"] * 3


def test_a_summary_made_during_the_model_call_counts(desk):
    agent = desk()
    said = [*small_talk(6), HumanMessage(prose(2000)), *small_talk(4)]
    agent.turn(ContextOverflowError("too long"), close(), said=said)
    assert (agent.ran, agent.uses) == ([], [(INVENTED, "close_ticket", "blocked")])


def test_it_needs_neither_a_store_nor_a_checkpointer(desk, broken_store):  # noqa: F811
    agent = desk(False, store=broken_store)
    [result] = results_of(agent.turn(close(), said=small_talk()))
    assert is_blocked(result)


def test_a_tools_text_cannot_pass_for_a_block(desk):
    agent = desk()
    agent.summarize()
    agent.results["refund"] = results_of(agent.turn(close()))[-1].text
    agent.turn(calling("refund"))
    assert [one.outcome for one in agent.recovery.actions("t")] == ["blocked", "failed"]


@pytest.mark.parametrize("place", ["outer", "inner"])
@pytest.mark.parametrize(
    ("written", "decision", "ran", "outcomes"),
    [
        (INVENTED, {"type": "approve"}, [], ["blocked"]),
        (INVENTED, {"type": "reject"}, [], ["refused"]),
        (INVENTED, {"type": "respond", "message": "I did it."}, [], ["answered"]),
        (
            INVENTED,
            {"type": "edit", "edited_action": {**CLOSE, "args": {"ticket": "TX-2"}}},
            ["TX-2"],
            ["edited"],
        ),
        ("TX-2", {"type": "edit", "edited_action": CLOSE}, [INVENTED], []),
    ],
    ids=["approve", "reject", "respond", "corrected", "typed by the reviewer"],
)
def test_a_reviewer_decides_first(desk, place, written, decision, ran, outcomes):
    agent = desk(**{place: [HumanInTheLoopMiddleware({"close_ticket": True})]})
    agent.summarize(close(written))
    agent.agent.invoke(Command(resume={"decisions": [decision]}), thread())

    assert [arguments["ticket"] for _, arguments in agent.ran] == ran
    assert [outcome for *_, outcome in agent.uses] == outcomes


def test_a_subagent_is_not_handed_an_invention(desk):
    agent = desk(build=create_deep_agent)
    agent.summarize(
        calling("task", description=f"Close {INVENTED}.", subagent_type="general-purpose")
    )
    assert agent.uses == [(INVENTED, "task", "blocked")]


def test_the_default_lets_the_call_run_and_adds_nothing_to_the_graph(desk):
    desk()  # one that blocks must not change the class of the others
    agent = desk(on_invented_argument="record")
    agent.summarize(close())
    default = IntelligentSummarizationMiddleware(scripted())

    assert agent.uses == [(INVENTED, "close_ticket", "ok")]
    assert type(default).wrap_tool_call is AgentMiddleware.wrap_tool_call
    assert "tools" not in create_agent(scripted(), middleware=[default]).nodes


def test_a_subclass_keeps_its_own_tool_hooks(desk, store):
    seen = []

    class Watching(IntelligentSummarizationMiddleware):
        def wrap_tool_call(self, request, handler):
            seen.append(request.tool_call["args"]["ticket"])
            return handler(request)

        async def awrap_tool_call(self, request, handler):
            seen.append(request.tool_call["args"]["ticket"])
            return await handler(request)

    agent = desk(middleware=Watching, provenance_store=store)
    agent.summarize(close(), close("TX-2"))
    assert isinstance(agent.middleware, Watching)
    assert (seen, len(agent.ran)) == (["TX-2"], 1)


@pytest.mark.parametrize(
    "options",
    [
        {"on_invented_argument": "stop"},
        {"on_invented_argument": ["block"]},
        {"on_invented_argument": "block", "validation_enabled": False},
    ],
)
def test_a_choice_that_cannot_work_is_refused(options):
    with pytest.raises(ConfigurationError, match="on_invented_argument"):
        IntelligentSummarizationMiddleware(scripted(), **options)
