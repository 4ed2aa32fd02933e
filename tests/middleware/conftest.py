import asyncio

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from opentelemetry import metrics
from opentelemetry.sdk.metrics import Counter as CounterInstrument
from opentelemetry.sdk.metrics import Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader

from contextsage import IntelligentSummarizationMiddleware, Recovery
from tests.support import scripted, thread


class Rig:
    """A real agent with our middleware, run either sync or async."""

    run_async = staticmethod(asyncio.run)

    def __init__(self, mode, store, *, model=None, writer=None, agent=None, outer=(), **options):
        self.mode, self.store = mode, store
        self.model = model or scripted()
        self.writer = writer or scripted("Orders were looked up.")
        self.events = []
        options = {"provenance_store": store, "observability_hook": self.events.append, **options}
        middleware = IntelligentSummarizationMiddleware(self.writer, **options)
        settings = {"checkpointer": InMemorySaver(), **(agent or {})}
        self.agent = create_agent(self.model, middleware=[*outer, middleware], **settings)
        self.recovery = Recovery(store, settings["checkpointer"])

    def invoke(self, given, config):
        if self.mode == "sync":
            return self.agent.invoke(given, config)
        return self.run_async(self.agent.ainvoke(given, config))

    def send(self, messages, thread_id="t"):
        """The history after a run on `messages`."""
        return self.invoke({"messages": messages}, thread(thread_id))["messages"]

    def stream(self, messages, **options):
        if self.mode == "sync":
            return list(self.agent.stream({"messages": messages}, thread(), **options))

        async def collect():
            parts = self.agent.astream({"messages": messages}, thread(), **options)
            return [part async for part in parts]

        return asyncio.run(collect())

    @property
    def seen(self):
        """The messages of the agent's last model call."""
        return self.model.prompts[-1]

    @property
    def written_from(self):
        """All that the summary model was given."""
        return "\n".join(message.text for prompt in self.writer.prompts for message in prompt)


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def rig(mode, store, no_pause_between_retries):
    return lambda **options: Rig(mode, options.pop("store", store), **options)


@pytest.fixture(scope="session")
def metric_reader():
    """OpenTelemetry lets a process set its provider only once."""
    delta = dict.fromkeys([CounterInstrument, Histogram], AggregationTemporality.DELTA)
    reader = InMemoryMetricReader(preferred_temporality=delta)
    metrics.set_meter_provider(MeterProvider([reader]))
    return reader


@pytest.fixture
def measured(metric_reader):
    """Gives the data points since the test began, by the metric's name."""

    def collect():
        data = metric_reader.get_metrics_data()
        scopes = (one for its in data.resource_metrics for one in its.scope_metrics) if data else ()
        return {
            metric.name.removeprefix("contextsage."): list(metric.data.data_points)
            for scope in scopes
            if scope.scope.name == "contextsage"
            for metric in scope.metrics
        }

    collect()
    return collect
