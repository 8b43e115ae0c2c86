"""Large constants, which a model may store in one form and convert before it uses them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.arrays import HostArray
from ..dtypes import dtype_of
from ..nodes import attribute_of, operator_of
from ..shapes.evaluation import Evaluation
from ..shapes.layouts import axis_in, slices_of
from .editor import Editor, Value
from .rule import Declined

MAX_STEPS = 32  # from what is stored to what is used


def is_constant(editor: Editor, value: Value) -> bool:
    """Whether `read_constant` can give it. It may come from an outer graph."""
    pending = [value]
    for _ in range(MAX_STEPS):
        value = pending.pop()
        if value not in editor.facts.constants:
            node = None if value is None else value.producer()
            if node is None or operator_of(node) not in _STEPS or not node.inputs:
                return False
            pending += filter(None, node.inputs)
        if not pending:
            return True
    return False


def read_constant(editor: Editor, value: Value) -> HostArray:
    """Nothing keeps the result, so only one weight at a time is in memory as floats."""
    if value in editor.facts.constants:
        return editor.context.file.read(editor.facts.constants[value], counts=False)
    node = value.producer()
    inputs = [None if each is None else read_constant(editor, each) for each in node.inputs]
    with np.errstate(all="ignore"):
        return np.asarray(_STEPS[node.op_type](node, *inputs))


def _cast(node: ir.Node, x: Any) -> Any:
    dtype = dtype_of(attribute_of(node, "to"))
    if dtype not in (np.float16, np.float32, np.float64) and dtype != x.dtype:
        raise Declined(f"its constant is cast to {dtype}")
    return x.astype(dtype, copy=False)


def _reshape(node: ir.Node, x: Any, shape: Any = None) -> Any:
    sizes = attribute_of(node, "shape", "INTS") if shape is None else shape.tolist()
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(sizes)] if x.size else sizes)


def _slice(node: ir.Node, x: Any, *bounds: Any) -> Any:
    return x[slices_of(Evaluation(node, [x, *bounds], None), x.shape)]  # type: ignore[arg-type]


def _dequantize(node: ir.Node, steps: Any, scale: Any, zero_point: Any = None) -> Any:
    if attribute_of(node, "block_size", default=0) or steps.dtype not in (np.int8, np.uint8):
        raise Declined("its constant is quantized in blocks, or not to 8-bit integers")

    def along_axis(array: Any) -> Any:
        if array.size == 1:
            return array.reshape(())
        return array.reshape(-1, *[1] * (steps.ndim - 1 - axis_in(attribute_of(node, "axis", default=1), steps.ndim)))

    reals = steps.astype(np.float32) - (0 if zero_point is None else along_axis(zero_point))
    return reals * along_axis(scale)


_STEPS: dict[str, Callable[..., Any]] = {
    "Identity": lambda node, x: x,
    "Transpose": lambda node, x: x.transpose(attribute_of(node, "perm", "INTS", None)),
    "Reshape": _reshape,
    "Slice": _slice,
    "Cast": _cast,
    "Sub": lambda node, a, b: a - b,
    "Mul": lambda node, a, b: a * b,
    "DequantizeLinear": _dequantize,
}
