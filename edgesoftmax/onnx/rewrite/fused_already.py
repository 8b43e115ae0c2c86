"""The rule for a node that is one fused operator already. It changes none, so that the report can say why."""

from __future__ import annotations

from typing import NoReturn

import onnx_ir as ir

from ..nodes import MICROSOFT
from ..session import DOMAIN
from .editor import Editor
from .rule import Declined, Rule

_OURS = "Attention Softmax LogSoftmax EdgeAttention EdgeSoftmax EdgeLogSoftmax"
_THE_RUNTIMES = (
    "GroupQueryAttention DecoderAttention DecoderMaskedSelfAttention "
    "DecoderMaskedMultiHeadAttention LongformerAttention PackedAttention PackedMultiHeadAttention SparseAttention"
)


def _decline(editor: Editor, node: ir.Node) -> NoReturn:
    if node.domain != DOMAIN:
        raise Declined(f"ONNX Runtime runs this {node.op_type} as one operator")
    if node.op_type == "Attention":
        raise Declined("it is our attention already, of version 1; for a later one, accelerate the original again")
    raise Declined("it is one of our operators already")


_ANCHORS = [f"{DOMAIN}.{name}" for name in _OURS.split()] + [f"{MICROSOFT}.{name}" for name in _THE_RUNTIMES.split()]
RULE = Rule(tuple(_ANCHORS), "left", _decline)
