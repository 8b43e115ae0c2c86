"""Rows that span axes which are not adjacent: the one dense case that costs a copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.tensor_info import TensorInfo
from ...descriptors.operands import Extent
from ...descriptors.operation import Operation
from ..protocols import Workload


class TransposedWorkload(Workload):
    """Moves the rows' axes to the end, runs a workload on that order, and moves them back."""

    def __init__(self, operation: Operation, create_workload: Callable[[Operation], Workload]) -> None:
        descriptor: Any = operation.descriptor
        self._strided = [operand.extent is Extent.BROADCAST for operand in operation.operands]
        rank = len(operation.lead.shape)
        others = tuple(axis for axis in range(rank) if axis not in descriptor.axes)
        self._order: tuple[int, ...] = others + descriptor.axes
        self._workload = create_workload(
            replace(
                operation,
                descriptor=replace(descriptor, axes=tuple(range(len(others), rank))),
                inputs=tuple(map(self._moved_info, operation.inputs)),
                outputs=tuple(map(self._moved_info, operation.outputs)),
            )
        )

    @property
    def kernel(self) -> str:
        return self._workload.kernel

    def run(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> None:
        views = [self._moved(output) for output in outputs]
        results = [np.empty(view.shape, view.dtype) for view in views]
        copies = [
            array if strided else np.ascontiguousarray(array)
            for array, strided in zip(map(self._moved, inputs), self._strided)
        ]
        self._workload.run(copies, results, None if mask is None else self._moved(mask))
        for view, result in zip(views, results):
            view[...] = result

    def _moved(self, array: HostArray) -> HostArray:
        # An output that dropped the rows' axes already has the others in order.
        return array.transpose(self._order) if array.ndim == len(self._order) else array

    def _moved_info(self, info: TensorInfo) -> TensorInfo:
        if len(info.shape) != len(self._order):
            return info
        channel_axis = None if info.channel_axis is None else self._order.index(info.channel_axis)
        return replace(info, shape=tuple(info.shape[axis] for axis in self._order), channel_axis=channel_axis)
