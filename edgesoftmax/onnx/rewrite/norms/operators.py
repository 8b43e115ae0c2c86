"""The rule for a norm that is one operator, perhaps together with the sum before it."""

from __future__ import annotations

from typing import NamedTuple

import onnx_ir as ir

from ...nodes import MICROSOFT, attribute_of, input_of, operator_of
from ..editor import Editor, Value
from ..rule import Declined, Rule
from .norm import Norm, check, new_norm, require_rows

SUM = 3  # the position of that output


class Form(NamedTuple):
    """Where an operator has its inputs."""

    epsilon: float
    """The default."""
    weight: int
    bias: int | None = None
    """None for an RMS norm."""
    addends: tuple[int, ...] = ()
    """What it first adds to x. A bias comes before a skip, since a linear layer takes them in that order."""


_FORMS = {
    "LayerNormalization": Form(1e-5, weight=1, bias=2),
    "RMSNormalization": Form(1e-5, weight=1),
    "SimplifiedLayerNormalization": Form(1e-5, weight=1),
    f"{MICROSOFT}.SkipLayerNormalization": Form(1e-12, weight=2, bias=3, addends=(4, 1)),
    f"{MICROSOFT}.SkipSimplifiedLayerNormalization": Form(1e-12, weight=2, addends=(3, 1)),
}


def _take(editor: Editor, node: ir.Node) -> str:
    form = _FORMS[operator_of(node)]
    bias = None if form.bias is None else input_of(node, form.bias)
    epsilon = attribute_of(node, "epsilon", "FLOAT", form.epsilon)
    norm = Norm(form.bias is not None, input_of(node, 0), epsilon, input_of(node, form.weight), bias)
    require_rows(editor, norm.x, [attribute_of(node, "axis", default=-1)])
    if any(value.uses() or value.is_graph_output() for value in node.outputs[1:SUM]):
        raise Declined("something else reads its mean or its deviation")
    check(editor, norm, _length(editor, norm))
    x, sums = norm.x, []
    for addend in filter(None, (input_of(node, position) for position in form.addends)):
        sums.append(editor.new_node("Add", [x, addend]))
        x = sums[-1].outputs[0]
    ours = new_norm(editor, norm._replace(x=x))
    results: list[Value] = [ours.outputs[0], None, None, x if sums else None]
    editor.replace(node, [*sums, ours], [new if old.name else None for old, new in zip(node.outputs, results)])
    return norm.detail


def _length(editor: Editor, norm: Norm) -> int:
    """A weight of several entries cannot be stretched, so it tells the length too."""
    for value, least in (norm.x, 0), (norm.weight, 2):
        length = (editor.facts.shapes.get(value) or [None])[-1]
        if isinstance(length, int) and length >= least:
            return length
    raise Declined("the length of its rows is not known")


RULE = Rule(tuple(_FORMS), "taken", _take)
