"""Reducing the nodes between the first product and the softmax to what attention computes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from ...nodes import label_of, operator_of
from ..editor import Editor, Value
from ..rule import Declined
from .chains import ADDENDS, CLIPS, MAX_LINKS, SCALES, Link, changes_nothing, multiplier_of, scale_of
from .factors import Factor
from .node import check_beta
from .ranges import UNLIMITED, Range, range_of


class Scores:
    """The scores after `links`: clamp(clamp(beta * q * k, product range) + bias, score range).

    The product counts only where `mask` holds. The bias is what the chain makes of a product of 0.
    """

    def __init__(self, editor: Editor, beta: float, links: Sequence[Link]) -> None:
        self._editor, self._beta = editor, beta
        self._product_range = self._score_range = UNLIMITED
        self._has_addend = False  # until then, the bias is 0 wherever the mask holds
        self._varying_scales: list[Link] = []
        self.bias: Value = None
        self.mask: Value = None
        self.nodes: list[ir.Node] = []
        """Those that compute the bias, the mask and the scaled queries."""
        self.sources: list[Value] = []
        """The model's tensors that the bias and the mask come from."""
        for link in links:
            if operator_of(link.node) in SCALES:
                self._scale(link, multiplier_of(editor, link))
            elif operator_of(link.node) in ADDENDS:
                self._add(link)
            elif operator_of(link.node) in (*CLIPS, "QuantizeLinear"):
                self._clamp(range_of(editor, link.node))

    def attributes(self) -> dict[str, Any]:
        ranges = self._product_range.attributes("product") | self._score_range.attributes("score")
        return {"beta": check_beta(self._beta)} | ranges

    def scaled_queries(self, q: Factor) -> Factor:
        """A scale that only a run tells cannot be part of beta, so it goes into the queries."""
        for link in self._varying_scales:
            scale = scale_of(self._editor, link)
            if q.steps or len(self._editor.facts.shapes[scale]) > len(q.axes):
                raise Declined(f"{scale.name} is not a constant, and its queries cannot take it")
            q = replace(q, source=self._emit(operator_of(link.node), q.source, scale))
        return q

    def _clamp(self, limits: Range) -> None:
        if self.bias:
            self._score_range = self._score_range.then(limits)
        else:
            self._product_range = self._product_range.then(limits)

    def _scale(self, link: Link, factor: float | None) -> None:
        node, source = link
        if factor:
            self._beta *= factor
            self._product_range, self._score_range = self._product_range.times(factor), self._score_range.times(factor)
        elif self._product_range == self._score_range == UNLIMITED:
            self._varying_scales.append(link)
        else:
            raise Declined(f"its scores saturate before {label_of(node)}, whose scale is not a constant")
        if self.bias:
            self.bias = self._emit(
                operator_of(node), *(self.bias if value == source else value for value in node.inputs)
            )

    def _add(self, link: Link) -> None:
        node, source = link
        if self._score_range != UNLIMITED:
            self._free_score_range(node)
        position = node.inputs.index(source)
        inputs = [self._unexpanded(value, source) for value in node.inputs]
        self.sources += inputs[:position] + inputs[position + 1 :]
        self._has_addend |= operator_of(node) != "Where"
        if operator_of(node) == "Add" and not self.bias:
            self.bias = inputs[1 - position]
            return
        inputs[position] = self.bias or self._constant(0)
        self.bias = self._emit(operator_of(node), *inputs)
        if operator_of(node) == "Where":
            kept = inputs[0] if position == 1 else self._emit("Not", inputs[0])
            self.mask = self._emit("And", self.mask, kept) if self.mask else kept

    def _free_score_range(self, addend: ir.Node) -> None:
        """That clamp comes last. While each score is either a product or a fill, those two can be clamped apart."""
        if self._has_addend:
            raise Declined(
                f"its scores saturate between an addition and {label_of(addend)}, where attention has no clamp"
            )
        low, high = map(self._constant, self._score_range.in_float32())
        fills = self._emit("Min", self._emit("Max", self.bias, low), high)
        self.bias = self._emit("Where", self.mask, self._constant(0), fills)
        self._product_range, self._score_range = self._product_range.then(self._score_range), UNLIMITED

    def _unexpanded(self, value: Value, scores: Value) -> Value:
        """Attention broadcasts by itself, and an Expand to the scores' shape would need the scores."""
        facts, start = self._editor.facts, value
        for _ in range(MAX_LINKS):
            node = self._editor.producer(value)
            if node and operator_of(node) == "Expand" and scores in facts.shapes:
                wanted = facts.values.get(node.inputs[1])
                if facts.shapes[scores] in (facts.shapes.get(value), None if wanted is None else tuple(wanted.flat)):
                    return node.inputs[0]
            if not node or not changes_nothing(self._editor, node):
                break
            value = node.inputs[0]
        return start

    def _constant(self, number: float) -> Value:
        self.nodes.append(self._editor.new_constant(number, "float32"))
        return self.nodes[-1].outputs[0]

    def _emit(self, operator: str, *inputs: Value) -> Value:
        self.nodes.append(self._editor.new_node(operator, inputs))
        return self.nodes[-1].outputs[0]
