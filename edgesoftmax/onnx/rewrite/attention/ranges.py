"""The ranges at which a chain's nodes saturate."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...nodes import attribute_of, input_of, label_of, operator_of
from ..editor import Editor
from ..rule import Declined

_LARGEST = float(np.finfo(np.float32).max)


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def then(self, later: Range) -> Range:
        """The one clamp that does what this one and `later` do in turn."""
        return Range(*(min(max(limit, later.low), later.high) for limit in self))

    def times(self, factor: float) -> Range:
        return Range(*sorted(limit * factor for limit in self))

    def in_float32(self) -> Range:
        with np.errstate(over="ignore"):
            return Range(*np.array(self, np.float32).tolist())

    def attributes(self, name: str) -> dict[str, float]:
        limits = self.in_float32()
        if not limits.low < limits.high:
            raise Declined("its ranges make all its scores equal")
        return {f"{name}_{end}": limit for end, limit in limits._asdict().items() if math.isfinite(limit)}


UNLIMITED = Range()


def range_of(editor: Editor, node: ir.Node) -> Range:
    """That of a Relu, a Clip, or the QuantizeLinear of a pair."""
    if operator_of(node) == "Relu":
        return Range(0.0)
    if operator_of(node) == "Clip":
        return Range(_clip_limit(editor, node, 1, "min", -_LARGEST), _clip_limit(editor, node, 2, "max", _LARGEST))
    steps = editor.steps(node)
    integers = steps and re.fullmatch(r"(U?)INT(\d+)", steps.type.name)
    if not steps or not integers:
        raise Declined(f"{label_of(node)} does not quantize to integers")
    count = 2 ** int(integers[2])
    lowest = (0 if integers[1] else -count // 2) - steps.zero_point
    return Range(lowest, lowest + count - 1).times(steps.scale)


def weights_limit(editor: Editor, quantize: ir.Node) -> float:
    """Attention can clamp only a row's largest weight. One step short of 1, as at 1/256, is only rounding."""
    steps, high = editor.steps(quantize), range_of(editor, quantize).high
    if high < 0.5:
        raise Declined(f"{label_of(quantize)} saturates its weights at {high:.3g}")
    return 1 if steps and high + steps.scale >= 1 - 1e-6 else high


def _clip_limit(editor: Editor, node: ir.Node, position: int, attribute: str, default: float) -> float:
    """An input from opset 11. One that is left out is finite, so it still clamps an infinity."""
    given = input_of(node, position)
    limit = attribute_of(node, attribute, "FLOAT", default) if given is None else editor.facts.number(given)
    if limit is None or math.isnan(limit):
        raise Declined(f"the {attribute} of {label_of(node)} is not a constant number")
    return float(limit)
