import pytest


@pytest.fixture
def found(compacted):
    """Gives the kind and the text of each finding that a real agent records about a summary."""

    def find(summary, *messages):
        thread = compacted(*messages, summary=summary)
        findings = thread.store.findings(thread.thread_id)
        return [(one.kind.value, thread.text[slice(*one.span)]) for one in findings]

    return find
