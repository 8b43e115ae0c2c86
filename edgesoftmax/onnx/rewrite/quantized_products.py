"""The rule that turns a dynamically quantized product into a float one, for the later rules to take.

Its weights stay stored as they are, and nodes on constants dequantize them. If no later rule takes the product, ONNX
Runtime computes those nodes once, as it loads the model.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import onnx_ir as ir

from ..nodes import MICROSOFT, attribute_of, input_of, operator_of
from .constants import is_constant
from .editor import BYTE_TYPES, Editor, Value
from .linear.products import require_large
from .new_nodes import NewNodes
from .rule import Rule


def _dequantize(editor: Editor, node: ir.Node) -> str | None:
    new = NewNodes(editor)
    last = _FORMS[operator_of(node)](editor, node, new)
    if last is None:
        return None
    if not editor.choices.is_careful:  # in float, a product that we will not take would be slower than it is
        require_large(*_size_of(editor, node))
    editor.replace(last, new.nodes)
    return ""


def _reals(new: NewNodes, steps: Any, scale: Any, zero_point: Any) -> Value:
    reals = new.add("Cast", steps, to=ir.DataType.FLOAT.value)
    if zero_point is not None:
        reals = new.add("Sub", reals, new.add("Cast", zero_point, to=ir.DataType.FLOAT.value))
    return new.add("Mul", reals, scale)


def _linear(new: NewNodes, x: Value, matrix: Value, bias: Value) -> None:
    y = new.add("MatMul", x, matrix)
    if bias is not None:
        new.add("Add", y, bias)


def _size_of(editor: Editor, node: ir.Node) -> Any:
    """Its inputs and its outputs."""
    if node.op_type == "MatMulNBits":
        return attribute_of(node, "K"), attribute_of(node, "N")
    shape: Any = editor.facts.shapes[node.inputs[1]]
    inputs, outputs = shape
    return inputs, outputs // 3 if node.op_type == "QAttention" else outputs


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


def _integer_product(editor: Editor, product: ir.Node, new: NewNodes) -> ir.Node | None:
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
            _linear(new, x, _reals(new, steps, scale, zero_point), None)
            return last[0]
    return None


def _integer_product_to_float(editor: Editor, node: ir.Node, new: NewNodes) -> ir.Node | None:
    x_steps, steps, x_scale, scale, x_zero_point, zero_point, bias = (input_of(node, at) for at in range(7))
    x = _real_input(editor, x_steps, x_scale, x_zero_point)
    if x is None or not _are_weights(editor, steps, scale, zero_point):
        return None
    _linear(new, x, _reals(new, steps, scale, zero_point), bias)
    return node


def _dynamic_product(editor: Editor, node: ir.Node, new: NewNodes) -> ir.Node | None:
    x, steps, scale, zero_point, bias = (input_of(node, position) for position in range(5))
    if not _are_weights(editor, steps, scale, zero_point):
        return None
    _linear(new, x, _reals(new, steps, scale, zero_point), bias)
    return node


def _attention(editor: Editor, node: ir.Node, new: NewNodes) -> ir.Node | None:
    x_steps, steps, bias, x_scale, scale, mask, x_zero_point, zero_point, past = (input_of(node, at) for at in range(9))
    x = _real_input(editor, x_steps, x_scale, x_zero_point)
    if x is None or not _are_weights(editor, steps, scale, zero_point):
        return None
    inputs = [x, _reals(new, steps, scale, zero_point), bias, mask, past]
    new.nodes.append(editor.new_node(f"{MICROSOFT}.Attention", inputs, node.attributes, len(node.outputs)))
    return node


def _blocked_product(editor: Editor, node: ir.Node, new: NewNodes) -> ir.Node | None:
    """MatMulNBits, whose weights are outputs x blocks x inputs. With fewer bits, ours would be larger."""
    x, steps, scales, zero_points, groups, bias = (input_of(node, position) for position in range(6))
    inputs, outputs, block = (attribute_of(node, name) for name in ("K", "N", "block_size"))
    if attribute_of(node, "bits", default=4) != 8 or groups is not None or block < 1:
        return None
    if editor.facts.types.get(scales) != ir.DataType.FLOAT or not all(
        is_constant(editor, value) for value in (steps, scales, *filter(None, [zero_points]))
    ):
        return None

    def by_block(value: Value, size: int) -> Value:
        return new.add("Reshape", value, [outputs, -(-inputs // block), size])

    zero_point = 128 if zero_points is None else by_block(zero_points, 1)
    blocks = _reals(new, by_block(steps, block), by_block(scales, 1), zero_point)
    rows = new.add("Reshape", blocks, [outputs, -1])
    if inputs % block:
        rows = new.add("Slice", rows, [0], [inputs], [1])
    _linear(new, x, new.add("Transpose", rows), bias)
    return node


_FORMS: dict[str, Callable[[Editor, ir.Node, NewNodes], Any]] = {
    "MatMulInteger": _integer_product,
    f"{MICROSOFT}.MatMulIntegerToFloat": _integer_product_to_float,
    f"{MICROSOFT}.DynamicQuantizeMatMul": _dynamic_product,
    f"{MICROSOFT}.QAttention": _attention,
    f"{MICROSOFT}.MatMulNBits": _blocked_product,
}

RULE = Rule(tuple(_FORMS), "taken", _dequantize)
