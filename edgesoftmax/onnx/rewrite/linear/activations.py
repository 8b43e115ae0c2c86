"""Recognising an activation, however an exporter spelled it.

Each writes GELU's factors in an order of its own. So we match no pattern, but compute what the nodes make of some
numbers. Only smooth operators count, which cannot agree with an activation at all of those and differ between them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ...nodes import MICROSOFT, attribute_of, operator_of
from ..editor import Editor, Value

MAX_NODES = 16
_TOLERANCE = 2e-5  # for constants that are cut short; the two GELUs are 20 times as far apart
_POINTS = np.concatenate([np.linspace(-8, 8, 161), [-1e4, -300, -30, 30, 300, 1e4]])


def _sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: Any) -> Any:
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def _gelu_tanh(x: Any) -> Any:
    return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


_EXPECTED = {"gelu": _gelu(_POINTS), "gelu_tanh": _gelu_tanh(_POINTS), "silu": _POINTS * _sigmoid(_POINTS)}
_SMOOTH: dict[str, Callable[..., Any]] = {
    "Add": lambda node, a, b: a + b,
    "Sub": lambda node, a, b: a - b,
    "Mul": lambda node, a, b: a * b,
    "Div": lambda node, a, b: a / b,
    "Pow": lambda node, a, b: a**b,
    "Erf": lambda node, x: np.vectorize(math.erf)(x),
    "Tanh": lambda node, x: np.tanh(x),
    "Sigmoid": lambda node, x: _sigmoid(x),
    "Swish": lambda node, x: x * _sigmoid(attribute_of(node, "alpha", "FLOAT", 1) * x),
    "Gelu": lambda node, x: (_gelu_tanh if attribute_of(node, "approximate", "STRING", "") == "tanh" else _gelu)(x),
    f"{MICROSOFT}.Gelu": lambda node, x: _gelu(x),
    f"{MICROSOFT}.QuickGelu": lambda node, x: x * _sigmoid(attribute_of(node, "alpha", "FLOAT", 1.702) * x),
}
_WHOLE = {"Relu": "relu", f"{MICROSOFT}.BiasGelu": "gelu", f"{MICROSOFT}.FastGelu": "gelu_tanh"}


def find_activation(editor: Editor, y: Value) -> tuple[ir.Node, str] | None:
    """The last node of one that alone reads `y`, and its name. BiasGelu and FastGelu may bring a bias."""
    for operator, name in _WHOLE.items():
        if node := editor.only_reader(y, operator):
            return node, name
    rank, results = len(editor.facts.shapes.get(y, (0,))), {y: _POINTS}
    pending = editor.readers(y)
    while pending and len(results) <= MAX_NODES:
        node = pending.pop(0)
        inputs = [results[value] if value in results else _number(editor, value, rank) for value in node.inputs]
        if operator_of(node) not in _SMOOTH or any(each is None for each in inputs) or node.outputs[0] in results:
            continue
        with np.errstate(all="ignore"):
            result = _SMOOTH[operator_of(node)](node, *inputs)
        for name, expected in _EXPECTED.items():
            if np.allclose(result, expected, _TOLERANCE, _TOLERANCE):
                is_alone = {value.producer() for value in results} <= editor.unneeded_without(node, [])
                return (node, name) if is_alone else None
        results[node.outputs[0]] = result
        pending += editor.readers(node.outputs[0])
    return None


def _number(editor: Editor, value: Value, rank: int) -> Any:
    number = editor.facts.number(value)
    return None if number is None or editor.facts.values[value].ndim > rank else np.float64(number)
