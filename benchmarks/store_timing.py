"""How the store's benchmark takes and shows its times."""

import statistics
import time
from collections.abc import Callable, Sequence

SAMPLES = 200
BATCHES = 20


def show(measure: str, result: str, target: str = "", met: bool = True) -> None:
    verdict = target and f"{target}: {'met' if met else 'MISSED'}"
    print(f"| {measure} | {result} | {verdict} |", flush=True)


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def times_in_turn(calls: Sequence[Callable[[], object]], rounds: int) -> list[list[float]]:
    """The calls take turns, so that whatever else the machine does slows them all alike."""
    times = [[milliseconds(call) for call in calls] for _ in range(rounds)]
    return [list(of_call) for of_call in zip(*times, strict=True)]


def quietest(batches: Sequence[list[list[float]]]) -> list[list[float]]:
    """The whole batch that took least time."""
    return min(batches, key=lambda times: sum(map(sum, times)))


def p95(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def then(first: float, second: float) -> str:
    return f"{first:.2f}, then {second:.2f} ms, {second / first:.2f}×"
