"""The dense operations, straight from their definitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import HostArray
from ...core.descriptors import (
    Descriptor,
    LogSumExpDescriptor,
    Operation,
    SoftmaxDescriptor,
    SoftmaxGradDescriptor,
    TopKDescriptor,
)
from ...decoders import decoder_for, encoder_for

OverRows = Callable[[np.ufunc, HostArray], HostArray]
"""Reduces each row of an array with a ufunc, to something that broadcasts back to the array."""


def over_axes(axes: tuple[int, ...]) -> OverRows:
    def reduce(ufunc: np.ufunc, values: HostArray) -> HostArray:
        # NumPy adds pairwise only along a contiguous last axis; elsewhere one long chain would drift.
        last = np.moveaxis(values, axes, range(-len(axes), 0))
        rows = np.ascontiguousarray(last).reshape(*last.shape[: last.ndim - len(axes)], -1)
        return np.expand_dims(ufunc.reduce(rows, axis=-1), axes)

    return reduce


class Rows(NamedTuple):
    """With z = beta * x: log-softmax is `shifted - log_sum`, and logsumexp is `top + log_sum`."""

    shifted: HostArray  # z - max z; -inf where excluded
    top: HostArray  # max z
    log_sum: HostArray  # log of the sum of exp(shifted); NaN where the row has no distribution


def measure(operation: Operation, over: OverRows, x: HostArray, mask: HostArray | None) -> Rows:
    descriptor: Any = operation.descriptor
    beta, sign = descriptor.beta, np.sign(descriptor.beta)
    decoder = decoder_for(operation.inputs[-1])

    reals = decoder.decode(x)
    kept = (reals != -np.inf) & (True if mask is None else mask)
    ordered = np.where(kept, np.where(reals == np.inf, np.inf, sign * reals), -np.inf)
    best = over(np.maximum, ordered)
    # Decoding again about the best keeps quantized differences exact; its own rounding goes next.
    near = np.where(kept, sign * decoder.decode(x, sign * best), -np.inf)
    shifted = (abs(beta) or 1.0) * (near - over(np.maximum, near))

    winners = shifted == 0
    rest = over(np.add, np.where(winners, 0.0, np.exp(shifted))) + (over(np.add, 1.0 * winners) - 1)
    rest = rest + getattr(descriptor, "epsilon", 0.0)
    return Rows(shifted, (abs(beta) or 1.0) * best, np.where(np.isfinite(best), np.log1p(rest), np.nan))


def probabilities(rows: Rows, mask: HostArray | None, log: bool) -> HostArray:
    result = rows.shifted - rows.log_sum if log else np.exp(rows.shifted) / np.exp(rows.log_sum)
    return result if mask is None else np.where(mask, result, -np.inf if log else 0.0)


def softmax(operation: Operation, over: OverRows, x: HostArray, mask: HostArray | None) -> list[HostArray]:
    descriptor: Any = operation.descriptor
    reals = probabilities(measure(operation, over, x, mask), mask, descriptor.log)
    return [encoder_for(operation.outputs[0]).encode(reals)]


def logsumexp(operation: Operation, over: OverRows, x: HostArray, mask: HostArray | None) -> list[HostArray]:
    rows = measure(operation, over, x, mask)
    reals = np.where(np.isfinite(rows.top), rows.top + rows.log_sum, rows.top)
    return [encoder_for(operation.outputs[0]).encode(reals)]


def top_k(operation: Operation, over: OverRows, x: HostArray, mask: HostArray | None) -> list[HostArray]:
    descriptor: Any = operation.descriptor
    (axis,) = descriptor.axes
    rows = measure(operation, over, x, mask)
    reals = decoder_for(operation.inputs[0]).decode(x)
    excluded = (reals == -np.inf) | ~(np.True_ if mask is None else mask)
    # `shifted` can round distinct values together, and `reals` can too; they never disagree.
    keys = (-np.sign(descriptor.beta) * reals, -rows.shifted, excluded)
    unranked = np.isnan(rows.log_sum) | excluded
    order = np.lexsort([np.where(unranked, 0, keys[0]), np.where(unranked, 0, keys[1]), excluded], axis)
    indices = np.take(order, range(descriptor.k), axis)
    values = np.take_along_axis(probabilities(rows, mask, descriptor.log), indices, axis)
    return [encoder_for(operation.outputs[0]).encode(values), indices]


def softmax_grad(operation: Operation, over: OverRows, dy: HostArray, x: HostArray, mask: None) -> list[HostArray]:
    descriptor: Any = operation.descriptor
    p = probabilities(measure(operation, over, x, mask), mask, log=False)
    g = decoder_for(operation.inputs[0]).decode(dy)
    dz = g - p * over(np.add, g) if descriptor.log else p * (g - over(np.add, g * p))
    return [encoder_for(operation.outputs[0]).encode(descriptor.beta * dz)]


ALGORITHMS: dict[type[Descriptor], Any] = {
    SoftmaxDescriptor: softmax,
    LogSumExpDescriptor: logsumexp,
    TopKDescriptor: top_k,
    SoftmaxGradDescriptor: softmax_grad,
}
