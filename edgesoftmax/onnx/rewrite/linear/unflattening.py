"""The rule that frees a linear layer from the two reshapes around it, as in GPT-2. It can then take its residual."""

from __future__ import annotations

import onnx_ir as ir

from ...nodes import input_of
from ..editor import Editor
from ..new_nodes import NewNodes
from ..rule import Declined, Rule, require_int8
from .products import find_product
from .rule import check


def _unflatten(editor: Editor, node: ir.Node) -> str | None:
    shapes, flatten = editor.facts.shapes, editor.producer(input_of(node, 0), "Reshape")
    try:
        product = None if flatten is None else find_product(editor, node)
        if flatten is None or product is None or product.factor != 1:
            return None
        check(editor, product)
        require_int8(editor)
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

    new = NewNodes(editor)
    matrix = new.add("Transpose", product.matrix) if product.is_transposed else product.matrix
    y = new.add("MatMul", flatten.inputs[0], matrix)
    for bias in biases:
        y = new.add("Add", y, bias)
    editor.replace(unflatten, new.nodes)
    return ""


RULE = Rule(("MatMul", "Gemm"), "taken", _unflatten)
