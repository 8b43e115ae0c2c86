"""Version 1 of our ONNX domain, for the layers that ONNX has no operator for. Saved files depend on it.

    SoftmaxGrad, LogSoftmaxGrad                  (x, dy, axes, beta)
    ScatterSoftmax                               (src, index, beta, epsilon)   dim, dim_size
    ScatterLogSoftmax                            (src, index, beta)            dim, dim_size
    ScatterSoftmaxGrad, ScatterLogSoftmaxGrad    (src, dy, index, beta)        dim, dim_size
    EdgeAttention                                (q, k, v, mask, bias, beta, causal)
    MaskedSoftmax, MaskedLogSoftmax              (x, mask, bias, beta, axes)
    Logsumexp                                    (x, mask, bias, beta, axes)                              keepdims
    CrossEntropy                                 (x, mask, bias, beta, axes, targets, ignore_index)       axis
    EdgeTopK, LogTopK                            (x, mask, bias, beta, axes, k, an_index, a_value)        axis
    QuantizedTopK, QuantizedLogTopK              (x, mask, bias, beta, axes, k, an_index, zero_point, scale)   axis

`axes` is an int64 constant, and `beta` and `epsilon` are double constants. `dim` and the optional `dim_size` are
attributes. `causal` is an int64 constant, and a bias that is the int64 constant 0 is none. `an_index` and `a_value` are
constants of the results' types. All but the scatter operators come with a definition in standard operators, so any
runtime can run them. A new operator leaves the version as it is, since it changes no saved file's meaning.

Earlier files have `Attention` and `TopK` in place of the two names that start with Edge. Quantizers overlook a node's
domain, and take those for the standard operators.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import onnx.parser

from ...core.quantization import as_quantization
from ...core.tensor_info import TensorInfo
from ...descriptors.top_k import TopKDescriptor
from ...graph.network import add_planned
from ...graph.structure import Tensor
from .operators import floats
from .registry import Conversion, converts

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
# The query heads that share a key head go through the products as the tokens of one head.
_ATTENTION = """
<domain: "{domain}", opset_import: ["": {opset}]>
EdgeAttention (q, k, v, mask, bias, beta, causal) => (y) {{
    shared = Shape <end = -2> (k)
    rows = Shape <end = -1> (q)
    queries = Shape <start = -2, end = -1> (q)
    keys = Shape <start = -2, end = -1> (k)
    depth = Shape <start = -1> (q)
    value_depth = Shape <start = -1> (v)
    rest = Constant <value_ints = [-1]> ()
    shared_q_shape = Concat <axis = 0> (shared, rest, depth)
    shared_q = Reshape (q, shared_q_shape)
    shared_scores = Einsum <equation = "...ld,...sd->...ls"> (shared_q, k)
    scores_shape = Concat <axis = 0> (rows, keys)
    scores = Reshape (shared_scores, scores_shape)
    gain = CastLike (beta, q)
    addends = CastLike (bias, q)
    scaled = Mul (scores, gain)
    z = Add (scaled, addends)

    plane = Concat <axis = 0> (queries, keys)
    everything = ConstantOfShape <value = bool[1] {{1}}> (plane)
    earlier = Sub (keys, queries)
    is_causal = Cast <to = 9> (causal)
    diagonals = Where (is_causal, earlier, keys)
    diagonal = Squeeze (diagonals)
    visible = Trilu <upper = 0> (everything, diagonal)
    unmasked = Cast <to = 9> (mask)
    excluding = IsInf <detect_positive = 0> (addends)
    unexcluded = Not (excluding)
    allowed = And (visible, unmasked)
    kept = And (allowed, unexcluded)

    zero_as_float = Constant <value_float = 0.0> ()
    zero = CastLike (zero_as_float, q)
    minus_infinity = Log (zero)
    kept_z = Where (kept, z, minus_infinity)
    p = Softmax (kept_z)
    weights = Where (kept, p, zero)
    shared_weights_shape = Shape (shared_scores)
    shared_weights = Reshape (weights, shared_weights_shape)
    shared_y = MatMul (shared_weights, v)
    y_shape = Concat <axis = 0> (rows, value_depth)
    y = Reshape (shared_y, y_shape)
}}
"""
_ON_ROWS = """
<domain: "{domain}", opset_import: ["": {opset}]>
{operator} {attributes} (x, mask, bias, beta, axes{inputs}) => ({outputs}) {{
    zero = Constant <value = double {{0}}> ()
    minus_infinity = Log (zero)
    wide = Cast <to = 11> (x)
    addends = Cast <to = 11> (bias)
    unmasked = Cast <to = 9> (mask)
    infinite = IsInf (wide)
    scaled = Mul (wide, beta)
    signed = Where (infinite, wide, scaled)
    summed = Add (signed, addends)
    x_excludes = IsInf <detect_positive = 0> (wide)
    bias_excludes = IsInf <detect_positive = 0> (addends)
    excluded = Or (x_excludes, bias_excludes)
    biased = Where (excluded, minus_infinity, summed)
    z = Where (unmasked, biased, minus_infinity)
    top = ReduceMax <noop_with_empty_axes = 1> (z, axes)
    shifted = Sub (z, top)
    e = Exp (shifted)
    total = ReduceSum <noop_with_empty_axes = 1> (e, axes)
    log_total = Log (total)
    normalised = Sub (shifted, log_total)
    log_p = Where (unmasked, normalised, minus_infinity)
    {finish}
}}
"""
_LOGSUMEXP = """
    is_top = IsInf (top)
    raised = Add (top, log_total)
    sums = Where (is_top, top, raised)
    result = ReduceSum <keepdims: int = @keepdims, noop_with_empty_axes = 1> (sums, axes)
    y = CastLike (result, x)
