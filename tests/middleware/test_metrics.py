"""Metrics and spans tell how compaction goes, and hold no content."""

import re
from collections import Counter

import pytest
from opentelemetry.trace import StatusCode

from contextsage import ModelError, ProvenanceStore, StoreError
from contextsage.compaction import summarize_messages
from tests.middleware.test_labels import EARLY, Named, using
from tests.support import order_turns, scripted
from tests.test_docs import ROOT


def test_a_compaction_is_counted_and_measured(rig, measured, spans):
    reply = using(300, "Order ORD-9999 shipped.", model_name="writer-2026")
    agent = rig(writer=Named(model_name="writer", replies=[reply]), labels={"u": "MARKER"}, **EARLY)
    for name in ("MARKER-1", "MARKER-2"):
        agent.send([*order_turns(30), "Thanks."], name)

    found, saved = measured(), sum(one.input_tokens - one.output_tokens for one in agent.events)
    names = ["compactions", "findings", "tokens.saved", "compaction.duration"]
    assert set(found) == set(names)
    [compactions], [findings], [tokens], [duration] = map(found.get, names)
    assert (compactions.value, compactions.attributes["contextsage.kind"]) == (2, "summary")
    assert (findings.value, findings.attributes) == (2, {"contextsage.finding_kind": "identifier"})
    assert (tokens.count, tokens.sum, duration.count) == (2, saved, 2) and saved > 0
    assert not re.search("MARKER|ORD-|writer", str(found))
    span = spans.get_finished_spans()[0]
    assert span.status.status_code is StatusCode.UNSET
    assert {k.removeprefix("gen_ai."): v for k, v in span.attributes.items() if "gen_ai" in k} == {
        "conversation.id": "MARKER-1",
        "provider.name": "named",
        "request.model": "writer",
        "response.model": "writer-2026",
        "usage.input_tokens": 300,
        "usage.output_tokens": 7,
    }


def test_a_failed_recording_is_counted_and_fails_the_span(rig, measured, spans, tmp_path):
    down = ProvenanceStore(tmp_path)
    rig(store=down, **EARLY).send([*order_turns(1), "Thanks."])
    with pytest.raises(StoreError):
        rig(store=down, on_store_error="raise", **EARLY).send([*order_turns(1), "Thanks."])

    [failed] = measured()["recordings.failed"]
    assert (failed.value, failed.attributes["contextsage.target"]) == (2, "store")
    statuses = Counter(
        (span.status.status_code, span.attributes["error.type"])
        for span in spans.get_finished_spans()
    )
    assert statuses == {(StatusCode.ERROR, "StoreError"): 2}


def test_a_models_failure_is_counted_whether_or_not_it_is_raised(rig, measured):
    rig(writer=scripted(RuntimeError()), **EARLY).send([*order_turns(1), "Thanks."])
    with pytest.raises(ModelError):
        summarize_messages(order_turns(1), scripted(RuntimeError()))

    found = measured()
    assert [one.value for one in found["model.failures"]] == [2] and "compactions" not in found


def test_the_manual_lists_every_metric_and_its_alerts_use_no_other():
    source = (ROOT / "contextsage" / "metrics.py").read_text(encoding="utf-8")
    page = (ROOT / "docs" / "monitoring.md").read_text(encoding="utf-8")
    names = set(re.findall(r'create_\w+\(\s*"([\w.]+)"', source))

    assert set(re.findall(r"^\| `(contextsage\.[\w.]+)` \| (?:Counter|Hist)", page, re.M)) == names
    alerted = set(re.findall(r"\((contextsage_\w+)_total", page))
    assert alerted and alerted <= {name.replace(".", "_") for name in names}
