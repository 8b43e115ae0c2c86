"""Timing a model without us and with us."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..support.progress import progress

# One of two equal models wins all of 10 rounds once in 1,024 times. With fewer, no result could be believed.
_LEAST_ROUNDS, _MOST_ROUNDS = 10, 2000
_LEAST_GAIN = 1.02  # less may come from where each model's memory happens to lie


class Times(NamedTuple):
    """Medians. That of the ratios is taken round by round, since a machine's speed drifts."""

    before: float
    after: float
    gain: float
    spread: tuple[float, float]
    """Of the rounds' ratios."""

    def __str__(self) -> str:
        return f"{self.verdict()}; {self.grounds()}"

    def verdict(self) -> str:
        low, high = self.spread
        if low > 1 and self.gain >= _LEAST_GAIN:
            return f"{self.gain:.2f} times as fast"
        if high < 1 and self.gain <= 1 / _LEAST_GAIN:
            return f"no gain, but {1 / self.gain:.2f} times as slow"
        return "no gain"

    def grounds(self) -> str:
        times = f"{self.before * 1e3:.4g} ms before, {self.after * 1e3:.4g} ms after"
        return f"{times}; the rounds spread from {self.spread[0]:.2f} to {self.spread[1]:.2f}"


def time_in_turns(before: Callable[[], object], after: Callable[[], object], seconds: float) -> Times:
    """Each goes first in half of the rounds, since a run warms or crowds the caches for the next."""

    def run_round(number: int) -> tuple[float, float]:
        if number % 2:
            return (_seconds(after), _seconds(before))[::-1]
        return _seconds(before), _seconds(after)

    count = min(max(_LEAST_ROUNDS, 2 * int(seconds / 2 / sum(run_round(1)))), _MOST_ROUNDS)
    rounds = [run_round(number) for number in progress(range(count), "timing", "rounds")]
    ratios = [first / second for first, second in rounds]
    first, second = map(statistics.median, zip(*rounds))
    return Times(first, second, statistics.median(ratios), _spread(ratios))


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _spread(ratios: Sequence[float]) -> tuple[float, float]:
    """The middle half, or more of a few rounds: by the sign test, the true median is below it once in 1,000 times."""
    count, ordered = len(ratios), sorted(ratios)
    outside = max(0, min(count // 4, int(count / 2 - 1.6 * math.sqrt(count))))
    return ordered[outside], ordered[-1 - outside]
