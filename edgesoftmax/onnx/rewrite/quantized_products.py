"""The rule that turns a dynamically quantized product into a float one, for the later rules to take."""

from __future__ import annotations

import onnx_ir as ir

from .editor import Editor
from .rule import Rule


def _dequantize(editor: Editor, node: ir.Node) -> str | None:
    return None


RULE = Rule(("MatMulInteger",), "taken", _dequantize)
