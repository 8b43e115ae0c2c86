"""What a rule of the rewriter is."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import onnx_ir as ir

from ...models.report import TOO_HARMFUL, Verb
from ..nodes import MICROSOFT, attribute_of
from .editor import Editor

QLINEAR_SOFTMAX = f"{MICROSOFT}.QLinearSoftmax"


class Declined(Exception):
    """Its text says why, for the report."""


class Rule(NamedTuple):
    anchors: tuple[str, ...]
    """The operators of the nodes that it is offered."""
    verb: Verb
    """What the report says that it did."""
    apply: Callable[[Editor, ir.Node], str | None]
    """Returns what the new node does, or "" for a change that is not reported, or None if there is nothing like its
    pattern. Otherwise it raises Declined."""


def require_int8(editor: Editor) -> None:
    """A rule calls this before it computes its layer in 8 bits."""
    if editor.label in editor.choices.kept:
        raise Declined(TOO_HARMFUL)


def require_last_axis(editor: Editor, softmax: ir.Node) -> None:
    """Before opset 13 the axis starts a row that runs to the end, which is the same for the last one."""
    opset = attribute_of(softmax, "opset", default=editor.opset)
    axis = attribute_of(softmax, "axis", default=-1 if opset >= 13 else 1)
    shape = editor.facts.shapes.get(softmax.inputs[0])
    if axis != -1 and not (shape and axis == len(shape) - 1):
        raise Declined("it is not known to run along the last axis")
