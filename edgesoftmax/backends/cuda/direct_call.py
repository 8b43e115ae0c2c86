"""A run at the least cost, on contiguous arrays of PyTorch or CuPy and on that library's current stream.

That needs no DLPack handshake, which alone takes longer than a small kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

from ...core.dtypes import BOOL, DType, as_dtype
from ...core.errors import ArgumentError
from ...core.tensor_info import shape_fits
from ...descriptors.operands import MASK, Extent
from ...descriptors.operation import Operation
from ..protocols import DirectCall
from .arrangement import Arrangement
from .array import DeviceArray
from .dlpack import Elements, c_strides
from .memory import Allocation
from .native_plan import Launch
from .producers import producer_of

MAX_SHAPES = 64  # that one plan remembers

MakeLaunch = Callable[[int, Sequence[Elements]], "Launch | None"]


class _Prepared(NamedTuple):
    launch: Launch
    sizes: list[int]  # in bytes, of the inputs, the outputs and any mask
    results: list[tuple[int, tuple[tuple[int, ...], tuple[int, ...], DType]]]  # their bytes and layouts


def direct_call(operation: Operation, make_launch: MakeLaunch, groups: Arrangement | None) -> DirectCall:
    prepare = lru_cache(MAX_SHAPES)(partial(_prepare, operation, make_launch))
    input_count, output_count = len(operation.inputs), len(operation.outputs)

    def call(values: tuple[Any, ...], out: Any, mask: Any) -> Any:
        kind: Any = type(values[0]) if len(values) == input_count else None
        producer = producer_of(kind)
        outs = () if out is None else (out,) if output_count == 1 else out
        if producer is None or type(outs) is not tuple or (out is not None and len(outs) != output_count):
            return None
        found = producer(values + outs if mask is None else (*values, *outs, mask))
        if found is None:
            return None
        device, stream, addresses, kinds = found
        prepared = prepare(device, kinds, out is not None, mask is not None)
        if prepared is None:
            return None
        launch, sizes, layouts = prepared
        results: Any = outs
        if out is None:
            results = []
            for size, layout in layouts:
                memory = Allocation(device, stream, size)
                addresses.insert(input_count + len(results), memory.address)
                results.append(DeviceArray(Elements(memory.address, *layout), memory))
        elif not _may_write(operation, addresses, sizes):
            return None
        if groups is not None:
            groups.read_on(stream)
        workspace = Allocation(device, stream, launch.workspace_size) if launch.workspace_size else None
        launch.queue(stream.handle, addresses, workspace.address if workspace else 0)
        return results[0] if output_count == 1 else tuple(results)

    return call


def _prepare(
    operation: Operation, make_launch: MakeLaunch, device: int, kinds: tuple[Any, ...], has_out: bool, has_mask: bool
) -> _Prepared | None:
    """None unless the arrays, of which `kinds` has the types and shapes, are just what the plan takes."""
    descriptor, count = operation.descriptor, len(operation.inputs)
    try:
        given = [(as_dtype(dtype), tuple(shape)) for dtype, shape in kinds]
        shape = given[descriptor.lead][1]
        descriptor.check_input_shapes([each for _, each in given[:count]], operation.optional)
        if has_mask:
            descriptor.check_shape(MASK, given[-1][1], shape)
    except ArgumentError:
        return None
    if 0 in shape or not shape_fits(shape, operation.lead.shape):
        return None
    if has_mask and descriptor.why_not_taken("mask"):
        return None
    inputs = [(info.dtype, each) for info, (_, each) in zip(operation.inputs, given)]
    outputs = [(info.dtype, each) for info, each in zip(operation.outputs, descriptor.result_sizes(shape))]
    masks = [(BOOL, given[-1][1])] * has_mask
    if given != inputs + outputs * has_out + masks or any(0 in each for _, each in outputs):
        return None

    ranked = [(dtype, (1,) * (len(shape) - len(each)) + each) for dtype, each in inputs + outputs + masks]
    launch = make_launch(device, [Elements(0, each, c_strides(each), dtype) for dtype, each in ranked])
    sizes = [prod(each) * dtype.itemsize for dtype, each in ranked]
    results = [(size, (each, c_strides(each), dtype)) for size, (dtype, each) in zip(sizes[count:], outputs)]
    return None if launch is None else _Prepared(launch, sizes, results)


def _may_write(operation: Operation, addresses: Sequence[int], sizes: Sequence[int]) -> bool:
    """Whether each output lies apart from every other array, or is the very buffer of one that it may overwrite."""
    descriptor, count = operation.descriptor, len(operation.inputs)
    for output in range(count, count + len(operation.outputs)):
        start, size = addresses[output], sizes[output]
        for other, (other_start, other_size) in enumerate(zip(addresses, sizes)):
            if other != output and start < other_start + other_size and other_start < start + size:
                in_place = descriptor.in_place and other < count and (start, size) == (other_start, other_size)
                if not (in_place and operation.operands[other].extent is Extent.ELEMENTS):
                    return False
    return True
