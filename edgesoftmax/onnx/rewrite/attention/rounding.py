"""The rule that lets our attention compute floats in 8 bits."""

from __future__ import annotations

import onnx_ir as ir

from ...nodes import attribute_of
from ...session import DOMAIN, VERSION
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
    editor.approximate(node, [editor.new_own_node("Attention", node.inputs, attributes)])
    return "attention in 8 bits"


RULE = Rule((f"{DOMAIN}.EdgeAttention",), "taken", _round)
