"""Version 1 of our ONNX domain, for the layers that ONNX has no operator for. Saved files depend on it.

    SoftmaxGrad, LogSoftmaxGrad                  (x, dy, axes, beta)
    ScatterSoftmax                               (src, index, beta, epsilon)   dim, dim_size
    ScatterLogSoftmax                            (src, index, beta)            dim, dim_size
    ScatterSoftmaxGrad, ScatterLogSoftmaxGrad    (src, dy, index, beta)        dim, dim_size

`axes` is an int64 constant, and `beta` and `epsilon` are double constants. `dim` and the optional `dim_size` are
attributes. The dense gradients come with a definition in standard operators, so any runtime can run them.
"""

from __future__ import annotations

from typing import Any

import onnx.parser

from ...graph.structure import Tensor
from .operators import floats
from .registry import Node, converts

DOMAIN, VERSION = "edgesoftmax", 1

_GRADIENT = """
<domain: "{domain}", opset_import: ["": {opset}]>
{operator} (x, dy, axes, beta) => (dx) {{
    wide = Cast <to = 11> (x)
    g = Cast <to = 11> (dy)
    infinite = IsInf (wide)
    scaled = Mul (wide, beta)
    z = Where (infinite, wide, scaled)
    top = ReduceMax <noop_with_empty_axes = 1> (z, axes)
    shifted = Sub (z, top)
    e = Exp (shifted)
    total = ReduceSum <noop_with_empty_axes = 1> (e, axes)
    p = Div (e, total)
    {share}
    flow = ReduceSum <noop_with_empty_axes = 1> (share, axes)
    back = Mul (p, flow)
    dz = Sub (share, back)
    unrounded = Mul (dz, beta)
    dx = CastLike (unrounded, x)
}}
"""
_SHARES = {"SoftmaxGrad": "share = Mul (g, p)", "LogSoftmaxGrad": "share = Identity (g)"}


def operator_for(kind: str) -> str:
    return kind.title().replace("_", "")


def definitions(used: set[str], opset: int) -> list[onnx.FunctionProto]:
    return [
        onnx.parser.parse_function(_GRADIENT.format(domain=DOMAIN, opset=opset, operator=operator, share=share))
        for operator, share in _SHARES.items()
        if operator in used
    ]


@converts("SoftmaxGrad", "LogSoftmaxGrad", domain=DOMAIN)
def _gradient(node: Node) -> Tensor:
    method = node.network.log_softmax_grad if _is_log(node) else node.network.softmax_grad
    return method(floats(node, 1), floats(node), node.integers(2), beta=node.real(3), name=node.name)


@converts("ScatterSoftmax", domain=DOMAIN)
def _scatter(node: Node) -> Tensor:
    return node.network.scatter_softmax(floats(node), epsilon=node.real(3), **_groups(node, 1))


@converts("ScatterLogSoftmax", domain=DOMAIN)
def _scatter_log(node: Node) -> Tensor:
    return node.network.scatter_log_softmax(floats(node), **_groups(node, 1))


@converts("ScatterSoftmaxGrad", "ScatterLogSoftmaxGrad", domain=DOMAIN)
def _scatter_gradient(node: Node) -> Tensor:
    method = node.network.scatter_log_softmax_grad if _is_log(node) else node.network.scatter_softmax_grad
    return method(floats(node, 1), floats(node), **_groups(node, 2))


def _is_log(node: Node) -> bool:
    return "Log" in node.proto.op_type


def _groups(node: Node, index: int) -> dict[str, Any]:
    return {
        "index": node.value(index) if isinstance(node.value(index), Tensor) else node.constant(index),
        "dim": node.attribute("dim"),
        "dim_size": node.attribute("dim_size", default=None),
        "beta": node.real(index + 1),
        "name": node.name,
    }
