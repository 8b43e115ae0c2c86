"""Rows given by an index, for any operation that has a grouped form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arguments import as_axis
from ..core.arrays import HostArray
from ..core.errors import ArgumentError
from ..core.groups import as_epsilon, as_group_count, check_index
from ..core.index import aligned_shape, groups_of_index
from ..core.tensor_info import TensorInfo
from .base import Descriptor, may_equal
from .gradient import SoftmaxGradDescriptor
from .grouped import (
    GroupedLogSumExpDescriptor,
    GroupedSoftmaxDescriptor,
    GroupedSoftmaxGradDescriptor,
    why_groups_take_no,
)
from .logsumexp import LogSumExpDescriptor
from .operands import Extent, Operand, integers
from .rows import DenseDescriptor
from .softmax import SoftmaxDescriptor
from .storage import Storage

INDEX = Operand("index", "", integers, Extent.PLANNED)


@dataclass(frozen=True)
class ScatterDescriptor(Descriptor):
    """`base` over the entries along its one axis that share a value of the index. Backends see it lowered."""

    base: DenseDescriptor
    dim_size: int | None = None
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(operands=(*self.base.operands, INDEX), lead=self.base.lead, in_place=self.base.in_place)

    @classmethod
    def of(
        cls, inputs: Sequence[TensorInfo], base: tuple[Any, ...], dim: Any, dim_size: Any, epsilon: Any = 0.0
    ) -> ScatterDescriptor:
        """`inputs` has the logits alone. `base` is a dense kind, and then its arguments after the axis."""
        dense = base[0].of(inputs, as_axis(dim, len(inputs[0].shape), "dim"), *base[1:])
        return cls(dense, None if dim_size is None else as_group_count(dim_size), as_epsilon(epsilon))

    @property
    def name(self) -> str:
        return f"scatter_{self.base.name}"

    @property
    def dim(self) -> int:
        return self.base.axes[0]

    @property
    def summary(self) -> list[str]:
        return [f"dim={self.dim}", f"beta={self.base.beta:.9g}"]

    def why_not_taken(self, name: str) -> str | None:
        return why_groups_take_no(name)

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return self.base.result_storages(x)

    def check_operands(self, inputs: Sequence[TensorInfo]) -> None:
        self.base.check_operands(inputs[:-1])
        index, src = inputs[-1].shape, inputs[self.lead].shape
        sizes = zip(aligned_shape(index, len(src), self.dim), src)
        if len(index) > len(src) or not all(size == 1 or may_equal(size, full) for size, full in sizes):
            raise ArgumentError(
                f"index has shape {index}, which does not broadcast to src's {src} along dim {self.dim}"
            )

    def check_planned(self, planned: Mapping[str, HostArray]) -> None:
        if "index" in planned:
            check_index(planned["index"], as_group_count(self.dim_size), "index")

    def lowered(self, x: TensorInfo, planned: Mapping[str, HostArray], group: Any = groups_of_index) -> Descriptor:
        base, reduces = self.base, isinstance(self.base, LogSumExpDescriptor)
        axes, groups, size = group(planned["index"], x.shape, self.dim, self.dim_size, reduces)
        if isinstance(base, SoftmaxDescriptor):
            epsilon = 0.0 if base.log else self.epsilon
            return GroupedSoftmaxDescriptor(axes, groups, base.beta, base.log, epsilon, base.storage)
        if isinstance(base, SoftmaxGradDescriptor):
            return GroupedSoftmaxGradDescriptor(axes, groups, base.beta, base.log)
        return GroupedLogSumExpDescriptor(axes, groups, base.beta, (self.dim, size))

    def stand_in(self, x: TensorInfo, planned: Mapping[str, HostArray]) -> tuple[Descriptor, TensorInfo]:
        # Expanding an index takes memory in step with the shape, so that waits for real values.
        index = planned["index"].shape if planned else ()
        shape = list(aligned_shape(index, len(x.shape), self.dim))
        for axis, size in enumerate(x.shape):
            if size is not None and (index == (x.shape[self.dim],) or axis == x.channel_axis):
                shape[axis] = size
        x = replace(x, shape=tuple(shape))
        if planned:
            return self.lowered(x, planned), x
        return replace(self, dim_size=None).lowered(x, {"index": np.zeros(1, np.int64)}), x
