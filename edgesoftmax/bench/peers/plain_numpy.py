"""NumPy, as one would write it by hand. It stands in where no installed peer has the operation."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...core.arrays import HostArray
from ...core.qtensor import QTensor
from ..problems import Attention, Call, Conversion, Dense, Linear, Norm, Scatter, Sparse, float32_parameters, stored

VERSION = np.__version__


def solve(problem: Dense | Scatter | Sparse | Conversion | Linear | Norm) -> Call:
    if isinstance(problem, Norm):
        return Call(partial(problem.formula, problem.values(), **problem.parameters()))
    if isinstance(problem, Linear):
        return _linear(problem)
    if isinstance(problem, Conversion):
        return _conversion(problem)
    if isinstance(problem, Dense):
        return _dense(problem)
    if isinstance(problem, Scatter):
        src, index = problem.values(), problem.index()
        return Call(lambda: _grouped(src, index, problem.groups))
    (rows, _), values = problem.entries()
    return Call(lambda: _grouped(values, rows, problem.side))


def attention_forms(problem: Attention) -> list[Call]:
    (q, k, v), steps = problem.floats(), problem.operands()[2]
    q = q.reshape(*k.shape[:2], -1, q.shape[-1])
    hidden = np.triu(np.full((q.shape[2], k.shape[2]), -np.inf, np.float32), 1) if problem.causal else 0

    def run() -> HostArray:
        scores = problem.beta * (q @ k.swapaxes(-1, -2)) + hidden
        terms = np.exp(scores - scores.max(-1, keepdims=True))
        y: HostArray = terms @ v / terms.sum(-1, keepdims=True)
        return y if problem.dtype == "float32" else np.rint(y / steps.scale + steps.zero_point)

    return [Call(run)]


def _linear(problem: Linear) -> Call:
    x, weights, bias = problem.values(), problem.weights(), problem.bias()
    return Call(lambda: x @ weights.T + bias)


def _conversion(problem: Conversion) -> Call:
    x, steps = stored(problem.values()), problem.steps()
    (scale, zero_point), limits = np.array([steps.scale, steps.zero_point], np.float32), np.iinfo(steps.dtype)
    low, high = np.array([limits.min, limits.max], np.float32)
    if problem.quantizes:
        return Call(lambda: (np.rint(x / scale) + zero_point).clip(low, high).astype(steps.dtype))
    return Call(lambda: (x.astype(np.float32) - zero_point) * scale)


def _dense(problem: Dense) -> Call:
    x, mask, axis, result = problem.values(), problem.mask(), problem.axis, problem.result_info()
    targets = problem.targets()[..., None] if problem.loss else None
    scale, zero_point = float32_parameters(x) if isinstance(x, QTensor) else (1, 0)

    def run() -> HostArray:
        z = x
        if isinstance(z, QTensor):  # one zero point for all cancels
            z = (z.data if z.channel_axis is None else z.data - zero_point) * scale
        z = z.astype(np.promote_types(z.dtype, np.float32), copy=False)
        if mask is not None:
            z = np.where(mask, z, -np.inf)
        z = z - z.max(axis, keepdims=True)
        y = np.exp(z)
        total = y.sum(axis, keepdims=True)
        if targets is not None:
            return np.asarray(np.log(total) - np.take_along_axis(z, targets, -1))
        y = np.subtract(z, np.log(total), out=y) if problem.log else np.divide(y, total, out=y)
        if problem.k:
            return np.sort(np.partition(y, -problem.k)[..., -problem.k :])[..., ::-1]
        if result.scale is not None:
            limits = np.iinfo(result.dtype)
            y = np.rint(y / np.asarray(result.scale, np.float32) + result.zero_point).clip(limits.min, limits.max)
        return np.asarray(y, result.dtype)

    return Call(run)


def _grouped(src: HostArray, index: HostArray, groups: int) -> HostArray:
    maxima = np.full((groups, *src.shape[1:]), -np.inf, src.dtype)
    np.maximum.at(maxima, index, src)
    exponentials: HostArray = np.exp(src - maxima[index])
    totals = np.zeros_like(maxima)
    np.add.at(totals, index, exponentials)
    exponentials /= totals[index]
    return exponentials
