"""The rule that joins linear layers on one input, such as q, k and v, so that it is rounded once."""

from __future__ import annotations

import onnx_ir as ir

from ...nodes import attribute_of, input_of, operator_of
from ...session import DOMAIN, MAX_JOINED_LAYERS
from ..editor import Editor
from ..rule import Rule

LINEAR = f"{DOMAIN}.EdgeLinear"


def _join(editor: Editor, first: ir.Node) -> str | None:
    if not _may_join(editor, first):
        return None
    x = first.inputs[0]
    others = [node for node in editor.readers(x) if node is not first and _may_join(editor, node)]
    layers = [first, *others][:MAX_JOINED_LAYERS]
    if len(layers) == 1:
        return None
    inputs = [x, None, *(input_of(node, position) for node in layers for position in (2, 3))]
    attributes = {name: [attribute_of(node, name, "INTS")[0] for node in layers] for name in ("outputs", "activations")}
    joined = editor.new_own_node("Linear", inputs, {"inputs": attribute_of(first, "inputs"), **attributes}, len(layers))
    editor.insert_before(first, [joined])
    for node, result in zip(layers, joined.outputs):
        editor.replace(node, [], [result])
    return ""


RULE = Rule((LINEAR,), "taken", _join)


def _may_join(editor: Editor, node: ir.Node) -> bool:
    """It must need nothing that comes later than its input."""
    if operator_of(node) != LINEAR or len(node.outputs) != 1 or input_of(node, 1) is not None:
        return False
    return all(value is None or value.is_initializer() for value in node.inputs[2:])
