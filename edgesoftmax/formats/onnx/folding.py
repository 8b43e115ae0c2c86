"""Operators on constants and shapes, worked out while importing. Sizes that vary stay as formulas."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.errors import ArgumentError, SizeLimitError
from ...graph.array_layers import FUNCTIONS
from ...graph.sizes import Size, Varying, quotient
from .registry import MAX_FOLDED_ELEMENTS, Node, converts

_PLAIN_CONSTANTS = {
    "value_float": ("FLOAT", np.float32),
    "value_floats": ("FLOATS", np.float32),
    "value_int": ("INT", np.int64),
    "value_ints": ("INTS", np.int64),
}


@contextmanager
def folding() -> Iterator[None]:
    """NumPy's complaints about a model's constants are mistakes in the model."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ArgumentError:
        raise
    except (ValueError, IndexError, TypeError, OverflowError) as error:
        raise ArgumentError(f"its constants do not fit together: {error}") from error


def settled(values: Any) -> HostArray:
    """An array that holds objects only while a size in it varies."""
    array = np.asarray(values)
    _refuse_large(array.size)
    if array.dtype != object:
        return array
    known = [size for size in array.flat if not isinstance(size, Varying)]
    if not all(-(2**63) <= size < 2**63 for size in known):  # objects do not wrap, so squaring them would never end
        raise SizeLimitError("its result is past the limit of int64")
    return array.astype(np.int64) if len(known) == array.size else array


@converts("Constant")
def _constant(node: Node) -> HostArray:
    for name, (kind, dtype) in _PLAIN_CONSTANTS.items():
        if (value := node.attribute(name, kind, None)) is not None:
            return np.array(value, dtype)
    return node.file.read(node.attribute("value", "TENSOR"))


@converts("Shape")
def _shape(node: Node) -> HostArray:
    sizes = node.value(0).shape if isinstance(node.value(0), np.ndarray) else node.tensor().type.sizes
    return settled(np.array(sizes[node.attribute("start", default=0) : node.attribute("end", default=None)], object))


@converts("ConstantOfShape", since=9)
def _constant_of_shape(node: Node) -> HostArray:
    given = node.attribute("value", "TENSOR", None)
    with folding():
        value = np.float32(0) if given is None else node.file.read(given).reshape(())
        return node.charged(np.broadcast_to(value, node.integers(0)))


def fold_gather(node: Node) -> HostArray:
    data, indices, axis = node.small(0), node.small(1), node.attribute("axis", default=0)
    with folding():
        return settled(np.take(data, indices, axis))


@converts("Concat", since=4)
def _concat(node: Node) -> HostArray:
    if not all(isinstance(value, np.ndarray) for value in node.values):
        raise ArgumentError("it may join only constants and shapes")
    parts, axis = [node.small(position) for position in range(len(node.values))], node.attribute("axis")
    # A few nodes can double a shape without end, so such a model is not handed on to ONNX Runtime.
    are_shapes = all(part.ndim == 1 and part.dtype.kind in "iO" for part in parts)
    _refuse_large(sum(part.size for part in parts), SizeLimitError if are_shapes else ArgumentError)
    with folding():
        return settled(np.concatenate(parts, axis))


def fold_pointwise(node: Node) -> HostArray:
    """One of `FUNCTIONS`, on constants alone."""
    name, count = node.proto.op_type.lower(), FUNCTIONS[node.proto.op_type.lower()][1]
    if name == "not":
        return np.asarray(np.logical_not(node.counted(0)))
    operands = [node.small(position) for position in range(count)]
    left, right = operands[-2:]
    varies = object in (left.dtype, right.dtype)
    with folding():
        _refuse_large(np.broadcast(*operands).size)
        if name == "where":
            return settled(np.where(operands[0], left, right))
        if name == "equal" and varies:
            return np.asarray(np.frompyfunc(_equal_sizes, 2, 1)(left, right), bool)
        if name == "div" and varies:
            return settled(np.frompyfunc(quotient, 2, 1)(left, right))
        if name == "div" and left.dtype.kind in "iu":  # ONNX divides integers toward zero
            return settled((left - np.fmod(left, right)) // right)
        if name != "mul" and varies:
            raise ArgumentError("a size that varies may only be multiplied or divided")
        return settled(FUNCTIONS[name][0](left, right))


def _equal_sizes(left: Size, right: Size) -> bool:
    """PyTorch's `expand` asks which sizes are -1."""
    if left != right and Varying in (type(left), type(right)) and -1 not in (left, right):
        raise ArgumentError("its result would depend on a size that varies")
    return left == right


def _refuse_large(elements: int, error: type[ArgumentError] = ArgumentError) -> None:
    if elements > MAX_FOLDED_ELEMENTS:
        raise error(f"its result is past the limit of {MAX_FOLDED_ELEMENTS} elements")
