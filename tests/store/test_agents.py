"""IDs as they arrive from a real agent."""

import uuid

import pytest
from langchain_core.messages import HumanMessage

from tests.middleware.conftest import Rig
from tests.support import order_turns


@pytest.mark.parametrize(
    "thread_id", [uuid.UUID(int=5), "会话 'x' 100%" * 500], ids=["UUID", "text"]
)
def test_awkward_ids_are_recorded_traced_and_recovered(empty, thread_id):
    agent = Rig("sync", empty, trigger=("messages", 6), keep=("messages", 1))
    said = [*order_turns(2), HumanMessage("Thanks.")]
    for number, message in enumerate(said):
        message.id = f'{number} "{thread_id}" %s'
    summary = agent.send(said, thread_id)[0]

    [trace] = empty.trace("TRK700000", thread_id)
    assert (trace.thread_id, trace.origin.message_id) == (str(thread_id), said[2].id)
    assert [one.message for one in agent.recovery.messages(summary.id)] == said[:-1]
    assert empty.verify(thread_id).records == 1
