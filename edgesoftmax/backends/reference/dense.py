"""The dense operations, straight from their definitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import HostArray
from ...descriptors.base import Descriptor
from ...descriptors.cross_entropy import CrossEntropyDescriptor
from ...descriptors.gradient import SoftmaxGradDescriptor
from ...descriptors.logsumexp import LogSumExpDescriptor
from ...descriptors.softmax import SoftmaxDescriptor
from ...descriptors.top_k import TopKDescriptor

Algorithm = Callable[..., list[HostArray]]
"""Takes a descriptor, the `Logits` and any other operands. Returns the results, each as reals or as indices."""
OverRows = Callable[[np.ufunc, HostArray], HostArray]
"""Reduces each row of an array with a ufunc, to something that broadcasts back to the array."""


def over_axes(axes: tuple[int, ...]) -> OverRows:
    def reduce(ufunc: np.ufunc, values: HostArray) -> HostArray:
        # NumPy adds pairwise only along a contiguous last axis; elsewhere one long chain would drift.
        last = np.moveaxis(values, axes, range(-len(axes), 0))
        rows = np.ascontiguousarray(last).reshape(*last.shape[: last.ndim - len(axes)], -1)
        return np.expand_dims(ufunc.reduce(rows, axis=-1), axes)

    return reduce


class Logits(NamedTuple):
    """`z` is `beta` times the reals that `decode` gives. It takes what to subtract from them before they round."""

    decode: Callable[[Any], HostArray]
    beta: float
    mask: HostArray | None
    over: OverRows


class Rows(NamedTuple):
    """Log-softmax is `shifted - log_sum`, and logsumexp is `maximum + log_sum`."""

    shifted: HostArray  # z - max z; -inf where excluded
    maximum: HostArray  # max z
    log_sum: HostArray  # log of the sum of exp(shifted); NaN where the row has no distribution


def add_bias(logits: Logits, bias: HostArray, largest: float) -> Logits:
    """A sum of finite numbers saturates at `largest`. An infinity keeps its meaning whatever beta is."""
    x, b = logits.decode(0.0), bias.astype(np.float64)
    z = np.where(np.isfinite(x) & np.isfinite(b), np.clip(logits.beta * x + b, -largest, largest), x + b)
    z = np.where((x == -np.inf) | (b == -np.inf), -np.inf, z)
    return logits._replace(decode=lambda shift: np.asarray(z - shift), beta=1.0)


def measure(logits: Logits, epsilon: float = 0.0) -> Rows:
    decode, beta, mask, over = logits
    reals, sign = decode(0.0), np.sign(beta)
    kept = (reals != -np.inf) & (True if mask is None else mask)
    ordered = np.where(kept, np.where(reals == np.inf, np.inf, sign * reals), -np.inf)
    maximum = over(np.maximum, ordered)
    # Decoding again about the maximum keeps quantized differences exact; its own rounding goes next.
    near = np.where(kept, sign * decode(sign * maximum), -np.inf)
    shifted = (abs(beta) or 1.0) * (near - over(np.maximum, near))

    largest = shifted == 0
    rest = over(np.add, np.where(largest, 0.0, np.exp(shifted))) + (over(np.add, 1.0 * largest) - 1) + epsilon
    return Rows(shifted, (abs(beta) or 1.0) * maximum, np.where(np.isfinite(maximum), np.log1p(rest), np.nan))


def probabilities(rows: Rows, mask: HostArray | None, log: bool) -> HostArray:
    result = rows.shifted - rows.log_sum if log else np.exp(rows.shifted) / np.exp(rows.log_sum)
    return result if mask is None else np.where(mask, result, -np.inf if log else 0.0)


def softmax(descriptor: Any, logits: Logits) -> list[HostArray]:
    return [probabilities(measure(logits), logits.mask, descriptor.log)]


def logsumexp(descriptor: Any, logits: Logits) -> list[HostArray]:
    rows = measure(logits)
    return [np.where(np.isfinite(rows.maximum), rows.maximum + rows.log_sum, rows.maximum)]


def top_k(descriptor: Any, logits: Logits) -> list[HostArray]:
    (axis,), rows, reals = descriptor.axes, measure(logits), logits.decode(0.0)
    excluded = (reals == -np.inf) | ~(np.True_ if logits.mask is None else logits.mask)
    # `shifted` can round distinct values together, and `reals` can too; they never disagree.
    keys = (-np.sign(logits.beta) * reals, -rows.shifted, excluded)
    unranked = np.isnan(rows.log_sum) | excluded
    order = np.lexsort([np.where(unranked, 0, keys[0]), np.where(unranked, 0, keys[1]), excluded], axis)
    indices = np.take(order, range(descriptor.k), axis)
    return [np.take_along_axis(probabilities(rows, logits.mask, descriptor.log), indices, axis), indices]


def cross_entropy(descriptor: Any, logits: Logits, targets: HostArray) -> list[HostArray]:
    (axis,), log_p = descriptor.axes, probabilities(measure(logits), logits.mask, log=True)
    targets = np.expand_dims(targets.astype(np.int64), axis)
    ignored = targets == descriptor.ignore_index
    return [np.where(ignored, 0.0, 0.0 - np.take_along_axis(log_p, np.where(ignored, 0, targets), axis))]


def softmax_grad(descriptor: Any, logits: Logits, dy: HostArray) -> list[HostArray]:
    p, g, over = probabilities(measure(logits), None, log=False), dy.astype(np.float64), logits.over
    return [descriptor.beta * (g - p * over(np.add, g) if descriptor.log else p * (g - over(np.add, g * p)))]


ALGORITHMS: dict[type[Descriptor], Algorithm] = {
    SoftmaxDescriptor: softmax,
    LogSumExpDescriptor: logsumexp,
    TopKDescriptor: top_k,
    CrossEntropyDescriptor: cross_entropy,
    SoftmaxGradDescriptor: softmax_grad,
}
