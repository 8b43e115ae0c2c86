"""The standard nodes that a rule writes, in the order that they run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from .editor import Editor, Value


class NewNodes:
    """Its `nodes` are for `Editor.replace`."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.nodes: list[ir.Node] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """An input that is an array, a float, an int or a list of ints becomes a constant."""
        self.nodes.append(self.editor.new_node(operator, list(map(self._value, inputs)), attributes))
        return self.nodes[-1].outputs[0]

    def shared(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """As `add`, but an earlier layer's node serves if it does the same."""
        key = operator, *map(self._value, inputs), repr(attributes)
        return self._earlier(key) or self._keep(key, self.add(operator, *inputs, **attributes))

    def size(self, value: Value, axis: int) -> Value:
        """That of a tensor whose rank is known, as a scalar. Sizes that are known to be equal give one value."""
        size = self.editor.facts.shapes[value][axis]
        if isinstance(size, int):
            return self._value(size)
        return self._earlier(size) or self._keep(size, self.add("Gather", self.shared("Shape", value), axis))

    def unsqueezed(self, value: Value, axes: Sequence[int]) -> Value:
        if self.editor.opset < 13:
            return self.shared("Unsqueeze", value, axes=axes)
        return self.shared("Unsqueeze", value, axes)

    def _value(self, given: Any) -> Value:
        if given is None or isinstance(given, ir.Value):
            return given
        if not isinstance(given, np.ndarray):
            given = np.array(given, np.float32 if isinstance(given, float) else np.int64)
        return self.editor.context.store(given)

    def _earlier(self, key: Any) -> Value:
        node = self.editor.shared.get(key)
        return node.outputs[0] if node and (self.editor.has(node) or node in self.nodes) else None

    def _keep(self, key: Any, value: Value) -> Value:
        self.editor.shared[key] = value.producer()
        return value
