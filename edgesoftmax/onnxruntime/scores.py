"""Reducing the nodes between the first product and the softmax to what attention computes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .chains import ADDENDS, CLIPS, MAX_LINKS, SCALES, Link, NotFused, changes_nothing, factor_of
from .graph import Graph, Node
from .ranges import UNLIMITED, Range, range_of


class Scores:
    """The scores after `links`: clamp(clamp(beta * q * k, product range) + bias, score range).

    The product counts only where `mask` holds. The bias is what the chain makes of a product of 0.
    """

    def __init__(self, graph: Graph, beta: float, links: Sequence[Link]) -> None:
        self._graph, self._beta = graph, beta
        self._product_range = self._score_range = UNLIMITED
        self._has_addend = False  # until then, the bias is 0 wherever the mask holds
        self.bias = self.mask = ""
        self.nodes: list[Node] = []
        """Those that compute the bias and the mask."""
        self.operands: list[str] = []
        """The model's tensors that the bias and the mask come from."""
        for link in links:
            if link.node.op in SCALES:
                self._scale(link, factor_of(graph, link) or 1)
            elif link.node.op in ADDENDS:
                self._add(link)
            elif link.node.op in (*CLIPS, "QuantizeLinear"):
                self._clamp(range_of(graph, link.node))

    def attributes(self) -> dict[str, Any]:
        if not 1e-29 <= abs(self._beta) <= 1e29:
            raise NotFused(f"its scale, {self._beta:g}, is out of range")
        return {"beta": self._beta} | self._product_range.attributes("product") | self._score_range.attributes("score")

    def _clamp(self, limits: Range) -> None:
        if self.bias:
            self._score_range = self._score_range.then(limits)
        else:
            self._product_range = self._product_range.then(limits)

    def _scale(self, link: Link, factor: float) -> None:
        node, source = link
        self._beta *= factor
        self._product_range, self._score_range = self._product_range.times(factor), self._score_range.times(factor)
        if self.bias:
            self.bias = self._emit(node.op, *(self.bias if name == source else name for name in node.inputs))

    def _add(self, link: Link) -> None:
        node, source = link
        if self._score_range != UNLIMITED:
            self._free_score_range(node)
        position = node.inputs.index(source)
        inputs = [self._unexpanded(name, source) for name in node.inputs]
        self.operands += inputs[:position] + inputs[position + 1 :]
        self._has_addend |= node.op != "Where"
        if node.op == "Add" and not self.bias:
            self.bias = inputs[1 - position]
            return
        inputs[position] = self.bias or self._constant(0)
        self.bias = self._emit(node.op, *inputs)
        if node.op == "Where":
            kept = inputs[0] if position == 1 else self._emit("Not", inputs[0])
            self.mask = self._emit("And", self.mask, kept) if self.mask else kept

    def _free_score_range(self, addend: Node) -> None:
        """That clamp comes last. While each score is either a product or a fill, those two can be clamped apart."""
        if self._has_addend:
            raise NotFused(f"its scores saturate between an addition and {addend.label}, where attention has no clamp")
        low, high = map(self._constant, self._score_range.in_float32())
        fills = self._emit("Min", self._emit("Max", self.bias, low), high)
        self.bias = self._emit("Where", self.mask, self._constant(0), fills)
        self._product_range, self._score_range = self._product_range.then(self._score_range), UNLIMITED

    def _unexpanded(self, name: str, scores: str) -> str:
        """Attention broadcasts by itself, and an Expand to the scores' shape would need the scores."""
        facts, start = self._graph.facts, name
        for _ in range(MAX_LINKS):
            node = self._graph.producers.get(name)
            if node and node.op == "Expand" and scores in facts.shapes:
                wanted = facts.values.get(node.inputs[1])
                if facts.shapes[scores] in (facts.shapes.get(name), None if wanted is None else tuple(wanted.flat)):
                    return node.inputs[0]
            if not node or not changes_nothing(self._graph, node):
                break
            name = node.inputs[0]
        return start

    def _constant(self, value: float) -> str:
        self.nodes.append(self._graph.new_constant(value, "float32"))
        return self.nodes[-1].outputs[0]

    def _emit(self, op: str, *inputs: str) -> str:
        self.nodes.append(self._graph.new_node(op, inputs))
        return self.nodes[-1].outputs[0]
