import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contextsage import DEFAULT_IDENTIFIER_PATTERNS
from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.claims.rules import apply_rules
from contextsage.analysis.facts.queries import query_keys
from contextsage.analysis.text.secrets import find_secrets
from contextsage.analysis.types import Passage
from contextsage.formats.fingerprints import normalize
from contextsage.records import Disposition, FactKind, Role

PIECES = [
    *("ORD-1", "ORD-12", "ord-12", "#W583", "a.b_c", "/srv/x.py", "10.0.0.1", "$1,819.92", "-5"),
    *("2026-03-14", "May 5", "id=", "key: ", '"name": "', "ERROR", "never", "订单", "é", "😀"),
    *("JOB-5000", "7f3a9c21", "\\n", "\n", "\r\n", " ", " ", ", ", ". ", '"', "{", "}", "-", ":"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=40).map("".join)
histories = st.lists(
    st.tuples(st.sampled_from([Role.USER, Role.ASSISTANT, Role.TOOL]), texts), max_size=4
)


def analyzed(history):
    """Each tool result answers a call of the first passage, which has no text."""
    calls = [(str(at), "lookup", {}) for at, (role, _) in enumerate(history) if role is Role.TOOL]
    passages = [Passage(Role.ASSISTANT, "", 0, ("lookup",), calls=calls)]
    for at, (role, text) in enumerate(history):
        whole = (0, len(text))
        sent = [whole] if role is Role.USER else []
        results = [(str(at), whole, False)] if role is Role.TOOL else []
        passages.append(Passage(role, text, len(text), sent=sent, results=results))
    return Analyzer().analyze(passages)


@given(histories)
def test_every_span_spells_its_value(history):
    for finding in analyzed(history).facts:
        indexes = [index for index, _, _ in finding.mentions]
        assert indexes == sorted(set(indexes))
        for index, start, end in finding.mentions if finding.kind is FactKind.VALUE else ():
            assert normalize(history[index - 1][1][start:end]) == finding.key


@given(st.lists(texts, min_size=1, max_size=5))
def test_spans_in_bulk_output_spell_their_values(lines):
    text = "\n".join(f"10:00:{n:02d} INFO {lines[n % len(lines)]} at=id_{n}00" for n in range(40))
    findings = analyzed([(Role.TOOL, text)]).facts

    assert "id_3900" in {finding.key for finding in findings}
    for finding in findings:
        for _, start, end in finding.mentions if finding.kind is FactKind.VALUE else ():
            assert normalize(text[start:end]) == finding.key


@given(histories, st.integers(0, 200))
def test_the_appendix_fits_its_budget_and_invents_nothing(history, budget):
    analysis = analyzed(history)
    appendix = analysis.state.preserve("", budget, lambda text: len(text) // 3).appendix

    assert len(appendix) // 3 <= budget
    assert [
        one for one in apply_rules(appendix, analysis.gather_evidence()) if one.is_invention
    ] == []


@given(histories)
def test_with_room_every_must_keep_fact_is_restated(history):
    analysis = analyzed(history)
    fates = analysis.state.preserve("", 10**6, len).dispositions

    for finding in analysis.facts:
        fate = fates.of(finding.key)
        assert fate is Disposition.RESTATED or not finding.must_keep


@given(st.sampled_from(["password: hunter22", "Bearer abc123def456", "://u:p4ss@h"]), texts, texts)
def test_a_secret_is_found_alike_in_a_short_text_and_in_a_long_one(secret, before, after):
    text, filler = f"{before} {secret} {after}", "filler line\n" * 200
    shifted = [(start + len(filler), end + len(filler)) for start, end, _ in find_secrets(text)]

    assert shifted
    assert [one[:2] for one in find_secrets(filler + text)] == shifted


REPEATED = [
    *("a", "A", "1", "a1", "a-", "1.", "1,", "1 ", "a.", "a/", "../", "a@", "a:", "a=", "a: ", "_"),
    *(
        "-",
        "(1",
        "+1 ",
        "$1",
        "C:\\",
        "\\",
        "x://",
        "://a:",
        '"',
        '"a":',
        "'",
        "{",
        "[",
        "a b ",
        " ",
    ),
    *("password ", "token for ", "sk-", "-----BEGIN PRIVATE KEY-----", "May 1", "é", "订", "a\n"),
]


@pytest.mark.parametrize("piece", REPEATED, ids=json.dumps)
def test_pathological_text_gets_through_every_pattern(piece):
    """At this size a pattern that is not linear takes minutes."""
    text = piece * (60_000 // len(piece)) + " JOB-4410"
    analysis = analyzed([(Role.USER, text), (Role.TOOL, f"{text}\nJOB-4411")])
    analysis.state.preserve(text, 100, len)

    assert "job-4411" in {finding.key for finding in analysis.facts}
    assert "JOB-4412" in [
        one.text for one in apply_rules(f"JOB-4412 {text}", analysis.gather_evidence())
    ]
    inventions = Inventions(["JOB-4410", "$77.31", "June 9"])
    assert inventions.find_passed({"note": text}) == ["JOB-4410"]
    inventions.read(Passage(Role.TOOL, text, len(text), results=[("c", (0, len(text)), False)]))
    assert list(inventions) == ["$77.31", "June 9"]
    assert "job-4410" in query_keys(text)
    assert any("JOB-4410" in pattern.findall(text) for pattern in DEFAULT_IDENTIFIER_PATTERNS)


@settings(max_examples=25)
@given(
    st.lists(texts, min_size=1, max_size=4),
    st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 2}]),
)
def test_a_long_array_gives_every_identifier_at_its_first_place_in_any_layout(notes, layout):
    rows = [
        {"parcel": f"PK{40000 + n % 1500}", "weight": n % 90 + 0.5, "note": notes[n % len(notes)]}
        for n in range(2_500)
    ]
    text = json.dumps(rows, ensure_ascii=False, **layout)
    findings = analyzed([(Role.TOOL, text)]).facts

    places = {one.text: one.mentions[0][1] for one in findings if one.label == "parcel"}
    assert len(places) == 1_500
    assert all(places[name] == text.index(name) for name in ("PK40000", "PK40777", "PK41499"))
    for finding in findings:
        for _, start, end in finding.mentions if finding.kind is FactKind.VALUE else ():
            assert normalize(text[start:end]) == finding.key
