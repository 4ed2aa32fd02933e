from pathlib import Path

import pytest

from contextsage import Recovery
from contextsage.formats.messages import content_text
from tests.logs.writers import Claude, Codex, Pi

WRITERS = {
    "claude-code": Claude,
    "codex": Codex,
    "pi-1": lambda number=1: Pi(number, version=1),
    "pi-2": lambda number=1: Pi(number, version=2),
    "pi-3": Pi,
}


@pytest.fixture(params=WRITERS)
def writer(request):
    return WRITERS[request.param]


@pytest.fixture
def recovery(store):
    Path("logs").mkdir()
    return Recovery(store, logs="logs")


@pytest.fixture
def imported(recovery):
    def save_and_import(*logs, **options):
        for log in logs:
            log.save()
        return recovery.import_logs(**options)

    return save_and_import


def said(found):
    """Gives the role and the text of each message, all of which must have been recovered."""
    assert [one.reason for one in found if one.message is None] == []
    return [(one.source.role.value, content_text(one.message)) for one in found]


def texts(found):
    return [text for _, text in said(found) if text]
