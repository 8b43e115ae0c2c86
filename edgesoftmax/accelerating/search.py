"""Finding the layers that do the most harm in 8 bits, in few runs of a model."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence

from ..support.progress import progress

Error = Callable[[Sequence[str]], float]
"""The model's error with those layers in 8 bits, and all others in float."""

_MOST_HALVINGS = 24  # if they are not enough, the harm is spread out, and trying each layer alone takes fewer runs


def rank(layers: Sequence[str], error_of: Error, limit: float) -> list[str]:
    """The most harmful first, as far as that is needed to come within `limit`.

    The squares of small errors add up, so a group does at least the harm of any layer in it. Splitting the worst group
    again and again therefore yields the worst layers in order, and finds a lone one among 200 in 16 runs.
    """
    groups, found = [(-float("inf"), list(layers))], []
    ticks = iter(progress(itertools.count(), "ranking layers", "trials"))
    for splits in itertools.count():
        while groups and len(groups[0][1]) <= 1:
            found += heapq.heappop(groups)[1]
        if not groups or (found and -sum(harm for harm, _ in groups) <= limit * limit):
            break
        group = heapq.heappop(groups)[1]
        size = (len(group) + 1) // 2 if splits < _MOST_HALVINGS else 1
        for part in (group[start : start + size] for start in range(0, len(group), size)):
            next(ticks)
            error = error_of(part)
            heapq.heappush(groups, (-error * error, part))
    return found + [layer for _, group in sorted(groups, key=lambda each: each[0] / len(each[1])) for layer in group]


def count_to_keep(ranked: Sequence[str], error_of: Error, limit: float) -> int:
    """How many of the first layers must stay in float: at least one, and at most all."""
    low, high = 1, len(ranked)
    for _ in progress(range(high.bit_length()), "choosing layers", "trials"):
        if low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if error_of(ranked[middle:]) <= limit else (middle + 1, high)
    return high
