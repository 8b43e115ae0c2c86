"""Which of a call's host arrays may share memory."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ..backends.protocols import Device
from ..core.arrays import HOST, HostArray, device_of, is_torch_tensor, layout_of
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..descriptors.operands import Extent
from ..descriptors.operation import Operation


def refuse_overlaps(operation: Operation, inputs: Sequence[Any], mask: Any, outputs: Sequence[Any]) -> None:
    """Of those that are host arrays."""
    for index, out in enumerate(outputs):
        if not isinstance(out, np.ndarray):
            continue
        others = [*outputs[:index], mask]
        for operand, source in zip(operation.operands, inputs):
            if not (operation.descriptor.in_place and operand.extent in (Extent.ELEMENTS, Extent.RESULT)):
                others.append(source)
            elif _overlap(out, source) and layout_of(out) != layout_of(source):
                raise ArgumentError("out partly overlaps the input; pass the very same array, or a separate one")
        if any(_overlap(out, other) for other in others):
            raise ArgumentError("out shares memory with another argument; pass a separate array")


def refuse_reused_quantization(values: Sequence[Any], outs: Sequence[Any], device: Device | None) -> None:
    """A QTensor `out` sets the result's quantization, which someone who passes the input again does not mean."""
    for out, value in product(outs, values):
        if not (isinstance(out, QTensor) and isinstance(value, QTensor) and out._quantization == value._quantization):
            continue
        if _start(out.data) == _start(value.data):
            raise ArgumentError(
                "out is the input QTensor, which would encode the result at the logits' scale; pass out=q.data"
            )
        if device is not None and HOST not in (device_of(out.data), device_of(value.data)):
            device.check_out(device.view(out.data), [], device.view(value.data))  # as a mask, it must lie apart


def overlaps_itself(array: HostArray) -> bool:
    """Whether two of its elements share memory."""
    if array.flags.forc:
        return False
    # Any such pair can be shifted so that one lies at 0 on the first axis where they differ, and on all before it.
    starts = (array[(0,) * axis] for axis in range(array.ndim))
    return any(_overlap(start[:1], start[1:]) for start in starts)


def _start(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return layout_of(array)[0] if array.size else id(array)
    return array.data_ptr() if is_torch_tensor(array) else id(array)


def _overlap(one: HostArray, other: Any) -> bool:
    if not isinstance(other, np.ndarray):
        return False
    try:
        # Interleaved views share a range but no element. Proving that can take exponential time.
        return np.shares_memory(one, other, max_work=100_000)  # type: ignore[arg-type]
    except RuntimeError:
        return True
