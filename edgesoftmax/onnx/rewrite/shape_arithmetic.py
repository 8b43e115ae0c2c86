"""Dropping the shape arithmetic that exporters write anew in each layer.

Each node costs ONNX Runtime about a microsecond, and a decoder's layer has twenty of these for each token. A `Shape`
also keeps its tensor alive, so that no rule can fuse it away.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.arrays import HostArray
from ...graph.sizes import Size
from ..nodes import attribute_of, input_of, operator_of
from .editor import Editor, Value

SHAPE_OF_SOME_AXES = 15  # the opset from which Shape has a start and an end


def simplify(editor: Editor) -> None:
    """A model of which nothing was taken stays as it was. So does one whose sizes may be stale."""
    if editor.context.labels and not editor.facts.has_unchecked_sizes:
        simplifier = _Simplifier(editor)
        for node in list(editor.graph):
            simplifier.visit(node)


class _Simplifier:
    """It visits the nodes in order, and only changes what they read. The editor then drops those that nothing does."""

    def __init__(self, editor: Editor) -> None:
        self.editor, self.facts = editor, editor.facts
        self._earlier: dict[Any, Value] = {}
        """The first tensor to hold each array of sizes."""
        self._axes: dict[Size, tuple[Value, int]] = {}
        """Where to measure a size: on a tensor that comes from outside the graph, or that it measures anyway."""

    def visit(self, node: ir.Node) -> None:
        for value in filter(None, node.inputs):
            if operator_of(node) == "Shape" or self.editor.producer(value) is None:
                for axis, size in enumerate(self.facts.shapes.get(value, ())):
                    self._axes.setdefault(size, (value, axis))
        if len(node.outputs) != 1 or not node.inputs:
            return
        result = node.outputs[0]
        same = self._unchanged_input(node) or self._same_sizes(node)
        if same not in (None, result) and not result.is_graph_output():
            result.replace_all_uses_with(same)
            self.editor.context.released.update([result, same])
        elif operator_of(node) == "Reshape":
            self._fix_new_shape(node)

    def _unchanged_input(self, node: ir.Node) -> Value:
        facts, operator, x, y = self.facts, operator_of(node), node.inputs[0], node.outputs[0]
        if operator in ("Expand", "Reshape") and input_of(node, 1) in facts.values:
            return x if x in facts.shapes and facts.shapes[x] == facts.shapes.get(y) else None
        return x if operator == "Cast" and x in facts.types and facts.types[x] == facts.types.get(y) else None

    def _same_sizes(self, node: ir.Node) -> Value:
        """The cheapest tensor that holds what `node` gives, if those are sizes whose formulas are known."""
        result = node.outputs[0]
        sizes = self.facts.values.get(result)
        if sizes is None or self.facts.types.get(result) != ir.DataType.INT64:
            return None
        if sizes.dtype != object:
            return self.editor.context.store(sizes)
        key = sizes.shape, tuple(sizes.flat)
        same = self._earlier.get(key) or self._measured(node, sizes)
        # A later reader must not keep alive a Shape, and with it a tensor, that could otherwise go.
        if same is not None or operator_of(node) != "Shape" or self.editor.producer(node.inputs[0]) is None:
            self._earlier[key] = same or result
        return same

    def _measured(self, place: ir.Node, sizes: HostArray) -> Value:
        """One size, straight from a tensor that has it."""
        editor = self.editor
        if sizes.shape not in ((), (1,)) or sizes.item() not in self._axes:
            return None
        tensor, axis = self._axes[sizes.item()]
        if sizes.ndim and editor.opset >= SHAPE_OF_SOME_AXES:
            new = [editor.new_node("Shape", [tensor], {"start": axis, "end": axis + 1})]
        else:
            shape, index = editor.new_node("Shape", [tensor]), np.full(sizes.shape, axis, np.int64)
            new = [shape, editor.new_node("Gather", [shape.outputs[0], editor.context.store(index)])]
        editor.insert_before(place, new)
        editor.context.released.add(new[-1].outputs[0])
        return new[-1].outputs[0]

    def _fix_new_shape(self, reshape: ir.Node) -> None:
        """Makes it a constant, where 0 stands for the input's size on that axis, and -1 for what is left."""
        sizes, before = self.facts.values.get(input_of(reshape, 1)), self.facts.shapes.get(reshape.inputs[0], ())
        if sizes is None or sizes.dtype != object or sizes.ndim != 1:
            return
        if attribute_of(reshape, "allowzero", default=0) and 0 in list(sizes):
            return
        new = [
            0 if before[axis : axis + 1] == (size,) and not isinstance(size, int) else size
            for axis, size in enumerate(sizes)
        ]
        fixed = [size for size in new if isinstance(size, int)]
        # Beside a size that may be 0, nothing would tell what -1 stands for.
        if len(fixed) < len(new) and not (len(fixed) == len(new) - 1 and all(size > 0 for size in fixed)):
            return
        constant = self.editor.context.store(
            np.array([size if isinstance(size, int) else -1 for size in new], np.int64)
        )
        self.editor.context.released.add(input_of(reshape, 1))
        reshape.replace_input_with(1, constant)
        reshape.attributes.pop("allowzero", None)
