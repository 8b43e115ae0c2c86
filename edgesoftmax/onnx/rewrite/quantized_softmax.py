"""The rule for a softmax that goes from 8 bits to the same type."""

from __future__ import annotations

import onnx_ir as ir

from ..nodes import input_of, operator_of
from .editor import BYTE_TYPES, Editor
from .rule import QLINEAR_SOFTMAX, Declined, Rule, require_last_axis


def _replace(editor: Editor, softmax: ir.Node) -> str | None:
    require_last_axis(editor, softmax)
    if operator_of(softmax) == QLINEAR_SOFTMAX:
        operator, first, last = "Softmax", softmax, softmax
        x, y = (editor.steps_from(first.inputs[0], first.inputs[at], input_of(first, at + 1)) for at in (1, 3))
    else:
        before = editor.producer(softmax.inputs[0], "DequantizeLinear")
        after = editor.only_reader(softmax.outputs[0], "QuantizeLinear")
        if before is None or after is None:
            return None
        operator, first, last = softmax.op_type, before, after
        x, y = editor.steps(before), editor.steps(after)
    if x is None or y is None or x.type != y.type or x.type not in BYTE_TYPES:
        raise Declined("its input and its output are not of one 8-bit type, with constant scales")
    attributes = {"beta": 1.0, **x.attributes("x"), **y.attributes("y")}
    editor.replace(last, [editor.new_own_node(operator, first.inputs[:1], attributes)])
    return f"{x.type.numpy()} {operator}"


RULE = Rule(("Softmax", "LogSoftmax", QLINEAR_SOFTMAX), "replaced", _replace)
