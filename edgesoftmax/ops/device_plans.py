"""Plans whose workloads run in a device's memory."""

from __future__ import annotations

import copy
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..backends.protocols import Backend
from ..core.arrays import HOST, Array, device_of
from ..core.descriptors import Operation
from .plans import Plan, Step, allocate


class DevicePlan(Plan):
    """Device arrays are used where they are; host arrays are copied in, and their results out."""

    __slots__ = ("_stream",)

    def __init__(self, operation: Operation, backend: Backend) -> None:
        super().__init__(operation, backend)
        self._stream = None

    def _on_stream(self, stream: Any) -> Plan:
        twin = copy.copy(self)
        twin._stream = stream
        return twin

    def _schedule(
        self,
        inputs: list[Array],
        outputs: list[Array | None],
        shapes: list[tuple[int, ...]],
        mask: Array | None,
        stream: Any,
        bound: bool,
    ) -> tuple[list[Step], list[Array]]:
        device = self._backend.device
        assert device is not None
        stream = self._stream if stream is None else stream
        before: list[Step] = []
        after: list[Step] = []

        def on_device(array: Array, dtype: Any, is_input: bool) -> Array:
            if device_of(array) != HOST:
                return device.view(array, stream)
            twin = device.empty(array.shape, dtype, stream)
            if is_input:
                before.append(lambda: device.copy(np.asarray(array, dtype, "C"), twin, stream))
            else:
                after.append(partial(device.copy, twin, array, stream))
            return twin

        empty = allocate if device_of(inputs[-1]) == HOST else partial(device.empty, stream=stream)
        targets = [
            empty(shape, info.dtype) if array is None else array
            for array, info, shape in zip(outputs, self.outputs, shapes)
        ]
        if prod(inputs[-1].shape) == 0:
            return [], targets
        sources = [on_device(array, info.dtype, True) for array, info in zip(inputs, self.inputs)]
        sinks = [on_device(array, info.dtype, False) for array, info in zip(targets, self.outputs)]
        if mask is not None:
            mask = on_device(mask, np.dtype(bool), True)
            mask = mask.reshape((1,) * (len(inputs[-1].shape) - len(mask.shape)) + tuple(mask.shape))
        return [*before, self._workload.bind(sources, sinks, mask, stream), *after], targets
