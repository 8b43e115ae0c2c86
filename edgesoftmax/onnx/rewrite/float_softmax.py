"""The rule for a float32 softmax that stands alone."""

from __future__ import annotations

import math

import onnx_ir as ir

from .attention.chains import touches_a_product
from .editor import Editor
from .rule import Declined, Rule, require_last_axis

# A call of a custom operator costs about 2 microseconds, which our float kernels win back only on this many elements.
LEAST_FLOATS = 32768
UNKNOWN_SIZE = 16  # what a size that varies counts as


def _replace(editor: Editor, softmax: ir.Node) -> str:
    require_last_axis(editor, softmax)
    if softmax.op_type == "Softmax" and touches_a_product(editor, softmax):
        raise Declined("ONNX Runtime may have a fusion of its own for this chain")
    if editor.facts.types.get(softmax.inputs[0]) != ir.DataType.FLOAT:
        raise Declined("it is not known to be float32, or 8-bit with constant scales")
    shape = editor.facts.shapes.get(softmax.inputs[0], (LEAST_FLOATS,))
    if math.prod(size if isinstance(size, int) else UNKNOWN_SIZE for size in shape) < LEAST_FLOATS:
        raise Declined("it is too small to gain")
    editor.replace(softmax, [editor.new_own_node(softmax.op_type, softmax.inputs, {"beta": 1.0})])
    return f"float32 {softmax.op_type}"


RULE = Rule(("Softmax", "LogSoftmax"), "replaced", _replace)
