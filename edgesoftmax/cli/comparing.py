"""A model without us and with us: their times, and how far their outputs differ."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..support.extras import import_extra
from . import display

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
        times = f"{self.before * 1e3:.4g} ms before, {self.after * 1e3:.4g} ms after"
        low, high = self.spread
        spread = f"the rounds spread from {low:.2f} to {high:.2f}"
        if low > 1 and self.gain >= _LEAST_GAIN:
            return f"{times}: {self.gain:.2f} times as fast; {spread}"
        if high < 1 and self.gain <= 1 / _LEAST_GAIN:
            return f"{times}: no gain, but {1 / self.gain:.2f} times as slow; {spread}"
        return f"{times}: no gain; {spread}"


def time_in_turns(before: Callable[[], object], after: Callable[[], object], seconds: float) -> Times:
    """Each goes first in half of the rounds, since a run warms or crowds the caches for the next."""
    progress = import_extra("tqdm", "onnxruntime", "timing a model").tqdm

    def run_round(number: int) -> tuple[float, float]:
        if number % 2:
            return (_seconds(after), _seconds(before))[::-1]
        return _seconds(before), _seconds(after)

    count = min(max(_LEAST_ROUNDS, 2 * int(seconds / 2 / sum(run_round(1)))), _MOST_ROUNDS)
    rounds = [run_round(number) for number in progress(range(count), "timing", unit="round", leave=False, disable=None)]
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


def describe_differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for name in before:
        yield f"output {name!r}: {_difference(display.reals(before[name]), display.reals(after[name]))}"


def _difference(before: Any, after: Any) -> str:
    if before.shape != after.shape:
        return f"its shape was {before.shape}, and is now {after.shape}"
    differ = (before != after) & ((before == before) | (after == after))  # NaN matches NaN
    if not differ.any():
        return "the same"
    if before.dtype.kind != "f" or not np.isfinite([before[differ], after[differ]]).all():
        return f"{np.count_nonzero(differ)} of {differ.size} elements differ"
    gap, size = abs(before[differ].astype(np.float64) - after[differ]).max(), abs(before[np.isfinite(before)]).max()
    return f"differs by at most {gap:.2g}, in values up to {size:.2g}"