"""
_CROSS_ENTROPY = """
    wanted = Cast <to = 7> (targets)
    ignored = Equal (wanted, ignore_index)
    first = Constant <value_int = 0> ()
    valid = Where (ignored, first, wanted)
    places = Unsqueeze (valid, axes)
    picked = GatherElements <axis: int = @axis> (log_p, places)
    gains = Squeeze (picked, axes)
    losses = Sub (zero, gains)
    result = Where (ignored, zero, losses)
    y = CastLike (result, x)
"""
_RANKING = """
    best, places = TopK <axis: int = @axis> (z, k)
    indices = CastLike (places, an_index)
    logs = GatherElements <axis: int = @axis> (log_p, places)
"""


def _on_rows(operator: str, finish: str, inputs: str = "", attributes: str = "", outputs: str = "y") -> Any:
    return partial(
        _ON_ROWS.format, operator=operator, finish=finish, inputs=inputs, attributes=attributes, outputs=outputs
    )


def _top_k_definition(operator: str) -> Any:
    finish = f"{_RANKING} result = {'Identity' if 'Log' in operator else 'Exp'} (logs)"
    if "Quantized" in operator:
        inputs, encode = (
            "zero_point, scale",
            "narrow = Cast <to = 1> (result) y = QuantizeLinear (narrow, scale, zero_point)",
        )
    else:
        inputs, encode = "a_value", "y = CastLike (result, a_value)"
    return _on_rows(operator, f"{finish} {encode}", f", k, an_index, {inputs}", "<axis>", "y, indices")


_TOP_K = ("EdgeTopK", "LogTopK", "QuantizedTopK", "QuantizedLogTopK")
_DEFINITIONS = {
    "MaskedSoftmax": _on_rows("MaskedSoftmax", "p = Exp (log_p) y = CastLike (p, x)"),
    "MaskedLogSoftmax": _on_rows("MaskedLogSoftmax", "y = CastLike (log_p, x)"),
    "Logsumexp": _on_rows("Logsumexp", _LOGSUMEXP, attributes="<keepdims>"),
    "CrossEntropy": _on_rows("CrossEntropy", _CROSS_ENTROPY, ", targets, ignore_index", "<axis>"),
    **{operator: _top_k_definition(operator) for operator in _TOP_K},
    "SoftmaxGrad": partial(_GRADIENT.format, operator="SoftmaxGrad", share="share = Mul (g, p)"),
    "LogSoftmaxGrad": partial(_GRADIENT.format, operator="LogSoftmaxGrad", share="share = Identity (g)"),
    "EdgeAttention": partial(_ATTENTION.format),
}


def operator_for(kind: str) -> str:
    name = kind.title().replace("_", "")
    return f"Edge{name}" if name in ("Attention", "TopK") else name


def definitions(used: set[str], opset: int) -> list[onnx.FunctionProto]:
    return [
        onnx.parser.parse_function(text(domain=DOMAIN, opset=opset))
        for operator, text in _DEFINITIONS.items()
        if operator in used
    ]


@converts("SoftmaxGrad", "LogSoftmaxGrad", domain=DOMAIN)
def _gradient(node: Conversion) -> Tensor:
    method = node.network.log_softmax_grad if _is_log(node) else node.network.softmax_grad
    return method(_operand(node, 1), floats(node), node.integers(2), beta=node.real(3), name=node.name)


@converts("ScatterSoftmax", domain=DOMAIN)
def _scatter(node: Conversion) -> Tensor:
    return node.network.scatter_softmax(floats(node), epsilon=node.real(3), **_groups(node, 1))


@converts("ScatterLogSoftmax", domain=DOMAIN)
def _scatter_log(node: Conversion) -> Tensor:
    return node.network.scatter_log_softmax(floats(node), **_groups(node, 1))


@converts("ScatterSoftmaxGrad", "ScatterLogSoftmaxGrad", domain=DOMAIN)
def _scatter_gradient(node: Conversion) -> Tensor:
    method = node.network.scatter_log_softmax_grad if _is_log(node) else node.network.scatter_softmax_grad
    return method(_operand(node, 1), floats(node), **_groups(node, 2))


@converts("EdgeAttention", "Attention", domain=DOMAIN)
def _attention(node: Conversion) -> Tensor:
    qkv, causal = (floats(node, position) for position in range(3)), node.integers(6) != [0]
    return node.network.attention(*qkv, **_excluding(node, 3), beta=node.real(5), causal=causal, name=node.name)


@converts("MaskedSoftmax", "MaskedLogSoftmax", domain=DOMAIN)
def _masked_softmax(node: Conversion) -> Tensor:
    method = node.network.log_softmax if _is_log(node) else node.network.softmax
    return method(floats(node), node.integers(4), **_on_logits(node))


@converts("Logsumexp", domain=DOMAIN)
def _logsumexp(node: Conversion) -> Tensor:
    return node.network.logsumexp(
        floats(node), node.integers(4), keepdims=bool(node.attribute("keepdims")), **_on_logits(node)
    )


@converts("CrossEntropy", domain=DOMAIN)
def _cross_entropy(node: Conversion) -> Tensor:
    targets, axis = _operand(node, 5), node.attribute("axis")
    return node.network.cross_entropy(floats(node), targets, axis, ignore_index=node.integer(6), **_on_logits(node))


@converts(*_TOP_K, "TopK", domain=DOMAIN)
def _top_k(node: Conversion) -> list[Tensor]:
    """The values' quantization is the file's, since its default depends on a type that the decoding has hidden."""
    dtype = node.constant(7).dtype
    steps = as_quantization((), dtype, node.real(8), node.real(7), None) if "Quantized" in node.operator else None
    arguments = node.attribute("axis"), node.integer(5), node.real(3), _is_log(node), None, node.constant(6).dtype

    def describe(infos: Sequence[TensorInfo]) -> TopKDescriptor:
        return TopKDescriptor.of(infos, *arguments, ((dtype, steps), None))

    return list(add_planned(node.network, describe, node.name, floats(node), **_excluding(node, 1)))


def _on_logits(node: Conversion) -> dict[str, Any]:
    return {**_excluding(node, 1), "beta": node.real(3), "name": node.name}


def _excluding(node: Conversion, position: int) -> dict[str, Any]:
    mask, bias = _operand(node, position), _operand(node, position + 1)
    return {"mask": None if _is_scalar(mask, "b", True) else mask, "bias": None if _is_scalar(bias, "i", 0) else bias}


def _operand(node: Conversion, position: int) -> Any:
    return node.value(position) if isinstance(node.value(position), Tensor) else node.constant(position)


def _is_scalar(value: Any, kind: str, number: int) -> bool:
    return not isinstance(value, Tensor) and value.shape == () and value.dtype.kind == kind and value == number


def _is_log(node: Conversion) -> bool:
    return "Log" in node.operator


def _groups(node: Conversion, index: int) -> dict[str, Any]:
    return {
        "index": _operand(node, index),
        "dim": node.attribute("dim"),
        "dim_size": node.attribute("dim_size", default=None),
        "beta": node.real(index + 1),
        "name": node.name,
    }
