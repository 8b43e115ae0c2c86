"""The rule that opens ONNX Runtime's EmbedLayerNormalization into lookups and a norm, so its tables can be taken."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ...nodes import MICROSOFT, attribute_of, input_of
from ..editor import Editor, Value
from ..new_nodes import NewNodes
from ..rule import Declined, Rule
from ..tables import LEAST_ELEMENTS
from .norm import Norm, new_norm, require_epsilon

# The inputs. In the 8-bit operator, the five from WORDS on have their scales and then their zero points after MASK.
WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, WEIGHT, BIAS, MASK, POSITION_IDS = range(9)
TO_SCALE, TO_ZERO_POINT = 6, 11
LEAST_OPSET = 11  # for Range


class _Opening(NewNodes):
    def __init__(self, editor: Editor, node: ir.Node) -> None:
        super().__init__(editor)
        self.node, self.is_quantized = node, node.op_type.startswith("Q")

    def floats(self, position: int, indices: Value = None) -> Value:
        """That input, or those rows of it."""
        value = input_of(self.node, position)
        if indices is not None:
            value = self.add("Gather", value, indices)
            self.editor.context.labels[self.nodes[-1]] = f"{self.editor.label}/{input_of(self.node, position).name}"
        if not self.is_quantized:
            return value
        return self.add(
            "DequantizeLinear", value, *(input_of(self.node, position + to) for to in (TO_SCALE, TO_ZERO_POINT))
        )

    def total(self) -> Value:
        words, segments = input_of(self.node, WORD_IDS), input_of(self.node, SEGMENT_IDS)
        positions = None if self.is_quantized else input_of(self.node, POSITION_IDS)
        if positions is None:
            tokens = self.add("Gather", self.add("Shape", words), 1)
            positions = self.add("Range", 0, tokens, 1)
        total = self.add("Add", self.floats(WORDS, words), self.floats(POSITIONS, positions))
        return total if segments is None else self.add("Add", total, self.floats(SEGMENTS, segments))

    def mask_index(self) -> Value:
        """How many ones each row of the mask has. Without a mask, that is 0."""
        mask, words = input_of(self.node, MASK), input_of(self.node, WORD_IDS)
        ones = self.add("Equal", self.add("Sub", words, words) if mask is None else mask, np.array(1, np.int32))
        counts = self.add("Cast", ones, to=int(ir.DataType.INT32))
        if self.editor.opset < 13:
            return self.add("ReduceSum", counts, axes=[1], keepdims=0)
        return self.add("ReduceSum", counts, [1], keepdims=0)


def _open(editor: Editor, node: ir.Node) -> str:
    facts, opening = editor.facts, _Opening(editor, node)
    needed = [WORD_IDS, WORDS, POSITIONS, WEIGHT, BIAS, *([] if input_of(node, SEGMENT_IDS) is None else [SEGMENTS])]
    if any(input_of(node, position) is None for position in needed):
        raise Declined("it lacks an input")
    if facts.types.get(input_of(node, WORDS + TO_SCALE * opening.is_quantized)) != ir.DataType.FLOAT:
        raise Declined("it is not known to be float32")
    if node.inputs[WORDS] not in facts.constants or facts.elements(node.inputs[WORDS]) < LEAST_ELEMENTS:
        raise Declined("its table of words is not a large constant")
    if editor.opset < LEAST_OPSET:
        raise Declined(f"the model's opset is below {LEAST_OPSET}")
    epsilon = require_epsilon(attribute_of(node, "epsilon", "FLOAT", 1e-12))
    is_read = [bool(value.uses()) or value.is_graph_output() for value in node.outputs] + [False, False]
    total = opening.total()
    norm = Norm(True, total, epsilon, opening.floats(WEIGHT), opening.floats(BIAS))
    ours = new_norm(editor, norm)
    results = [ours.outputs[0], opening.mask_index() if is_read[1] else None, total if is_read[2] else None]
    editor.replace(node, [*opening.nodes, ours], results)
    return norm.detail


RULE = Rule((f"{MICROSOFT}.EmbedLayerNormalization", f"{MICROSOFT}.QEmbedLayerNormalization"), "taken", _open)
