"""The rule that turns a dynamically quantized product into a float one, for the later rules to take.

Its weights stay stored as they are, and nodes on constants dequantize them. If no later rule takes the product, ONNX
Runtime computes those nodes once, as it loads the model.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ..nodes import MICROSOFT, attribute_of, input_of, operator_of
from .constants import is_constant, read_constant
from .editor import BYTE_TYPES, Editor, Value
from .rule import Rule


class _Floats:
    """The new nodes."""

    def __init__(self, editor: Editor) -> None:
        self.editor, self.nodes = editor, list[ir.Node]()

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        self.nodes.append(self.editor.new_node(operator, inputs, attributes))
        return self.nodes[-1].outputs[0]

    def dequantize(self, steps: Value, scale: Value, zero_point: Value) -> Value:
        reals = self.add("Cast", steps, to=ir.DataType.FLOAT.value)
        if zero_point is not None:
            reals = self.add("Sub", reals, self.add("Cast", zero_point, to=ir.DataType.FLOAT.value))
        return self.add("Mul", reals, scale)

    def linear(self, x: Value, matrix: Value, bias: Value) -> None:
        y = self.add("MatMul", x, matrix)
        if bias is not None:
            self.add("Add", y, bias)


def _dequantize(editor: Editor, node: ir.Node) -> str | None:
    floats = _Floats(editor)
    last = _FORMS[operator_of(node)](editor, node, floats)
    if last is None:
        return None
    editor.replace(last, floats.nodes)
    return ""


def _are_weights(editor: Editor, steps: Value, scale: Value, zero_point: Value) -> bool:
    """A constant matrix of bytes, with a scale and a zero point for all of it or for each column."""
    facts, given = editor.facts, [scale, *filter(None, [zero_point])]
    shape = facts.shapes.get(steps, ())
    return (
        all(is_constant(editor, value) for value in (steps, *given))
        and (len(shape), facts.types.get(scale)) == (2, ir.DataType.FLOAT)
        and facts.types.get(steps) in BYTE_TYPES
        and all(facts.shapes.get(value) in ((), (1,), shape[1:]) for value in given)
    )


def _real_input(editor: Editor, steps: Value, scale: Value, zero_point: Value) -> Value | None:
    quantizer = editor.producer(steps, "DynamicQuantizeLinear")
    return quantizer.inputs[0] if quantizer and tuple(quantizer.outputs) == (steps, scale, zero_point) else None


def _integer_product(editor: Editor, product: ir.Node, floats: _Floats) -> ir.Node | None:
    """As quantize_dynamic writes it: Cast(MatMulInteger(x, w)) * (x's scale * w's scale)."""
    x_steps, steps, x_zero_point, zero_point = (input_of(product, position) for position in range(4))
    cast = editor.only_reader(product.outputs[0], "Cast")
    last = editor.readers(cast.outputs[0])[:1] if cast else []
    if not cast or not last or operator_of(last[0]) != "Mul":
        return None
    scales = editor.producer(last[0].inputs[last[0].inputs[0] is cast.outputs[0]], "Mul")
    for x_scale, scale in (tuple(scales.inputs), tuple(scales.inputs)[::-1]) if scales else ():
        x = _real_input(editor, x_steps, x_scale, x_zero_point)
        if x is not None and _are_weights(editor, steps, scale, zero_point):
            floats.linear(x, floats.dequantize(steps, scale, zero_point), None)
            return last[0]
    return None


def _integer_product_to_float(editor: Editor, node: ir.Node, floats: _Floats) -> ir.Node | None:
    x_steps, steps, x_scale, scale, x_zero_point, zero_point, bias = (input_of(node, at) for at in range(7))
    x = _real_input(editor, x_steps, x_scale, x_zero_point)
    if x is None or not _are_weights(editor, steps, scale, zero_point):
        return None
    floats.linear(x, floats.dequantize(steps, scale, zero_point), bias)
    return node


def _dynamic_product(editor: Editor, node: ir.Node, floats: _Floats) -> ir.Node | None:
    x, steps, scale, zero_point, bias = (input_of(node, position) for position in range(5))
    if not _are_weights(editor, steps, scale, zero_point):
        return None
    floats.linear(x, floats.dequantize(steps, scale, zero_point), bias)
    return node


def _attention(editor: Editor, node: ir.Node, floats: _Floats) -> ir.Node | None:
    x_steps, steps, bias, x_scale, scale, mask, x_zero_point, zero_point, past = (input_of(node, at) for at in range(9))
    x = _real_input(editor, x_steps, x_scale, x_zero_point)
    if x is None or not _are_weights(editor, steps, scale, zero_point):
        return None
    inputs = [x, floats.dequantize(steps, scale, zero_point), bias, mask, past]
    floats.nodes.append(editor.new_node(f"{MICROSOFT}.Attention", inputs, node.attributes, len(node.outputs)))
    return node


def _blocked_product(editor: Editor, node: ir.Node, floats: _Floats) -> ir.Node | None:
    """MatMulNBits, whose weights are outputs x blocks x inputs. With fewer bits, ours would be larger."""
    x, steps, scales, zero_points, groups, bias = (input_of(node, position) for position in range(6))
    inputs, outputs, block = (attribute_of(node, name) for name in ("K", "N", "block_size"))
    if attribute_of(node, "bits", default=4) != 8 or groups is not None or block < 1:
        return None
    if editor.facts.types.get(scales) != ir.DataType.FLOAT or not all(
        is_constant(editor, value) for value in (steps, scales, *filter(None, [zero_points]))
    ):
        return None

    def stored(value: Value, *shape: int) -> Value:
        return editor.context.store(read_constant(editor, value).reshape(outputs, -(-inputs // block), *shape))

    zero_point = editor.context.store(np.array(128, np.uint8)) if zero_points is None else stored(zero_points, 1)
    blocks = floats.dequantize(stored(steps, block), stored(scales, 1), zero_point)
    rows = floats.add("Reshape", blocks, editor.context.store(np.array([outputs, -1], np.int64)))
    if inputs % block:
        rows = floats.add("Slice", rows, *(editor.context.store(np.array([n], np.int64)) for n in (0, inputs, 1)))
    floats.linear(x, floats.add("Transpose", rows), bias)
    return node


_FORMS: dict[str, Callable[[Editor, ir.Node, _Floats], Any]] = {
    "MatMulInteger": _integer_product,
    f"{MICROSOFT}.MatMulIntegerToFloat": _integer_product_to_float,
    f"{MICROSOFT}.DynamicQuantizeMatMul": _dynamic_product,
    f"{MICROSOFT}.QAttention": _attention,
    f"{MICROSOFT}.MatMulNBits": _blocked_product,
}

RULE = Rule(tuple(_FORMS), "taken", _dequantize)
