"""ONNX's own norms, as layers."""

from __future__ import annotations

from typing import Any

from ...core.dtypes import FLOAT32, DType
from ...core.errors import ArgumentError
from ...graph.structure import Tensor
from ..shapes.layouts import axis_in
from .operators import floats
from .registry import Conversion, converts


@converts("LayerNormalization", since=17)
def _layer_norm(node: Conversion) -> Tensor:
    if any(value.uses() or value.is_graph_output() for value in node.node.outputs[1:]):
        raise ArgumentError("only its first output is supported, and not the mean or the inverse deviation")
    x, bias = _rows(node), None if node.value(2) is None else node.operand(2)
    y = node.network.layer_norm(x, node.operand(1), bias, epsilon=_epsilon(node), name=node.name)
    return _stored_as(node, y, x.type.dtype)


@converts("RMSNormalization", since=23)
def _rms_norm(node: Conversion) -> Tensor:
    """Its result has the type of its weight."""
    weight = node.operand(1)
    y = node.network.rms_norm(_rows(node), weight, epsilon=_epsilon(node), name=node.name)
    return _stored_as(node, y, weight.type.dtype if isinstance(weight, Tensor) else weight.dtype)


def _rows(node: Conversion) -> Tensor:
    x = floats(node)
    if axis_in(node.attribute("axis", default=-1), x.type.rank) != x.type.rank - 1:
        raise ArgumentError("it normalises several axes, and only the last is supported")
    return x


def _epsilon(node: Conversion) -> Any:
    return node.attribute("epsilon", "FLOAT", 1e-5)


def _stored_as(node: Conversion, y: Tensor, dtype: DType) -> Tensor:
    return y if dtype == FLOAT32 else node.network.cast(y, dtype, name=node.name)
