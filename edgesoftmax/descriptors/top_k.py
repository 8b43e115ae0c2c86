"""The best entries of each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.arguments import as_axis, as_beta, as_int
from ..core.dtypes import INT64, DType, as_dtype, integer_range
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .base import Sizes, result_field
from .rows import DenseDescriptor
from .storage import Storage, softmax_storage, wide_float


@dataclass(frozen=True)
class TopKDescriptor(DenseDescriptor):
    """The `k` best entries along one axis. The outputs are their probabilities and their indices.

    Those are wide floats and int64, unless the backend has the capability "result_types".
    """

    k: int = 1
    log: bool = False
    storages: tuple[Storage, Storage] | None = result_field(None)

    results = ("output", "indices")

    @classmethod
    def of(
        cls,
        inputs: Sequence[TensorInfo],
        axis: Any,
        k: Any,
        beta: Any,
        log: Any,
        dtype: Any,
        index_dtype: Any,
        out: Any,
    ) -> TopKDescriptor:
        x = inputs[0]
        plain = cls((as_axis(axis, len(x.shape)),), as_beta(beta), as_int(k, "k"), bool(log))
        plain.check_operands([x])
        values_out, indices_out = out or (None, None)
        values = wide_float(x)
        if dtype is not None or values_out is not None:
            like = TensorInfo(plain.result_sizes(x.shape)[0], x.dtype)
            values = softmax_storage(like, plain.log, dtype, out=values_out)
        return plain.stored_as(x, values, _index_type(index_dtype, indices_out))

    def stored_as(self, x: TensorInfo, values: Storage, indices: DType) -> TopKDescriptor:
        is_plain = (values, indices) == (wide_float(x), INT64)
        return replace(self, storages=None if is_plain else (values, Storage(indices)))

    @property
    def name(self) -> str:
        return "log_top_k" if self.log else "top_k"

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset(["result_types"] if self.storages else [])

    @property
    def stand_in_size(self) -> int:
        return max(self.k, 1)

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        return (tuple(self.k if axis in self.axes else size for axis, size in enumerate(x)),) * 2

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return self.storages or (wide_float(x), Storage(INT64))

    def check_operands(self, inputs: Sequence[TensorInfo]) -> None:
        (axis,) = self.axes
        length = inputs[0].shape[axis]
        if self.k < 0 or (length is not None and self.k > length):
            raise ArgumentError(f"k is {self.k}; it must be from 0 to the length of axis {axis}, which is {length}")
        last = (length or 0) - 1
        if self.storages and last > integer_range(indices := self.storages[1].dtype)[1]:
            raise ArgumentError(f"index_dtype is {indices}, which cannot hold the index {last}; use a wider type")


def _index_type(index_dtype: Any, out: Any) -> DType:
    """That of `out`, unless `index_dtype` asks for another than its default."""
    try:
        dtype = as_dtype(index_dtype)
    except ArgumentError:
        dtype = None
    if dtype is None or dtype.kind not in "iu":
        raise ArgumentError(f"index_dtype must be an integer type, such as int64 or uint8, not {index_dtype!r}")
    if out is None:
        return dtype
    given = as_dtype(out[0])
    if given.kind not in "iu" or out[1] is not None:
        raise ArgumentError("the second array of out takes the indices; pass plain integers")
    if dtype not in (INT64, given):
        raise ArgumentError(f"index_dtype is {dtype}, but the indices of out are {given}; drop one of them")
    return given
