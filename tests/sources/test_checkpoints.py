"""Tests what is particular to checkpointers."""

import subprocess
import sys
import threading

from langgraph.checkpoint.memory import InMemorySaver

from contextsage import Recovery
from tests.recovery.rig import Driver, Rig, messages_of


def test_reading_plain_checkpoints_does_not_import_the_module_that_names_the_beta_channel():
    script = """
import sys
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from contextsage import ProvenanceStore, Recovery

saver = InMemorySaver()
graph = StateGraph(MessagesState).add_node("idle", lambda _: None).add_edge(START, "idle")
graph.compile(saver).invoke({"messages": ["Hello."]}, {"configurable": {"thread_id": "t"}})
recovery = Recovery(ProvenanceStore("provenance.db"), saver)
assert len(recovery.transcript("t")) == 1 and recovery.verify().ok

def count_importers():
    ours = [module for name, module in sys.modules.items() if name.startswith("contextsage")]
    return sum(hasattr(module, "DeltaChannel") for module in ours)

before = count_importers()
import contextsage.sources.deltas
print(before, count_importers())
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["0", "1"]


async def test_a_read_from_memory_that_a_running_agent_disturbs_is_repeated_on_the_loop(store):
    saver, loop_thread = InMemorySaver(), threading.current_thread()
    said = Rig(Driver(), store, saver).talk(2)
    get_tuple, disturbed = saver.get_tuple, []

    def get_tuple_during_a_write(config):
        if threading.current_thread() is not loop_thread:
            disturbed.append(config)
            raise RuntimeError("dictionary changed size during iteration")
        return get_tuple(config)

    saver.get_tuple = get_tuple_during_a_write

    assert messages_of(await Recovery(store, saver).atranscript("t")) == said
    assert disturbed
