"""What the operators that only move elements make of a shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...core.errors import ArgumentError
from ...graph.sizes import Size, Varying, product
from .evaluation import Evaluation

_BEYOND_ANY_END = 2**31 - 1  # exporters write this or more for "to the end"


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ArgumentError(f"axis {axis} is outside the range [{-rank}, {rank - 1}] for rank {rank}")
    return axis % rank


def listed_axes(node: Evaluation) -> list[int] | None:
    """An attribute until opset 13, and an input from then on."""
    return node.attribute("axes", "INTS", None) if node.value(1) is None else node.integers(1)


def _reshape(node: Evaluation, sizes: Sequence[Size]) -> list[Size]:
    """The shape is an attribute until opset 5. A 0 stands for the input's size there, unless `allowzero` is set."""
    shape = node.attribute("shape", "INTS") if node.value(1) is None else node.sizes(1)
    if node.attribute("allowzero", default=0):
        return list(shape)
    if 0 in shape[len(sizes) :]:
        raise ArgumentError(f"its shape has a 0 past the input's rank of {len(sizes)}")
    return [sizes[axis] if size == 0 else size for axis, size in enumerate(shape)]


def _flatten(node: Evaluation, sizes: Sequence[Size]) -> list[Size]:
    axis = node.attribute("axis", default=1)
    axis = axis if axis == len(sizes) else axis_in(axis, len(sizes))
    return [product(sizes[:axis]), product(sizes[axis:])]


def _squeeze(node: Evaluation, sizes: Sequence[Size]) -> list[Size]:
    axes = listed_axes(node)
    if axes == []:
        raise ArgumentError("its axes are an empty list, which runtimes read in different ways; list them")
    if axes is None and not all(isinstance(size, int) for size in sizes):
        raise ArgumentError("its rank would depend on a size that varies; give it axes")
    dropped = [axis for axis, size in enumerate(sizes) if size == 1] if axes is None else axes
    dropped = [axis_in(axis, len(sizes)) for axis in dropped]
    return [size for axis, size in enumerate(sizes) if axis not in dropped]


def _unsqueeze(node: Evaluation, sizes: Sequence[Size]) -> list[Size]:
    result, axes = list(sizes), listed_axes(node) or []
    for axis in sorted(axis_in(axis, len(sizes) + len(axes)) for axis in axes):
        result.insert(axis, 1)
    return result


RESHAPES: dict[str, Callable[[Evaluation, Sequence[Size]], list[Size]]] = {
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
}
"""Each gives the new sizes from the old ones. One of them may be -1, for what is left."""


def slices_of(node: Evaluation, sizes: Sequence[Size]) -> tuple[slice, ...]:
    """What a Slice takes of each axis. Its bounds are attributes until opset 10."""
    if node.value(1) is None:
        starts, ends = node.attribute("starts", "INTS"), node.attribute("ends", "INTS")
        axes, steps = node.attribute("axes", "INTS", None), None
    else:
        starts, ends = node.integers(1), node.sizes(2)
        axes, steps = (None if node.value(position) is None else node.integers(position) for position in (3, 4))
    axes, steps = range(len(starts)) if axes is None else axes, [1] * len(starts) if steps is None else steps
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ArgumentError("it needs as many starts, ends, axes and steps, and no step of 0")
    slices = [slice(None)] * len(sizes)
    for start, end, given, step in zip(starts, ends, axes, steps):
        axis = axis_in(given, len(sizes))
        size = sizes[axis]
        if isinstance(end, Varying) and end != size:
            raise ArgumentError("its end must be a constant, or the size of that axis")
        if isinstance(size, Varying):
            slices[axis] = slice(start, None if end == size or end >= _BEYOND_ANY_END else end, step)
        else:  # going backwards from before the first entry, ONNX takes that entry, where Python takes none
            slices[axis] = slice(max(start, -size), end, step)
    return tuple(slices)
