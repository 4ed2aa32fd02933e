import os

import pytest
from hypothesis import HealthCheck, settings
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support import CALL_IDS

CALL_IDS.seed(0)  # for the messages that test modules make on import
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

pytest_plugins = ["tests.databases"]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's settings or writes into the checkout."""
    for name in list(os.environ):
        if name.startswith(("CONTEXTSAGE_", "LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_AES_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def seeded_call_ids(request):
    CALL_IDS.seed(request.node.nodeid)


@pytest.fixture
def store(tmp_path):
    from contextsage import ProvenanceStore

    with ProvenanceStore(tmp_path / "provenance.db") as store:
        yield store


@pytest.fixture
def no_pause_between_retries(monkeypatch):
    monkeypatch.setattr("contextsage.pipeline.model.FIRST_PAUSE_SECONDS", 0)


@pytest.fixture(scope="session")
def span_exporter():
    """OpenTelemetry lets a process set its provider only once."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return exporter


@pytest.fixture
def spans(span_exporter):
    span_exporter.clear()
    return span_exporter


@pytest.fixture
def compacted(store):
    from tests.compacted import Compacted

    def start(*messages, summary="Notes.", **options):
        return Compacted(store, summary, **options).send(*messages)

    return start
