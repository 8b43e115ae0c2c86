"""The rule for a rotary position embedding, which exporters write as nine nodes.

For one token, what a decoder spends on those nodes is nearly all the runtime's cost of calling them.
"""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from ...core.errors import ArgumentError
from ..nodes import attribute_of
from ..session import MAX_RANK
from ..shapes.evaluation import Evaluation
from ..shapes.layouts import slices_of
from .editor import Editor, Value
from .rule import Declined, Rule

DEPTH_UNIT = 8  # the operator takes each half in vectors of four


def _fuse(editor: Editor, add: ir.Node) -> str | None:
    found = _find(editor, add)
    if found is None:
        return None
    x, cos, sin = found
    facts, depth = editor.facts, editor.facts.shapes[x][-1]
    shapes = [facts.shapes.get(value, ()) for value in found]
    if facts.types.get(x) != ir.DataType.FLOAT:
        raise Declined("it is not known to be float32")
    if not all(0 < len(shape) <= MAX_RANK and shape[-1] == depth for shape in shapes):
        raise Declined("its cosines and sines are not known to be whole rows")
    if not isinstance(depth, int) or depth % DEPTH_UNIT:
        raise Declined(f"its depth is no multiple of {DEPTH_UNIT}")
    source, attributes = _before_heads(editor, x, depth)
    node = editor.new_own_node("Rotary", [source, cos, sin], {"depth": depth, **attributes})
    if not {value.producer() for value in add.inputs if value} <= editor.unneeded_without(add, [node]):
        raise Declined("another node reads one of its products")
    editor.replace(add, [node])
    return "rotary embedding"


RULE = Rule(("Add",), "taken", _fuse)


def _find(editor: Editor, add: ir.Node) -> tuple[Value, Value, Value] | None:
    """Those of x * cos + turned(x) * sin."""
    products = [product for value in add.inputs if (product := editor.producer(value, "Mul"))]
    for plain, crossed in _both_ways(products):
        for turned, sin in _both_ways(crossed.inputs):
            for x, cos in _both_ways(plain.inputs):
                if _is_turned(editor, turned, x):
                    return x, cos, sin
    return None


def _both_ways(pair: Any) -> list[Any]:
    return [pair, pair[::-1]] if len(pair) == 2 else []


def _is_turned(editor: Editor, value: Value, x: Value) -> bool:
    """Whether it is the second half of each row of `x`, negated, and then the first half."""
    join, shape = editor.producer(value, "Concat"), editor.facts.shapes.get(x)
    if not join or not shape or len(join.inputs) != 2 or attribute_of(join, "axis") not in (-1, len(shape) - 1):
        return False
    negation, depth = editor.producer(join.inputs[0], "Neg"), shape[-1]
    return (
        negation is not None
        and isinstance(depth, int)
        and _columns_of(editor, negation.inputs[0], x, depth) == range(depth // 2, depth)
        and _columns_of(editor, join.inputs[1], x, depth) == range(depth // 2)
    )


def _columns_of(editor: Editor, value: Value, x: Value, depth: int) -> range | None:
    """Those that it takes of `x`, if it is a Slice that takes every row."""
    node, known = editor.producer(value, "Slice"), editor.facts.values
    if not node or node.inputs[0] is not x or not all(each is None or each in known for each in node.inputs[1:]):
        return None
    try:
        *rows, columns = slices_of(
            Evaluation(node, list(map(known.get, node.inputs)), editor.context.file), editor.facts.shapes[x]
        )
    except ArgumentError:
        return None
    return range(depth)[columns] if all(each == slice(None) for each in rows) else None


def _before_heads(editor: Editor, x: Value, depth: int) -> tuple[Value, dict[str, Any]]:
    """The operator can also part the last axis into heads, and transpose the others."""
    shapes, attributes = editor.facts.shapes, dict[str, Any]()
    transpose = editor.producer(x, "Transpose")
    order = transpose and attribute_of(transpose, "perm", "INTS", None)
    if transpose and order and order[-1] == len(order) - 1:
        x, attributes["x_axes"] = transpose.inputs[0], order
    reshape = editor.producer(x, "Reshape")
    before, after = shapes.get(reshape and reshape.inputs[0], ()), shapes.get(x, ())
    if reshape and len(after) > 1 and isinstance(after[-2], int) and before == (*after[:-2], after[-2] * depth):
        x, attributes["heads"] = reshape.inputs[0], after[-2]
    return x, attributes
