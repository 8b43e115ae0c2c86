"""The types and shapes of the results of ONNX Runtime's own operators, for which ONNX has no schema."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import onnx_ir as ir

from ...graph.sizes import Size
from ..nodes import MICROSOFT, attribute_of
from ..session import DOMAIN, MAX_JOINED_LAYERS
from .evaluation import new_size

Shape = tuple[Size, ...]
Shapes = Sequence[Any]
"""Of a node's inputs: None for one that is left out or not known. A rule that needs it fails, which tells nothing."""


class Result(NamedTuple):
    typed_as: int | ir.DataType
    """The input whose type it has, or else that type."""
    shape: Callable[[ir.Node, Shapes], Shape] = lambda node, shapes: tuple(shapes[0])


def broadcast(first: Sequence[Size], second: Sequence[Size]) -> Shape:
    def both(a: Size, b: Size) -> Size:
        if 1 in (a, b) or a == b:
            return b if a == 1 else a
        return a if isinstance(a, int) else b if isinstance(b, int) else new_size()

    rank = max(len(first), len(second))
    return tuple(map(both, *((1,) * (rank - len(each)) + tuple(each) for each in (first, second))))


def _product(node: ir.Node, shapes: Shapes) -> Shape:
    a, b = shapes[:2]
    if min(len(a), len(b)) < 2 or any(attribute_of(node, f"transBatch{side}", default=0) for side in "AB"):
        raise ValueError("not a product of matrices along the last two axes")
    rows = a[-1 if attribute_of(node, "transA", default=0) else -2]
    return (*broadcast(a[:-2], b[:-2]), rows, b[-2 if attribute_of(node, "transB", default=0) else -1])


def _with_packed_weights(node: ir.Node, shapes: Shapes) -> Shape:
    return (*shapes[0][:-1], attribute_of(node, "N"))


def _embedded(node: ir.Node, shapes: Shapes) -> Shape:
    return (*shapes[0], shapes[2][1])


def _attention(node: ir.Node, shapes: Shapes) -> Shape:
    """It projects q, k and v itself, with their weights side by side."""
    widths = attribute_of(node, "qkv_hidden_sizes", "INTS", None)
    return (*shapes[0][:2], widths[2] if widths else shapes[1][1] // 3)


def _multi_head_attention(node: ir.Node, shapes: Shapes) -> Shape:
    """Values are (batch, keys, width) or (batch, heads, keys, depth)."""
    (batch, queries, _), _, v = shapes[:3]
    return batch, queries, v[2] if len(v) == 3 else v[1] * v[3]


def _group_query_attention(node: ir.Node, shapes: Shapes) -> Shape:
    """Without keys of its own, the first input has q, k and v side by side."""
    batch, queries, width = shapes[0]
    heads, shared = attribute_of(node, "num_heads"), attribute_of(node, "kv_num_heads")
    return batch, queries, width // (heads + 2 * shared) * heads if node.inputs[1] is None else width


def _our_attention(node: ir.Node, shapes: Shapes) -> Shape:
    def transposed(name: str, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in attribute_of(node, f"{name}_axes", "INTS", range(len(shape))))

    q, k, v = map(transposed, "qkv", shapes)
    rows = broadcast((*q[:-1], 1), broadcast((*k[:-2], 1, 1), (*v[:-2], 1, 1)))
    if len(q) > 2 and q[-3] != 1 and rows[-3] != q[-3]:  # query heads that vary may share those of k, or be one
        rows = (*rows[:-3], new_size(), *rows[-2:])
    for addend, shape in zip(node.inputs[3:], shapes[3:]):
        rows = rows if addend is None else broadcast(rows, shape)
    return transposed("y", (*rows[:-1], v[-1]))


def _linear(layer: int, node: ir.Node, shapes: Shapes) -> Shape:
    product = (*shapes[0][:-1], attribute_of(node, "outputs", "INTS")[layer])
    return product if node.inputs[1] is None else broadcast(product, shapes[1])


def _rotary(node: ir.Node, shapes: Shapes) -> Shape:
    x, cos, sin = shapes
    if heads := attribute_of(node, "heads", default=0):
        x = (*x[:-1], heads, attribute_of(node, "depth"))
    return broadcast([x[axis] for axis in attribute_of(node, "x_axes", "INTS", range(len(x)))], broadcast(cos, sin))


_LIKE_INPUT = Result(0)
_MASK_INDEX = Result(0, lambda node, shapes: (shapes[0][0],))
_ELEMENTWISE = "BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding QLinearSoftmax QLinearSigmoid QLinearLeakyRelu"
_MICROSOFT: dict[str, dict[int, Result]] = {
    **{name: {0: _LIKE_INPUT} for name in _ELEMENTWISE.split()},
    "SkipLayerNormalization": {0: _LIKE_INPUT, 3: _LIKE_INPUT},
    "SkipSimplifiedLayerNormalization": {0: _LIKE_INPUT, 3: _LIKE_INPUT},
    "EmbedLayerNormalization": {0: Result(2, _embedded), 1: _MASK_INDEX, 2: Result(2, _embedded)},
    "QEmbedLayerNormalization": {0: Result(8, _embedded), 1: _MASK_INDEX},
    "QuantizeLinear": {0: Result(2)},
    "DequantizeLinear": {0: Result(1)},
    "QLinearAdd": {0: Result(0, lambda node, shapes: broadcast(shapes[0], shapes[3]))},
    "QLinearMul": {0: Result(0, lambda node, shapes: broadcast(shapes[0], shapes[3]))},
    "FusedMatMul": {0: Result(0, _product)},
    "FusedGemm": {0: Result(0, _product)},
    "DynamicQuantizeMatMul": {0: Result(0, _product)},
    "MatMulIntegerToFloat": {0: Result(2, _product)},
    "MatMulNBits": {0: Result(0, _with_packed_weights)},
    "Attention": {0: Result(0, _attention)},
    "QAttention": {0: Result(2, _attention)},
    "MultiHeadAttention": {0: Result(0, _multi_head_attention)},
    "GroupQueryAttention": {0: Result(0, _group_query_attention)},
}

RESULTS: dict[str, dict[int, Result]] = {
    **{f"{MICROSOFT}.{name}": results for name, results in _MICROSOFT.items()},
    **{f"{DOMAIN}.{age}Attention": {0: Result(ir.DataType.FLOAT, _our_attention)} for age in ("Edge", "")},
    **{f"{DOMAIN}.{age}{name}": {0: _LIKE_INPUT} for age in ("Edge", "") for name in ("Softmax", "LogSoftmax")},
    **{f"{DOMAIN}.Edge{name}": {0: _LIKE_INPUT} for name in ("LayerNorm", "RmsNorm")},
    f"{DOMAIN}.EdgeLinear": {layer: Result(0, partial(_linear, layer)) for layer in range(MAX_JOINED_LAYERS)},
    f"{DOMAIN}.EdgeRotary": {0: Result(0, _rotary)},
    # It puts these two in the standard domain, the first before that had one.
    "LayerNormalization": {0: Result(1)},
    "SimplifiedLayerNormalization": {0: Result(1)},
}
"""By operator, and then by the position of an output."""
