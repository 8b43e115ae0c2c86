"""The steps of a call whose workload runs in the host's memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..backends.protocols import Workload
from ..core.arrays import HOST, Array, HostArray, device_of, unexpanded
from ..core.dtypes import BOOL, DType
from ..core.errors import ArgumentError, OutOfMemoryError
from ..descriptors.operands import Extent
from ..descriptors.operation import Operation
from .accepting import Arrays

Step = Callable[[], object]


def steps_on_host(
    operation: Operation, workload: Workload, backend: str, arrays: Arrays, bound: bool
) -> tuple[list[Step], list[Array]]:
    """The steps, and the outputs, made where the caller brought none."""
    descriptor, (inputs, mask, outputs, shapes) = operation.descriptor, arrays
    for array in (*inputs, *outputs, mask):
        if array is not None and device_of(array) != HOST:
            raise ArgumentError(
                f"the {backend} backend takes host arrays, not {device_of(array)} ones; "
                f'copy them, or pass backend="{device_of(array)}"'
            )
    targets = [
        allocate(shape, info.dtype) if array is None else array
        for array, info, shape in zip(outputs, operation.outputs, shapes)
    ]
    if inputs[descriptor.lead].size == 0:
        fills = [_copier(target, descriptor.empty_result) for target in targets if target.size]
        return [partial(descriptor.check_values, inputs, mask), *fills], targets

    wraps = any(array.dtype.kind == "u" and array.itemsize == 8 for array in inputs)  # on its way to int64
    steps: list[Step] = [partial(descriptor.check_values, inputs, mask)] if wraps else []
    sources = [
        readable(array, info.dtype, operand.extent, steps)
        for array, info, operand in zip(inputs, operation.inputs, operation.operands)
    ]
    mask = None if mask is None else readable(mask, BOOL, Extent.BROADCAST, steps)
    extent = descriptor.operands[descriptor.lead].extent
    sinks = [
        array
        if _suits(array, info.dtype, extent) and not _is_interleaved(array, extent, [*sources, mask])
        else allocate(array.shape, info.dtype)
        for array, info in zip(targets, operation.outputs)
    ]
    steps.append(workload.bind(sources, sinks, mask) if bound else partial(workload.run, sources, sinks, mask))
    return steps + [_copier(array, sink) for sink, array in zip(sinks, targets) if sink is not array], targets


def _suits(array: HostArray, dtype: DType, extent: Extent) -> bool:
    """Whether a workload takes it as it lies."""
    if array.dtype != dtype or extent is Extent.BROADCAST or array.flags.c_contiguous:
        return array.dtype == dtype
    return extent is Extent.OWN and (array.strides[-1] == array.itemsize or array.shape[-1] == 1)


def _is_interleaved(out: HostArray, extent: Extent, others: Sequence[HostArray | None]) -> bool:
    """A workload may judge overlap by spans of addresses."""
    return extent is Extent.OWN and any(np.may_share_memory(out, other) for other in others if other is not None)


def readable(array: HostArray, dtype: DType, extent: Extent, steps: list[Step]) -> HostArray:
    """`array` if a workload takes it. Otherwise a buffer, which a new step fills."""
    if _suits(array, dtype, extent):
        return array
    array = unexpanded(array) if extent is Extent.BROADCAST else array
    buffer = allocate(array.shape, dtype)
    steps.append(_copier(buffer, array))
    return buffer


def allocate(shape: tuple[int, ...], dtype: DType) -> HostArray:
    try:
        return np.empty(shape, dtype)
    except MemoryError as error:
        raise out_of_memory(error) from error


def out_of_memory(error: MemoryError) -> OutOfMemoryError:
    return OutOfMemoryError(str(error) or "out of memory")


def _copier(destination: HostArray, source: Any) -> Step:
    return partial(np.copyto, destination, source, "unsafe")
