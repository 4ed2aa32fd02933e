"""Has the caller's own function judge each claim."""

import asyncio
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

from langchain_core.runnables import RunnableLambda

from contextsage._util.steps import Steps, arun
from contextsage.errors import ConfigurationError, ModelError
from contextsage.pipeline.checkers.protocol import (
    UNDECIDED,
    Appetite,
    CheckFn,
    Claim,
    Judgement,
    Ruling,
)
from contextsage.pipeline.checkers.watchdog import detach
from contextsage.pipeline.model import invoke_quietly
from contextsage.records import CheckerKind


class FunctionBackend:
    """Calls a sync or an async function, in either kind of run."""

    kind = CheckerKind.FUNCTION
    model_name: str | None = None
    appetite = Appetite(claims=1, characters=1_800)

    def __init__(self, function: CheckFn, timeout: float) -> None:
        try:
            inspect.signature(function).bind(None)
        except (TypeError, ValueError):
            raise ConfigurationError("a checker function must take one argument, a Claim") from None
        self._function, self._timeout = function, timeout
        # As a runnable, it hands the tag that mutes streaming to the calls inside it.
        self._runnable = RunnableLambda(self._call, self._acall, name="checker")

    def judge(self, claims: Sequence[Claim]) -> Steps[list[Judgement]]:
        judgements = []
        for claim in claims:
            judgements.append((yield from invoke_quietly(self._runnable, claim)))
        return judgements

    def _call(self, claim: Claim) -> Judgement:
        answer = self._function(claim)
        if inspect.isawaitable(answer):  # the watchdog's thread has no running loop
            return _read_answer(asyncio.run(asyncio.wait_for(answer, self._timeout)))
        return _read_answer(answer)

    async def _acall(self, claim: Claim) -> Judgement:
        # Only its result tells whether a function is async, and a plain one may block.
        call = partial(self._function, claim)
        answer = call() if inspect.iscoroutinefunction(call) else await arun(detach(call))
        return _read_answer(await answer if inspect.isawaitable(answer) else answer)


def _read_answer(answer: Any) -> Judgement:
    if answer is None or isinstance(answer, Judgement):
        return answer or UNDECIDED
    if isinstance(answer, str) and answer in get_args(Ruling):
        return Judgement.model_validate({"ruling": answer})
    raise ModelError(
        f"the function must return a Judgement, None or one of {', '.join(get_args(Ruling))}, "
        f"and returned another {type(answer).__name__}"
    )
