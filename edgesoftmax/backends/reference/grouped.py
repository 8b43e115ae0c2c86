"""The grouped operations: the dense definitions, with groups for rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...descriptors.base import Descriptor
from ...descriptors.grouped import (
    GroupedDescriptor,
    GroupedLogSumExpDescriptor,
    GroupedSoftmaxDescriptor,
    GroupedSoftmaxGradDescriptor,
)
from . import dense


class OverGroups:
    """Reduces each group, and gives the result to all its members."""

    def __init__(self, descriptor: GroupedDescriptor) -> None:
        index = descriptor.groups.to_index()
        self._first_axis, self._count = descriptor.axes[0], descriptor.groups.count
        self._order = np.argsort(index, kind="stable")
        self._ids, self._starts = np.unique(index[self._order], return_index=True)
        self._ranks = np.searchsorted(self._ids, index)

    def __call__(self, ufunc: np.ufunc, values: HostArray) -> HostArray:
        # With the members last and adjacent, NumPy sums them pairwise.
        members = np.take(self._folded(values).swapaxes(1, 2), self._order, axis=2)
        return ufunc.reduceat(members, self._starts, axis=2).swapaxes(1, 2)[:, self._ranks].reshape(values.shape)

    def collect(self, values: HostArray, empty: float) -> HostArray:
        """One value for each group, from `values` in which its members agree."""
        folded = self._folded(values)
        result = np.full((len(folded), self._count, folded.shape[2]), empty, values.dtype)
        result[:, self._ids] = folded[:, self._order[self._starts]]
        return result

    def _folded(self, values: HostArray) -> HostArray:
        return values.reshape(math.prod(values.shape[: self._first_axis]), len(self._order), -1)


def grouped_softmax(descriptor: Any, logits: dense.Logits) -> list[HostArray]:
    return [dense.probabilities(dense.measure(logits, descriptor.epsilon), None, descriptor.log)]


def grouped_logsumexp(descriptor: Any, logits: Any) -> list[HostArray]:
    return [logits.over.collect(result, descriptor.empty_result) for result in dense.logsumexp(descriptor, logits)]


def grouped_softmax_grad(descriptor: Any, logits: dense.Logits, dy: HostArray) -> list[HostArray]:
    return dense.softmax_grad(descriptor, logits, dy)


ALGORITHMS: dict[type[Descriptor], dense.Algorithm] = {
    GroupedSoftmaxDescriptor: grouped_softmax,
    GroupedLogSumExpDescriptor: grouped_logsumexp,
    GroupedSoftmaxGradDescriptor: grouped_softmax_grad,
}
