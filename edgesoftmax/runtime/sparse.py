"""Sparse tensors as the containers of a plan's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import HostArray, is_sparse
from ..core.errors import ArgumentError
from ..core.sparse import SparseTensor
from ..core.sparse_patterns import rows_of, take_apart
from ..core.tensor_info import TensorInfo
from ..descriptors.grouped import why_groups_take_no
from ..descriptors.operands import X
from .accepting import accept_input

_VALUES = X._replace(name="values")


class SparseContainer:
    """Takes a sparse tensor with the planned pattern and gives one, or takes and gives the values alone."""

    def __init__(self, a: Any, axis: Any) -> None:
        values, pattern = take_apart(a)
        self._kind = type(a), a.shape
        self._pattern = pattern if isinstance(a, SparseTensor) else tuple(map(np.copy, pattern))
        self.info = TensorInfo(values.shape, values.dtype)
        self.rows = rows_of(a, self._pattern, axis)

    def unpack(self, values: Sequence[Any], mask: Any) -> tuple[HostArray, Callable[[HostArray], Any]]:
        if mask is not None:
            raise ArgumentError(why_groups_take_no("mask"))
        if len(values) != 1:
            raise ArgumentError(f"the plan takes one sparse tensor or its values, but got {len(values)} arguments")
        (a,) = values
        stored, pattern = take_apart(a) if is_sparse(a) else (a, None)
        if pattern is not None and ((type(a), a.shape) != self._kind or not all(map(_same, pattern, self._pattern))):
            raise ArgumentError("a has another kind, shape or pattern than the plan was made for; make a new plan")
        summed = self.rows.summed(accept_input(_VALUES, stored, self.info))
        return summed, (lambda result: result) if pattern is None else self.rows.rebuild


def _same(given: HostArray, planned: HostArray) -> bool:
    return given is planned or np.array_equal(given, planned)
