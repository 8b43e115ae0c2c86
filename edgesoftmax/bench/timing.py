"""Timing calls against each other on a machine whose speed drifts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from timeit import Timer
from typing import NamedTuple


class Effort(NamedTuple):
    rounds: int
    seconds_per_batch: float


THOROUGH = Effort(rounds=25, seconds_per_batch=2e-3)
QUICK = Effort(rounds=5, seconds_per_batch=5e-4)


def best_times(calls: Mapping[str, Callable[[], object]], effort: Effort) -> dict[str, float]:
    """Seconds per call, in the best round. Every round runs a batch of each call, in alternating order."""
    timers = {name: Timer(call) for name, call in calls.items()}
    batches = {name: _batch_size(timer, effort.seconds_per_batch) for name, timer in timers.items()}
    best = dict.fromkeys(calls, math.inf)
    for number in range(effort.rounds):
        for name, timer in list(timers.items())[:: -1 if number % 2 else 1]:
            best[name] = min(best[name], timer.timeit(batches[name]) / batches[name])
    return best


def _batch_size(timer: Timer, seconds: float) -> int:
    """Enough calls to fill `seconds`, and at least two, so that one finds the caches as it left them."""
    size = 2
    while (taken := timer.timeit(size)) < seconds / 4:
        size *= 4
    return max(2, round(size * seconds / taken))
