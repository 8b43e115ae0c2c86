"""A norm in any form, and the node of ours that takes its place."""

from __future__ import annotations

import math
from typing import NamedTuple

import onnx_ir as ir

from ...session import MAX_RANK
from ..editor import Editor, Value
from ..rule import Declined

MOST_EPSILON = 1e29  # the operators refuse 1e30
# Ours takes about half a microsecond longer to call, which it wins back on this many elements.
LEAST_FLOATS = 2048
VARYING_ROWS = 16  # what all the sizes that vary count as, together


class Norm(NamedTuple):
    centres: bool
    """False for an RMS norm."""
    x: Value
    epsilon: float
    weight: Value = None
    bias: Value = None

    @property
    def detail(self) -> str:
        return "layer norm" if self.centres else "RMS norm"


def require_rows(editor: Editor, x: Value, axes: list[int] | None) -> None:
    shape = editor.facts.shapes.get(x)
    if axes != [-1] and not (shape and axes == [len(shape) - 1]):
        raise Declined("it is not known to run along the last axis alone")


def require_epsilon(epsilon: float) -> float:
    if not 0 < epsilon <= MOST_EPSILON:  # with 0, ours gives 0 for a flat row and the source gives NaN
        raise Declined(f"its epsilon is {epsilon:g}")
    return epsilon


def is_row(editor: Editor, value: Value, x: Value, length: int) -> bool:
    """Whether `value` has one entry for each of the `length` columns of `x`, and adds no axis to it."""
    shape, most_axes = editor.facts.shapes.get(value), min(len(editor.facts.shapes.get(x) or [1]), MAX_RANK)
    return shape is not None and shape == (1,) * (len(shape) - 1) + (length,) and len(shape) <= most_axes


def check(editor: Editor, norm: Norm, length: int) -> None:
    """Raises Declined unless ours gives the same for rows of `length`, and sooner."""
    facts, rows = editor.facts, [each for each in (norm.weight, norm.bias) if each is not None]
    if any(facts.types.get(value) != ir.DataType.FLOAT for value in (norm.x, *rows)):
        raise Declined("it is not known to be float32")
    if not all(is_row(editor, value, norm.x, length) for value in rows):
        raise Declined("its weight or its bias is not known to be one row")
    require_epsilon(norm.epsilon)
    leading = facts.shapes.get(norm.x, (None, length))[:-1]
    fixed = [size for size in leading if isinstance(size, int)]
    if math.prod(fixed) * length * (1 if len(fixed) == len(leading) else VARYING_ROWS) < LEAST_FLOATS:
        raise Declined("it is too small to gain")


def new_norm(editor: Editor, norm: Norm) -> ir.Node:
    inputs = [norm.x, norm.weight, norm.bias]
    while inputs[-1] is None:
        inputs.pop()
    return editor.new_own_node("LayerNorm" if norm.centres else "RmsNorm", inputs, {"epsilon": norm.epsilon})
