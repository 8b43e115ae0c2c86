"""The operators that exporters write round a softmax, or in its place: masks, reductions, rankings and slices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import BOOL
from ...core.errors import ArgumentError
from ...graph import array_layers as layers
from ...graph.layers import Scale
from ...graph.network import add_layer, as_factor
from ...graph.sizes import Size, Varying
from ...graph.structure import Tensor
from . import folding
from .operators import axis_in, floats, listed_axes
from .registry import Node, converts

_BEYOND_ANY_END = 2**31 - 1  # exporters write this or more for "to the end"


@converts("Add", "Sub", "Equal", "And", "Or", since=7)
@converts("Not")
def _pointwise(node: Node) -> Any:
    if all(isinstance(value, np.ndarray) for value in node.values):
        return folding.fold_pointwise(node)
    constants, sources = _operands(node, len(node.values))
    return add_layer(node.network, layers.Pointwise(constants, node.proto.op_type.lower()), node.name, *sources)


@converts("Mul", "Div", since=7)
def _product(node: Node) -> Any:
    """By one constant number, it is a scale, which may become a beta."""
    divides = node.proto.op_type == "Div"
    position = 0 if isinstance(node.value(0), np.ndarray) and not divides else 1
    constant, x = node.value(position), node.value(1 - position)
    if not (isinstance(constant, np.ndarray) and constant.size == 1 and isinstance(x, Tensor) and x.type.is_real):
        return _pointwise(node)
    factor, x = node.real(position), floats(node, 1 - position)
    if divides and factor == 0:
        raise ArgumentError("it divides by 0")
    try:
        factor = as_factor(1 / factor if divides else factor)
    except ArgumentError:  # such as the lowest float, which turns a mask into a bias
        return _pointwise(node)
    if constant.ndim > x.type.rank:
        x = node.network.reshape(x, (1,) * (constant.ndim - x.type.rank) + x.type.sizes, name=node.name)
    return node.network.scale(x, factor, name=node.name)


class _Infinities(NamedTuple):
    of: Tensor


@converts("IsInf", since=10)
def _is_infinite(node: Node) -> _Infinities | None:
    both = node.attribute("detect_negative", default=1) and node.attribute("detect_positive", default=1)
    return _Infinities(floats(node)) if both else None


@converts("Where", since=9)
def _where(node: Node) -> Any:
    """`Where(IsInf(x), x, x * c)` is how a negative or zero beta is exported, and the only use of IsInf."""
    condition, x, scaled = node.value(0), node.value(1), node.value(2)
    if not isinstance(condition, _Infinities):
        return _pointwise(node)
    if condition.of is x and isinstance(scaled, Tensor) and isinstance(scaled.layer, Scale) and scaled.sources[0] is x:
        return add_layer(node.network, Scale(scaled.layer.factor, keeps_infinities=True), node.name, x)
    raise ArgumentError("this use of Where with IsInf is not supported")


@converts("Expand", since=8)
def _expand(node: Node) -> Any:
    shape = node.small(1)
    sizes = tuple(shape.ravel().tolist() if shape.dtype == object else node.integers(1))
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ArgumentError("its shape has a negative size")
    if isinstance(node.value(0), np.ndarray):
        with folding.folding():
            full = np.broadcast_shapes(node.value(0).shape, tuple(node.integers(1)))
            return node.charged(np.broadcast_to(node.value(0), full))
    return add_layer(node.network, layers.Expand(sizes), node.name, node.tensor())


@converts("ReduceMax", "ReduceSum", "ReduceLogSumExp")
def _reduce(node: Node) -> Tensor:
    x, listed = floats(node), listed_axes(node)
    if not listed and node.attribute("noop_with_empty_axes", default=0):
        return x
    axes = tuple(sorted({axis_in(axis, x.type.rank) for axis in listed or range(x.type.rank)}))
    if node.proto.op_type == "ReduceLogSumExp":
        wide = node.network.logsumexp(x, axes, keepdims=bool(node.attribute("keepdims", default=1)), name=node.name)
        return wide if wide.type.dtype == x.type.dtype else node.network.cast(wide, x.type.dtype, name=node.name)
    layer = layers.Reduce(node.proto.op_type.removeprefix("Reduce").lower(), axes)
    return _unless_kept(node, add_layer(node.network, layer, node.name, x), axes)


@converts("ArgMax")
def _arg_max(node: Node) -> Tensor:
    x = _numbers(node)
    axis, last = axis_in(node.attribute("axis", default=0), x.type.rank), node.attribute("select_last_index", default=0)
    return _unless_kept(node, add_layer(node.network, layers.Order(axis, 1, last=bool(last)), node.name, x), (axis,))


@converts("TopK")
def _top_k(node: Node) -> list[Tensor]:
    """`k` is an attribute until opset 10. Sorted results also suit a node that leaves their order open."""
    x, k = _numbers(node), node.attribute("k") if node.value(1) is None else node.integer(1)
    axis, largest = axis_in(node.attribute("axis", default=-1), x.type.rank), node.attribute("largest", default=1)
    indices = add_layer(node.network, layers.Order(axis, k, bool(largest)), node.name, x)
    return [add_layer(node.network, layers.GatherElements((None, None), axis), node.name, x, indices), indices]


@converts("GatherElements", since=11)
def _gather_elements(node: Node) -> Tensor:
    axis, (constants, sources) = axis_in(node.attribute("axis", default=0), _rank(node)), _operands(node, 2)
    return add_layer(node.network, layers.GatherElements(constants, axis), node.name, *sources)


@converts("Gather")
def _gather(node: Node) -> Any:
    if all(isinstance(value, np.ndarray) for value in node.values):
        return folding.fold_gather(node)
    axis, (constants, sources) = axis_in(node.attribute("axis", default=0), _rank(node)), _operands(node, 2)
    indices = constants[1]
    if indices is None or indices.size != 1:
        return add_layer(node.network, layers.Gather(constants, axis), node.name, *sources)
    # One index is a slice, which the optimiser can move.
    x, (index,) = node.tensor(), node.integers(1)
    taken = _sliced(node, x, {axis: slice(index, index + 1 or None)}, is_index=True)
    if taken.type.sizes[axis] != 1:
        raise ArgumentError(f"its index {index} is outside axis {axis} of {x.type}")
    sizes = x.type.sizes
    return node.network.reshape(taken, (*sizes[:axis], *indices.shape, *sizes[axis + 1 :]), name=node.name)


@converts("Slice", since=1)
def _slice_by_attributes(node: Node) -> Any:
    starts, ends = node.attribute("starts", "INTS"), node.attribute("ends", "INTS")
    return _slice_along(node, starts, ends, node.attribute("axes", "INTS", None), None)


@converts("Slice", since=10)
def _slice(node: Node) -> Any:
    axes, steps = (None if node.value(position) is None else node.integers(position) for position in (3, 4))
    ends = node.small(2).ravel().tolist() if node.small(2).dtype == object else node.integers(2)
    return _slice_along(node, node.integers(1), ends, axes, steps)


def _slice_along(node: Node, starts: list[int], ends: list[Any], axes: Any, steps: Any) -> Any:
    x = node.small(0) if isinstance(node.value(0), np.ndarray) else node.tensor()
    sizes: Sequence[Size] = x.shape if isinstance(x, np.ndarray) else x.type.sizes
    axes, steps = range(len(starts)) if axes is None else axes, [1] * len(starts) if steps is None else steps
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ArgumentError("it needs as many starts, ends, axes and steps, and no step of 0")
    slices = {}
    for start, end, given, step in zip(starts, ends, axes, steps):
        axis = axis_in(given, len(sizes))
        size = sizes[axis]
        if isinstance(end, Varying) and end != size:
            raise ArgumentError("its end must be a constant, or the size of that axis")
        if isinstance(size, Varying):
            slices[axis] = slice(start, None if end == size or end >= _BEYOND_ANY_END else end, step)
        else:  # going backwards from before the first entry, ONNX takes that entry, where Python takes none
            slices[axis] = slice(max(start, -size), end, step)
    if isinstance(x, Tensor):
        return _sliced(node, x, slices)
    return folding.settled(x[tuple(slices.get(axis, slice(None)) for axis in range(x.ndim))])


def _sliced(node: Node, x: Tensor, slices: dict[int, slice], is_index: bool = False) -> Tensor:
    layer = layers.Slice(tuple(slices.get(axis, slice(None)) for axis in range(x.type.rank)), is_index)
    return add_layer(node.network, layer, node.name, x)


def _operands(node: Node, count: int) -> tuple[tuple[Any, ...], list[Tensor]]:
    """The `constants` of a layer, and its sources."""
    values = [node.value(i) if isinstance(node.value(i), np.ndarray) else node.tensor(i) for i in range(count)]
    if any(isinstance(value, np.ndarray) and value.dtype == object for value in values):
        raise ArgumentError("its inputs must not depend on a size that varies")
    sources = [value for value in values if isinstance(value, Tensor)] or [node.tensor()]
    return tuple(None if isinstance(value, Tensor) else value for value in values), sources


def _rank(node: Node) -> int:
    return int(node.value(0).ndim) if isinstance(node.value(0), np.ndarray) else node.tensor().type.rank


def _numbers(node: Node) -> Tensor:
    if node.tensor().type.dtype == BOOL:
        raise ArgumentError("its input 0 is bool, but it takes numbers")
    return node.tensor()


def _unless_kept(node: Node, result: Tensor, axes: Sequence[int]) -> Tensor:
    if node.attribute("keepdims", default=1):
        return result
    sizes = [size for axis, size in enumerate(result.type.sizes) if axis not in axes]
    return node.network.reshape(result, sizes, name=node.name)
