"""Following q, k and v back through the nodes that attention does without."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from ...nodes import attribute_of, operator_of
from ..editor import BYTE_TYPES, Editor, Steps, Value
from .chains import MAX_LINKS, Link, changes_nothing, multiplier_of


@dataclass
class Factor:
    """q, k or v as (..., tokens, depth). That is `source`, quantized, reshaped, dequantized, transposed and scaled."""

    source: Value
    axes: list[int]
    quantizer: ir.Node | None = None
    reshape: ir.Node | None = None
    steps: Steps | None = None
    scale: float = 1.0

    def shape(self, editor: Editor) -> tuple[Any, ...]:
        """Before it is followed."""
        return tuple(editor.facts.shapes[self.source][axis] for axis in self.axes)

    def nodes(self, editor: Editor) -> list[ir.Node]:
        """Those that attention cannot do itself."""
        nodes: list[ir.Node] = []
        for node in filter(None, (self.quantizer, self.reshape)):
            nodes.append(editor.copy_of(node, nodes[-1].outputs[0] if nodes else self.source))
        return nodes

    def attributes(self, name: str) -> dict[str, Any]:
        axes = {} if self.axes == sorted(self.axes) else {f"{name}_axes": self.axes}
        return axes | (self.steps.attributes(name) if self.steps else {})


def follow_factors(editor: Editor, q: Factor, k: Factor, v: Factor) -> None:
    """Moves their sources back as far as attention allows."""
    query_heads, key_heads = (factor.shape(editor)[-3:-2] for factor in (q, k))
    for factor in q, k, v:
        _follow(editor, factor, may_scale=factor is not v)

    repeats = [_repeated_heads(editor, factor) for factor in (k, v)]
    # A lone query head would broadcast to the repeated ones.
    has_heads = any(heads > 1 if isinstance(heads, int) else (heads,) == key_heads for heads in query_heads)
    if repeats[0] and repeats[1] and repeats[0][1] == repeats[1][1] and has_heads:
        for factor, (source, count) in (k, repeats[0]), (v, repeats[1]):
            _bypass_for_shapes(editor, factor.source, source, count)
            factor.source = source
            _follow(editor, factor, may_scale=factor is not v)
    for factor in q, k, v:
        # Otherwise the runtime would quantize on both sides of the reshape.
        factor.reshape = factor.quantizer and editor.producer(factor.source, "Reshape")
        factor.source = factor.reshape.inputs[0] if factor.reshape else factor.source


def _follow(editor: Editor, factor: Factor, *, may_scale: bool) -> None:
    for _ in range(MAX_LINKS):
        node = editor.producer(factor.source)
        source = node and _step_back(editor, node, factor, may_scale and not factor.steps)
        if not source:
            return
        factor.source = source


def _step_back(editor: Editor, node: ir.Node, factor: Factor, may_scale: bool) -> Value | None:
    """Take `node` into the factor if that can be done, and return the tensor behind it."""
    if changes_nothing(editor, node):
        return node.inputs[0]
    if transposed := _as_transpose(editor, node, len(factor.axes)):
        source, order = transposed
        factor.axes = [order[axis] for axis in factor.axes]
        return source
    if operator_of(node) == "DequantizeLinear" and (steps := editor.steps(node)) and steps.type in BYTE_TYPES:
        if factor.steps is None or (factor.quantizer and editor.steps(factor.quantizer) == steps):
            factor.steps, factor.quantizer = factor.steps or steps, None
            return node.inputs[0]
    elif operator_of(node) == "QuantizeLinear" and factor.steps and not factor.quantizer:
        # Quantizing first lets the transpose go.
        is_private = editor.only_reader(node.outputs[0], "DequantizeLinear")
        if is_private and editor.steps(node) and editor.producer(node.inputs[0], "Transpose"):
            factor.quantizer = node
            return node.inputs[0]
    elif may_scale:
        for source in node.inputs:
            scale = multiplier_of(editor, Link(node, source))
            if scale and len(editor.facts.shapes.get(source, ())) == len(factor.axes):
                factor.scale *= scale
                return source
    return None


def _as_transpose(editor: Editor, node: ir.Node, rank: int) -> tuple[Value, list[int]] | None:
    """Also knows how PyTorch swaps the last two axes: it joins the others first, and parts them afterwards."""
    if operator_of(node) == "Transpose":
        order = list(attribute_of(node, "perm", "INTS", range(rank)[::-1]))
        return (node.inputs[0], order) if sorted(order) == list(range(rank)) else None
    swap = editor.producer(node.inputs[0], "Transpose") if operator_of(node) == "Reshape" else None
    join = (
        editor.producer(swap.inputs[0], "Reshape")
        if swap and attribute_of(swap, "perm", "INTS", None) == [0, 2, 1]
        else None
    )
    if join is None:
        return None
    start, joined, end = (
        editor.facts.shapes.get(value, ()) for value in (join.inputs[0], join.outputs[0], *node.outputs)
    )
    is_swap = len(start) == rank and joined[1:] == start[-2:] and end == (*start[:-2], start[-1], start[-2])
    return (join.inputs[0], [*range(rank - 2), rank - 1, rank - 2]) if is_swap else None


def _repeated_heads(editor: Editor, factor: Factor) -> tuple[Value, int] | None:
    """The tensor whose heads an Unsqueeze, an Expand and a Reshape repeat, and how often."""
    join = editor.producer(factor.source, "Reshape")
    expand = join and editor.producer(join.inputs[0], "Expand")
    split = expand and editor.producer(expand.inputs[0], "Unsqueeze", "Reshape")
    if not join or not expand or not split or len(factor.axes) != 4 or factor.axes[:2] != [0, 1]:
        return None
    values = (split.inputs[0], split.outputs[0], expand.outputs[0], join.outputs[0])
    start, parted, expanded, end = (editor.facts.shapes.get(value, ()) for value in values)
    if len(start) != 4 or len(expanded) != 5 or not isinstance(count := expanded[2], int) or count < 1:
        return None
    batch, heads, *rest = start
    shapes_fit = (parted, expanded) == ((batch, heads, 1, *rest), (batch, heads, count, *rest))
    joins_heads = len(end) == 4 and end[0] == batch and list(end[2:]) == rest
    return (split.inputs[0], count) if shapes_fit and joins_heads else None


def _bypass_for_shapes(editor: Editor, repeated: Value, source: Value, count: int) -> None:
    """A Shape that reads the repeated heads would keep their copy alive."""
    for reader in editor.readers(repeated):
        if operator_of(reader) == "Shape":
            repeats = [1, count, 1, 1][
                attribute_of(reader, "start", default=None) : attribute_of(reader, "end", default=None)
            ]
            shape, constant = editor.copy_of(reader, source), editor.new_constant(repeats, "int64")
            editor.replace(reader, [shape, constant, editor.new_node("Mul", [*shape.outputs, *constant.outputs])])
