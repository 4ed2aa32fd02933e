"""Runs real agents, sync or async, and damages their checkpoints."""

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import HumanMessage

from contextsage import IntelligentSummarizationMiddleware, Recovery
from tests.support import order_turn, scripted, thread

SMALL = {"trigger": ("messages", 7), "keep": ("messages", 2)}


class Driver:
    """Calls methods, or with a runner their async twins."""

    def __init__(self, runner=None):
        self.runner = runner

    def __call__(self, target):
        return _Twinned(target, self.runner) if self.runner else target


class _Twinned:
    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        twin = getattr(self._target, f"a{name}")
        return lambda *args, **kwargs: self._runner.run(twin(*args, **kwargs))


class Rig:
    """An agent with our middleware, or with the `stock` one, and its recovery."""

    def __init__(
        self,
        driver,
        store,
        saver,
        *,
        stock=False,
        model=None,
        writer=None,
        build=create_agent,
        tools=(),
        after=(),
        **options,
    ):
        self.driver, self.store, self.saver = driver, store, saver
        self.writer = writer or scripted("Orders were looked up.")
        options = {**SMALL, **options}
        if stock:
            middleware = SummarizationMiddleware(self.writer, **options)
        else:
            middleware = IntelligentSummarizationMiddleware(
                self.writer, provenance_store=store, **options
            )
        self.graph = build(
            model or scripted("It has shipped."),
            tools=list(tools),
            middleware=[middleware, *after],
            checkpointer=saver,
        )
        self.agent = driver(self.graph)
        self.recovery = driver(Recovery(store, saver))

    def send(self, messages, config=None, **options):
        """The history after a run on `messages`."""
        return self.agent.invoke({"messages": messages}, config or thread(), **options)["messages"]

    def talk(self, turns, start=0, config=None, **options):
        """Has a run for each turn about an order, and returns all that was said."""
        said = []
        for number in range(start, start + turns):
            given = order_turn(number)[:-1]
            said += [*given, self.send(given, config, **options)[-1]]
            config = config and thread(config["configurable"]["thread_id"])
        return said

    def transcript(self, thread_id="t", **options):
        return messages_of(self.recovery.transcript(thread_id, **options))

    @property
    def records(self):
        return self.store.history("t")

    @property
    def head(self):
        return self.agent.get_state(thread()).config


def messages_of(results):
    return [one.message for one in results]


def statuses_of(results):
    return {one.status for one in results}


def kinds_of(outcome):
    return [problem.kind for problem in outcome.problems]


def drop_checkpoints(saver, keep):
    """Prunes an `InMemorySaver` to the checkpoints of thread "t" whose IDs `keep` accepts."""
    for checkpoints in saver.storage["t"].values():
        for checkpoint_id in [one for one in checkpoints if not keep(one)]:
            del checkpoints[checkpoint_id]


def tamper(saver, message_id, checkpoint_id=None):
    """Rewrites a message inside an `InMemorySaver`: in one checkpoint of "t", or in all."""
    for saved in list(saver.list(thread())):
        if checkpoint_id in (None, saved.checkpoint["id"]):
            values, versions = (saved.checkpoint[f"channel_{x}"] for x in ("values", "versions"))
            forged = [
                HumanMessage("Forged.", id=message_id) if message.id == message_id else message
                for message in values.get("messages", ())
            ]
            if forged:
                blob = saver.serde.dumps_typed(forged)
                saver.blobs["t", "", "messages", versions["messages"]] = blob


def count_reads(saver):
    """Returns a list that gains the ID of each checkpoint read from now on. The head's is None."""
    reads, get = [], saver.get_tuple

    def get_tuple(config):
        reads.append(config["configurable"].get("checkpoint_id"))
        return get(config)

    saver.get_tuple = get_tuple
    return reads
