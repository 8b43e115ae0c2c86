"""The steps of a call whose workload runs in a device's memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..backends.protocols import Device, Workload
from ..core.arrays import HOST, Array, device_of, is_torch_tensor, unexpanded
from ..core.dtypes import BOOL, DType, as_dtype
from ..core.errors import ArgumentError
from ..descriptors.operands import MASK, Extent, Operand
from ..descriptors.operation import Operation
from .accepting import Arrays
from .host import Step, allocate, readable


def steps_on_device(
    operation: Operation, workload: Workload, device: Device, arrays: Arrays, stream: Any, bound: bool
) -> tuple[list[Step], list[Array]]:
    """The steps, and the outputs. Device arrays are used where they are; host ones are copied in, and results out."""
    descriptor, (inputs, mask, outputs, shapes) = operation.descriptor, arrays
    x = inputs[descriptor.lead]
    stream = current_stream([*inputs, *outputs, mask]) if stream is None else stream
    before: list[Step] = []
    after: list[Step] = []

    def fetch(operand: Operand, array: Array, dtype: DType) -> Array:
        broadcasts = operand.extent is Extent.BROADCAST
        if device_of(array) == HOST:
            array = unexpanded(array) if broadcasts else array
            if as_dtype(array.dtype) != dtype:
                array = readable(array, dtype, Extent.ELEMENTS, before)
            twin = device.empty(array.shape, dtype, stream)
            before.append(partial(device.copy, array, twin, stream))
        elif as_dtype(array.dtype) == dtype:
            twin = device.view(array, stream)
        else:
            raise ArgumentError(f"{operand.name} is {array.dtype} in {device.name} memory; convert it to {dtype}")
        return twin.reshape((1,) * (len(x.shape) - len(twin.shape)) + tuple(twin.shape)) if broadcasts else twin

    sources = [
        fetch(operand, array, info.dtype) for operand, array, info in zip(operation.operands, inputs, operation.inputs)
    ]
    mask = None if mask is None else fetch(MASK, mask, BOOL)

    overwritable: list[Array] = []
    read_later: list[Array] = []
    for operand, source in zip(operation.operands, sources):
        (overwritable if descriptor.in_place and operand.extent is Extent.ELEMENTS else read_later).append(source)

    targets: list[Array] = []
    sinks: list[Array] = []
    for target, info, shape in zip(outputs, operation.outputs, shapes):
        if target is None and device_of(x) == HOST:
            target = allocate(shape, info.dtype)
        if device_of(target) != HOST:
            sink = device.view(target, stream)
            device.check_out(sink, overwritable, mask)
            for other in (*sinks, *read_later):
                device.check_out(sink, [], other)  # as a mask, it must lie apart
        else:
            sink = device.empty(shape, info.dtype, stream)
            if target is not None:
                after.append(partial(device.copy, sink, target, stream))
        targets.append(sink if target is None else target)
        sinks.append(sink)

    def check_on_host() -> None:
        values = list(inputs)
        for place, operand in enumerate(operation.operands):
            if operand.extent is Extent.DERIVED and device_of(inputs[place]) != HOST:
                values[place] = allocate(sources[place].shape, sources[place].dtype)
                device.copy(sources[place], values[place], stream)
        descriptor.check_values(values)

    if prod(x.shape) == 0:
        fills = [_filler(device, sink, descriptor.empty_result, stream) for sink in sinks if prod(sink.shape)]
        return [check_on_host, *fills, *after], targets
    if any(device_of(array) == HOST and array.dtype.kind == "u" and array.itemsize == 8 for array in inputs):
        before.insert(0, check_on_host)  # it may wrap on its way to int64
    arguments = (sources, sinks, mask, stream)
    return [*before, workload.bind(*arguments) if bound else partial(workload.run, *arguments), *after], targets


def _filler(device: Device, sink: Array, value: float, stream: Any) -> Step:
    """It copies within the device, so a graph can capture it."""
    constant = device.empty(sink.shape, sink.dtype, stream)
    device.copy(np.full(sink.shape, value, sink.dtype), constant, stream)
    return partial(device.copy, constant, sink, stream)


def current_stream(arrays: Sequence[Array | None]) -> Any:
    """Where the caller's next work on these arrays will go. On any other stream, ours would race with it."""
    cupy = sys.modules.get("cupy")
    for array in arrays:
        if array is not None and is_torch_tensor(array):
            return sys.modules["torch"].cuda.current_stream(array.device)
        if cupy and isinstance(array, cupy.ndarray):
            stream = cupy.cuda.get_current_stream()
            # CUDA itself orders the per-thread default stream with the legacy one.
            return None if stream.ptr == cupy.cuda.Stream.ptds.ptr else stream
    return None
