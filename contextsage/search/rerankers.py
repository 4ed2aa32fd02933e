"""Has a model, or the caller's function, judge how well passages answer a query."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from contextsage._util.local_models import choose_local_model, load_classifier
from contextsage._util.workers import call_sync_or_async, stop_if_cancelled
from contextsage.errors import ConfigurationError, ModelError

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_FUSION_OFFSET = 10  # the usual 60 is for long lists, and would all but average the 30 ranks
_MODEL_WEIGHT = 1.001  # it wins a tie, or it could never swap the first two

RerankFn = Callable[[str, list[str]], Iterable[float] | Awaitable[Iterable[float]]]
"""Takes the query and passages, and returns a score for each. The highest is the best."""
RerankerLike = str | RerankFn
"""This is whatever `reranker=` takes."""
Reranker = Callable[[str, Sequence[str]], list[float]]
"""Returns checked scores, or raises `ModelError`."""


def choose_reranker(option: RerankerLike | None) -> Reranker | None:
    """Makes the reranker that a caller asked for. It loads no model yet."""
    if option is None:
        return None
    if name := choose_local_model("reranker", option, DEFAULT_RERANKER):
        return partial(_ask, partial(_score_locally, name))
    if not callable(option):
        given = repr(option) if isinstance(option, str) else type(option).__name__
        raise ConfigurationError(
            f'reranker must be "local", "local:MODEL" or a function, not {given}'
        )
    try:
        inspect.signature(option).bind("", [])
    except (TypeError, ValueError):
        raise ConfigurationError(
            "a reranker function must take two arguments, the query and a list of passages"
        ) from None
    return partial(_ask, option)


def _score_locally(name: str, query: str, passages: list[str]) -> list[float]:
    """Fuses the model's order with that by words, which errs in other ways, by reciprocal rank."""
    model, scores = load_classifier(name), []
    if len(model.labels) != 1:
        raise ModelError(f"the model {name!r} is no reranker: it gives more than one score")
    for passage in passages:
        stop_if_cancelled()
        scores.append(model.classify(query, passage)[0])
    ranks = (1 + sum(other > score for other in scores) for score in scores)
    return [
        1 / (_FUSION_OFFSET + by_words) + _MODEL_WEIGHT / (_FUSION_OFFSET + by_model)
        for by_words, by_model in enumerate(ranks, 1)
    ]


def _ask(function: RerankFn, query: str, passages: Sequence[str]) -> list[float]:
    try:
        answer = function(query, list(passages))
        given = _wait(answer) if inspect.isawaitable(answer) else answer
        # The keys of a mapping from positions to scores would pass for scores.
        scores = [] if isinstance(given, Mapping | Set) else [float(one) for one in given]
    except ModelError:
        raise
    except Exception as error:  # its text may quote a passage
        raise ModelError(f"the reranker failed with {type(error).__name__}") from error
    if len(scores) != len(passages) or any(map(math.isnan, scores)):
        raise ModelError(
            f"the reranker must return a number for each of {len(passages)} passages, in a list"
        )
    return scores


def _wait(answer: Awaitable[Any]) -> Any:
    """Awaits on an async caller's loop. A sync caller's thread may be running a loop of its own."""

    async def wait() -> Any:
        return await answer

    def wait_aside() -> Any:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, wait()).result()

    return call_sync_or_async(wait_aside, wait)
