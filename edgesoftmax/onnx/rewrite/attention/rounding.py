"""The rule that lets our attention compute floats in 8 bits."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ...nodes import attribute_of, input_of
from ...session import DOMAIN, VERSION
from ..constants import is_constant, read_constant
from ..editor import BYTE_TYPES, Editor
from ..rule import Declined, Rule, require_int8

LEAST_DEPTH, LEAST_KEYS = 16, 40  # below either, the kernels keep to floats


def _round(editor: Editor, node: ir.Node) -> str | None:
    facts, operands = editor.facts, node.inputs[:3]
    if attribute_of(node, "int8", default=0) or all(facts.types.get(value) in BYTE_TYPES for value in operands):
        return None
    shape = facts.shapes.get(node.inputs[1])
    sizes = [shape[axis] for axis in attribute_of(node, "k_axes", "INTS", range(len(shape)))[-2:]] if shape else []
    if any(isinstance(size, int) and size < least for size, least in zip(sizes, (LEAST_KEYS, LEAST_DEPTH))):
        raise Declined("it is too small to gain")
    require_int8(editor)
    attributes = {**node.attributes, "version": VERSION, "int8": 1}
    keys = _keys_without_bias(editor, node)
    inputs = [node.inputs[0], keys[0].outputs[0] if keys else node.inputs[1], *node.inputs[2:]]
    editor.approximate(node, [*keys, editor.new_own_node("Attention", inputs, attributes)])
    return "attention in 8 bits"


RULE = Rule((f"{DOMAIN}.EdgeAttention",), "taken", _round)


def _keys_without_bias(editor: Editor, node: ir.Node) -> list[ir.Node]:
    """The node that gives them, if there can be one.

    The bias of the keys adds the same to all of a query's scores, so the softmax ignores it. But it can be many times
    the size of the rest, and would then use up most of the 8 bits.
    """
    has_fills = input_of(node, 4) is not None and not attribute_of(node, "excludes", default=0)
    if has_fills or any(name.startswith(("product_", "score_")) for name in node.attributes):
        return []
    shapes, reshape = editor.facts.shapes, editor.producer(node.inputs[1], "Reshape")
    add = reshape and editor.producer(reshape.inputs[0], "Add")
    if not reshape or not add or not _serves_only(editor, reshape, node) or not _serves_only(editor, add, reshape):
        return []
    rows, heads = shapes.get(add.outputs[0], ()), shapes.get(reshape.outputs[0], ())
    order = attribute_of(node, "k_axes", "INTS", range(len(heads)))
    if len(rows) < 2 or heads[:-2] != rows[:-1] or order[-2] >= len(rows) - 1:  # each key must be part of one row
        return []
    for y, bias in add.inputs, add.inputs[::-1]:
        if shapes.get(y) == rows and shapes.get(bias) == rows[-1:] and is_constant(editor, bias):
            return [editor.copy_of(reshape, y)] if np.isfinite(read_constant(editor, bias)).all() else []
    return []


def _serves_only(editor: Editor, node: ir.Node, reader: ir.Node) -> bool:
    others = [each for each in editor.readers(node.outputs[0]) if each is not reader and each.op_type != "Shape"]
    return not others and not node.outputs[0].is_graph_output()
