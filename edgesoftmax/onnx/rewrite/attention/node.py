"""Our Attention node, whatever it takes the place of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ...nodes import attribute_of, operator_of
from ..editor import Editor, Steps, Value
from ..rule import Declined
from .factors import Factor

MAX_DEPTH = 512
LOWEST = float(np.finfo(np.float32).min)


def check_depth(depth: Any) -> int:
    if not isinstance(depth, int):
        raise Declined("its depth is not known before a run")
    if not 1 <= depth <= MAX_DEPTH:
        raise Declined(f"its depth is {depth}, and attention takes 1 to {MAX_DEPTH}")
    return depth


def check_beta(beta: float) -> float:
    if not 1e-29 <= abs(beta) <= 1e29:
        raise Declined(f"its scale, {beta:g}, is out of range")
    return beta


def new_attention(
    editor: Editor, factors: Sequence[Factor], addends: Sequence[Value], attributes: dict[str, Any]
) -> list[ir.Node]:
    """It comes last, after the nodes that the factors need. `addends` are the bias and the mask, or fewer."""
    nodes: list[ir.Node] = []
    inputs = []
    for name, factor in zip("qkv", factors):
        own = factor.nodes(editor)
        nodes += own
        inputs.append(own[-1].outputs[0] if own else factor.source)
        attributes = attributes | factor.attributes(name)
    inputs += addends
    while inputs[-1] is None:
        inputs.pop()
    return [*nodes, editor.new_own_node("Attention", inputs, attributes)]


def describe(factors: Sequence[Factor], addends: Sequence[Value]) -> str:
    types = (each.steps.type.numpy().name if each.steps else "float32" for each in factors)
    detail = " with a mask" if any(addends[1:]) else " with a bias" if any(addends) else ""
    return f"{' and '.join(dict.fromkeys(types))} attention{detail}"


def find_last_transpose(editor: Editor, product: ir.Node) -> ir.Node | None:
    """One that attention can do as it writes. A Q/DQ pair before it goes too, if the next Q rounds in the same way."""
    quantize = editor.only_reader(product.outputs[0], "QuantizeLinear")
    dequantize = quantize and editor.only_reader(quantize.outputs[0], "DequantizeLinear")
    transpose = editor.only_reader((dequantize or product).outputs[0], "Transpose")
    order = transpose and attribute_of(transpose, "perm", "INTS", None)
    if not transpose or not order or order[-1] != len(order) - 1:
        return None
    if not quantize or not dequantize:
        return transpose
    steps = editor.steps(quantize)
    return (
        transpose
        if steps and steps == editor.steps(dequantize) and _is_rounded(editor, transpose.outputs[0], steps)
        else None
    )


def _is_rounded(editor: Editor, value: Value, steps: Steps, *, may_reshape: bool = True) -> bool:
    """Whether its values are only ever read through a QuantizeLinear with these steps."""
    return not value.is_graph_output() and all(
        operator_of(node) == "Shape"
        or (operator_of(node) == "QuantizeLinear" and editor.steps(node) == steps)
        or (
            operator_of(node) == "Reshape"
            and may_reshape
            and _is_rounded(editor, node.outputs[0], steps, may_reshape=False)
        )
        for node in editor.readers(value)
    )
