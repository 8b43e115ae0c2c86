"""Callers' tensors: describing them for planning, and checking them against a plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import numpy as np

from ..core.arrays import HOST, Array, device_of, unexpanded
from ..core.dtypes import as_dtype
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor, unlabel
from ..core.quantization import Quantization
from ..core.tensor_info import Shape, TensorInfo, quantization_of, shape_fits
from ..descriptors.operands import MASK, Extent, Operand
from ..descriptors.operation import Operation
from .overlaps import overlaps_itself

Signature = tuple[Shape, Any, Optional[Quantization], str]
"""Shape, type, quantization and device: all that planning reads, and quick to make and hash."""


class Arrays(NamedTuple):
    """One call's checked arrays."""

    inputs: list[Array]
    mask: Array | None
    outputs: list[Array | None]  # None where the caller brought none
    shapes: list[tuple[int, ...]]  # of the outputs


def signature(tensor: Any, argument: str) -> Signature:
    if type(tensor) is np.ndarray:
        return tensor.shape, tensor.dtype, None, HOST
    if type(tensor) is QTensor and type(tensor._data) is np.ndarray:
        return tensor._data.shape, tensor._data.dtype, tensor._quantization, HOST
    if isinstance(tensor, TensorInfo):
        return tensor.shape, tensor.dtype, quantization_of(tensor), HOST
    array, quantization = unlabel(tensor, argument)
    return tuple(array.shape), array.dtype, quantization, device_of(array, argument)


def storage_of(out: Any) -> tuple[Any, Quantization | None] | None:
    """The type and quantization that `out` asks of a result."""
    if type(out) is np.ndarray:
        return out.dtype, None
    return None if out is None else signature(out, "out")[1:3]


def storages_of(out: Any, count: int) -> Any:
    """Likewise for an operation with `count` results: a tuple, if those are several."""
    return storage_of(out) if out is None or count == 1 else tuple(map(storage_of, split_out(out, count)))


def split_out(out: Any, count: int) -> Sequence[Any]:
    """What `out` holds for each of `count` results."""
    if out is None or count == 1:
        return [out] * count
    if not isinstance(out, (tuple, list)) or len(out) != count:
        raise ArgumentError(f"out must be a tuple of {count} arrays, one for each result")
    return out


def stored_info(operand: Operand, example: Signature) -> TensorInfo:
    """How an operand is stored while it is computed on."""
    shape, dtype, quantization, _ = example
    if quantization is None:
        return TensorInfo(shape, operand.stored_type(operand.name, as_dtype(dtype)))
    if not operand.may_be_quantized:
        raise ArgumentError(f"{operand.name} is quantized, which this operation does not take; dequantize it first")
    return TensorInfo(shape, dtype, *quantization)


def accept(operation: Operation, values: Sequence[Any], outs: Sequence[Any], mask: Any) -> Arrays:
    descriptor, operands = operation.descriptor, operation.operands
    if len(values) != len(operands):
        names = ", ".join(operand.name for operand in operands)
        raise ArgumentError(f"the plan takes the values ({names}), but got {len(values)}")
    inputs = [accept_input(*each) for each in zip(operands, values, operation.inputs)]
    given = [tuple(array.shape) for array in inputs]
    descriptor.check_input_shapes(given, operation.optional)
    shape = descriptor.full_shape(given)
    inputs = [
        _ranked(array, len(shape)) if operand.extent is Extent.BROADCAST else array
        for operand, array in zip(operands, inputs)
    ]
    if mask is not None:
        descriptor.require_taken(MASK.name)
        mask = _accept_mask(mask)
        descriptor.check_shape(MASK, tuple(mask.shape), shape)
        mask = _ranked(mask, len(shape))
    shapes = list(descriptor.result_sizes(given[descriptor.lead]))
    outputs = [
        None if out is None else _accept_out(out, info, each)
        for out, info, each in zip(outs, operation.outputs, shapes)
    ]
    return Arrays(inputs, mask, outputs, shapes)


def accept_input(operand: Operand, tensor: Any, info: TensorInfo) -> Array:
    """The array of `tensor`, which must be what `info` describes."""
    name = operand.name
    if isinstance(tensor, TensorInfo):
        raise ArgumentError(f"{name} is a TensorInfo, which has no values; pass an array, or give it to plan")
    array, quantization = unlabel(tensor, name)
    dtype = as_dtype(array.dtype)
    if (
        quantization != quantization_of(info)
        or (dtype != info.dtype and (quantization is not None or not operand.converts(dtype, info.dtype)))
        or (operand.extent in (Extent.ELEMENTS, Extent.OWN) and not shape_fits(tuple(array.shape), info.shape))
    ):
        given = stored_info(operand, signature(tensor, name))
        raise ArgumentError(f"{name} is {given}, but the plan was made for {info}; make a new plan")
    return array


def as_flags(mask: Any) -> Any:
    """An array of integers as booleans, for a call that reads it only once. Anything else as it is."""
    if type(mask) is not np.ndarray or mask.dtype.kind not in "iu":
        return mask
    return np.broadcast_to(unexpanded(mask).astype(bool), mask.shape) if 0 in mask.strides else mask.astype(bool)


def _accept_mask(mask: Any) -> Array:
    array, quantization = unlabel(mask, "mask")
    if quantization is not None:
        raise ArgumentError("mask is a QTensor; pass booleans or plain integers")
    MASK.stored_type("mask", as_dtype(array.dtype))
    return array


def _ranked(array: Array, rank: int) -> Array:
    """On the host, an array that broadcasts gets the full rank."""
    return array[(None,) * (rank - array.ndim) + (...,)] if isinstance(array, np.ndarray) else array


def _accept_out(out: Any, info: TensorInfo, shape: tuple[int, ...]) -> Array:
    """The array of `out`, which must be able to take the result."""
    array, quantization = unlabel(out, "out")
    if isinstance(array, np.ndarray):
        if array.size and not np.may_share_memory(array, unlabel(out)[0]):  # each view of it is a new copy
            raise ArgumentError(f"out is a {type(out).__name__}, which has no memory to write to; pass an array")
        if not array.flags.writeable:
            raise ArgumentError("out is read-only; pass a writable array")
        if overlaps_itself(array):
            raise ArgumentError("out is a view whose elements share memory, as a broadcast's do; pass a full array")
    if tuple(array.shape) != shape:
        raise ArgumentError(f"out has shape {tuple(array.shape)}, but the result has shape {shape}")
    if as_dtype(array.dtype) != info.dtype:
        raise ArgumentError(f"out is {array.dtype}, but the result is {info.dtype}")
    if quantization not in (None, quantization_of(info)):
        raise ArgumentError(
            f"out is quantized as {tuple(quantization or ())}, but the result is {info}; "
            "pass out.data to reuse only its memory"
        )
    return array
