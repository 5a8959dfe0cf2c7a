"""Timing a peer at the error that odegraft reached. Judging the error is never timed."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from common import best_seconds

CAP = 20  # Seconds.
SLACK = 1.1  # Errors within this factor count as equal.

Error = Callable[[Any], float]


class AtLeast(float):
    """The seconds after which a peer was still short of the target."""


def fastest(ways: Iterable[Callable[[], Any]], error: Error, ours: Any) -> float:
    """The seconds of the best of a peer's settings whose answer is as good as ours."""
    good = [work for work in ways if error(work()) <= SLACK * error(ours)]
    assert good, "No setting of the peer is accurate enough."
    return min(best_seconds(work, runs=3) for work in good)


def seconds_to(target: float, error: Error, answers: Iterable[Any]) -> float:
    """For a peer that improves step by step."""
    spent, start = 0.0, time.perf_counter()
    for answer in answers:
        spent += time.perf_counter() - start
        if error(answer) <= target:
            return spent
        if spent > CAP:
            break
        start = time.perf_counter()
    return AtLeast(spent)
