"""The rule that frees a linear layer from the two reshapes around it, as in GPT-2. It can then take its residual."""

from __future__ import annotations

import onnx_ir as ir

from ...nodes import input_of
from ..editor import Editor
from ..rule import Declined, Rule
from .products import find_product
from .rule import check


def _unflatten(editor: Editor, node: ir.Node) -> str | None:
    shapes, flatten = editor.facts.shapes, editor.producer(input_of(node, 0), "Reshape")
    try:
        product = None if flatten is None else find_product(editor, node)
        if flatten is None or product is None or product.factor != 1:
            return None
        check(editor, product)
    except Declined:
        return None  # the rule for linear layers says why
    biases = [] if product.bias is None else [editor.context.store(product.bias)]
    add = editor.only_reader(node.outputs[0], "Add")  # a quantizer takes the bias out of a Gemm
    biases += [input_of(add, 1)] if add else []
    unflatten, before = editor.only_reader((add or node).outputs[0], "Reshape"), shapes.get(flatten.inputs[0], ())
    if unflatten is None or before[-1:] != (product.inputs,):
        return None
    if shapes.get(unflatten.outputs[0]) != (*before[:-1], product.outputs):
        return None
    if any(shapes.get(bias) != (product.outputs,) for bias in biases):
        return None

    new = [editor.new_node("Transpose", [product.matrix])] if product.is_transposed else []
    new.append(editor.new_node("MatMul", [flatten.inputs[0], new[0].outputs[0] if new else product.matrix]))
    for bias in biases:
        new.append(editor.new_node("Add", [new[-1].outputs[0], bias]))
    editor.replace(unflatten, new)
    return ""


RULE = Rule(("MatMul", "Gemm"), "taken", _unflatten)
