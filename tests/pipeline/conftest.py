import asyncio

import pytest
from langchain_core.messages import convert_to_messages

from contextsage._util.steps import arun, run
from contextsage.analysis.passages import read_passages
from contextsage.pipeline.checkers import ProseChecker


def check_steps(option, text, messages):
    return ProseChecker.from_option(option).check(
        text, read_passages(convert_to_messages(messages))
    )


def claims_of(text, *messages):
    """The claims that a function is given, in the order of their calls."""
    claims = []
    assert run(check_steps(claims.append, text, messages)).status == "complete"
    return claims


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def check(mode, no_pause_between_retries):
    def checked(option, text, *messages):
        steps = check_steps(option, text, messages)
        return run(steps) if mode == "sync" else asyncio.run(arun(steps))

    return checked
