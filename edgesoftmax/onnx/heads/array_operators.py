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
from ...graph.structure import Tensor
from ..shapes.layouts import axis_in, listed_axes, slices_of
from .operators import floats
from .registry import Conversion, converts


@converts("Add", "Sub", "Equal", "And", "Or", since=7)
@converts("Not")
def _pointwise(node: Conversion) -> Any:
    constants, sources = _operands(node, len(node.values))
    return add_layer(node.network, layers.Pointwise(constants, node.operator.lower()), node.name, *sources)


@converts("Mul", "Div", since=7)
def _product(node: Conversion) -> Any:
    """By one constant number, it is a scale, which may become a beta."""
    divides = node.operator == "Div"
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
def _is_infinite(node: Conversion) -> _Infinities | None:
    both = node.attribute("detect_negative", default=1) and node.attribute("detect_positive", default=1)
    return _Infinities(floats(node)) if both else None


@converts("Where", since=9)
def _where(node: Conversion) -> Any:
    """`Where(IsInf(x), x, x * c)` is how a negative or zero beta is exported, and the only use of IsInf."""
    condition, x, scaled = node.value(0), node.value(1), node.value(2)
    if not isinstance(condition, _Infinities):
        return _pointwise(node)
    if condition.of is x and isinstance(scaled, Tensor) and isinstance(scaled.layer, Scale) and scaled.sources[0] is x:
        return add_layer(node.network, Scale(scaled.layer.factor, keeps_infinities=True), node.name, x)
    raise ArgumentError("this use of Where with IsInf is not supported")


@converts("Expand", since=8)
def _expand(node: Conversion) -> Any:
    sizes = tuple(node.sizes(1))
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ArgumentError("its shape has a negative size")
    return add_layer(node.network, layers.Expand(sizes), node.name, node.tensor())


@converts("ReduceMax", "ReduceSum", "ReduceLogSumExp")
def _reduce(node: Conversion) -> Tensor:
    x, listed = floats(node), listed_axes(node)
    if not listed and node.attribute("noop_with_empty_axes", default=0):
        return x
    axes = tuple(sorted({axis_in(axis, x.type.rank) for axis in listed or range(x.type.rank)}))
    if node.operator == "ReduceLogSumExp":
        wide = node.network.logsumexp(x, axes, keepdims=bool(node.attribute("keepdims", default=1)), name=node.name)
        return wide if wide.type.dtype == x.type.dtype else node.network.cast(wide, x.type.dtype, name=node.name)
    layer = layers.Reduce(node.operator.removeprefix("Reduce").lower(), axes)
    return _unless_kept(node, add_layer(node.network, layer, node.name, x), axes)


@converts("ArgMax")
def _arg_max(node: Conversion) -> Tensor:
    x = _numbers(node)
    axis, last = axis_in(node.attribute("axis", default=0), x.type.rank), node.attribute("select_last_index", default=0)
    return _unless_kept(node, add_layer(node.network, layers.Order(axis, 1, last=bool(last)), node.name, x), (axis,))


@converts("TopK")
def _top_k(node: Conversion) -> list[Tensor]:
    """`k` is an attribute until opset 10. Sorted results also suit a node that leaves their order open."""
    x, k = _numbers(node), node.attribute("k") if node.value(1) is None else node.integer(1)
    axis, largest = axis_in(node.attribute("axis", default=-1), x.type.rank), node.attribute("largest", default=1)
    indices = add_layer(node.network, layers.Order(axis, k, bool(largest)), node.name, x)
    return [add_layer(node.network, layers.GatherElements((None, None), axis), node.name, x, indices), indices]


@converts("GatherElements", since=11)
def _gather_elements(node: Conversion) -> Tensor:
    axis, (constants, sources) = axis_in(node.attribute("axis", default=0), _rank(node)), _operands(node, 2)
    return add_layer(node.network, layers.GatherElements(constants, axis), node.name, *sources)


@converts("Gather")
def _gather(node: Conversion) -> Any:
    axis, (constants, sources) = axis_in(node.attribute("axis", default=0), _rank(node)), _operands(node, 2)
    indices = constants[1]
    if indices is None or indices.size != 1:
        return add_layer(node.network, layers.Gather(constants, axis), node.name, *sources)
    # One index is a slice, which the optimiser can move.
    x, (index,) = node.tensor(), node.integers(1)
    slices = tuple(slice(index, index + 1 or None) if each == axis else slice(None) for each in range(x.type.rank))
    taken = add_layer(node.network, layers.Slice(slices, True), node.name, x)
    if taken.type.sizes[axis] != 1:
        raise ArgumentError(f"its index {index} is outside axis {axis} of {x.type}")
    sizes = x.type.sizes
    return node.network.reshape(taken, (*sizes[:axis], *indices.shape, *sizes[axis + 1 :]), name=node.name)


@converts("Slice", since=10)
@converts("Slice")
def _slice(node: Conversion) -> Tensor:
    x = node.tensor()
    return add_layer(node.network, layers.Slice(slices_of(node, x.type.sizes), False), node.name, x)


def _operands(node: Conversion, count: int) -> tuple[tuple[Any, ...], list[Tensor]]:
    """The `constants` of a layer, and its sources."""
    values = [node.value(i) if isinstance(node.value(i), np.ndarray) else node.tensor(i) for i in range(count)]
    if any(isinstance(value, np.ndarray) and value.dtype == object for value in values):
        raise ArgumentError("its inputs must not depend on a size that varies")
    sources = [value for value in values if isinstance(value, Tensor)] or [node.tensor()]
    return tuple(None if isinstance(value, Tensor) else value for value in values), sources


def _rank(node: Conversion) -> int:
    return int(node.value(0).ndim) if isinstance(node.value(0), np.ndarray) else node.tensor().type.rank


def _numbers(node: Conversion) -> Tensor:
    if node.tensor().type.dtype == BOOL:
        raise ArgumentError("its input 0 is bool, but it takes numbers")
    return node.tensor()


def _unless_kept(node: Conversion, result: Tensor, axes: Sequence[int]) -> Tensor:
    if node.attribute("keepdims", default=1):
        return result
    sizes = [size for axis, size in enumerate(result.type.sizes) if axis not in axes]
    return node.network.reshape(result, sizes, name=node.name)
