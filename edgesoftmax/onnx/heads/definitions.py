"""Our operators in standard ones. A saved file carries these, so that any runtime can run it. We never read them."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnx.parser

from .own_domain import DOMAIN, LINEAR, TOP_K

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
{operator} (q, k, v, mask, bias, beta, causal) => (y) {{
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
_NORM = """
<domain: "{domain}", opset_import: ["": {opset}]>
{operator} (x, weight, {bias} epsilon) => (y) {{
    last = Constant <value_ints = [-1]> ()
    wide = Cast <to = 11> (x)
    {centre}
    squares = Mul (centred, centred)
    variance = ReduceMean (squares, last)
    raised = Add (variance, epsilon)
    size = Sqrt (raised)
    has_size = Cast <to = 9> (size)
    ratios = Div (centred, size)
    normalised = Where (has_size, ratios, centred)
    factors = Cast <to = 11> (weight)
    scaled = Mul (normalised, factors)
    {shift}
    y = Cast <to = 1> (shifted)
}}
"""
_WITH_MEAN = {
    "bias": "bias,",
    "centre": "mean = ReduceMean (wide, last) centred = Sub (wide, mean)",
    "shift": "addends = Cast <to = 11> (bias) shifted = Add (scaled, addends)",
}
_WITHOUT_MEAN = {"bias": "", "centre": "centred = Identity (wide)", "shift": "shifted = Identity (scaled)"}
# All that comes before `product` is constant, so a runtime can unpack the matrix once. It is inputs x outputs.
_LINEAR = """
<domain: "{domain}", opset_import: ["": {opset}]>
{operator} <checksum> (x, packed, bias, residual, layout, scales, signs) => (y) {{
    end = Shape (packed)
    count = ReduceProd (layout)
    start = Sub (end, count)
    bytes = Slice (packed, start, end)
    signed = Cast <to = 3> (bytes)
    panels = Reshape <allowzero = 1> (signed, layout)
    by_input = Transpose <perm = [1, 3, 0, 2]> (panels)
    steps = Flatten <axis = 2> (by_input)
    w1 = Cast <to = 1> (steps)

    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    column = Constant <value_ints = [1]> ()
    root = Constant <value_float = 0.70710678> ()
    minus_root = Neg (root)
    sizes = Shape (w1)
    depth = Gather (sizes, zero)
    flat_places = Range (zero, depth, one)
    places = Unsqueeze (flat_places, column)
    {stages}
    corner = Constant <value_ints = [0, 0]> ()
    inputs = Shape <end = 1> (signs)
    outputs = Shape (scales)
    shape = Concat <axis = 0> (inputs, outputs)
    unpadded = Slice (w512, corner, shape)
    flips = Cast <to = 1> (signs)
    unflipped = Mul (unpadded, flips)
    w = Mul (unflipped, scales)

    rows = Cast <to = 1> (x)
    product = MatMul (rows, w)
    addends = Cast <to = 1> (bias)
    z = Add (product, addends)
    {activation}
    skipped = Cast <to = 1> (residual)
    y = Add (active, skipped)
}}
"""
# One stage of the Hadamard transform. The last blocks are smaller, so a run that would pass the end sits it out.
_BUTTERFLY = """
    half{whole} = Constant <value_int = {half}> ()
    size{whole} = Constant <value_int = {whole}> ()
    offsets{whole} = Mod (places, size{whole})
    starts{whole} = Sub (places, offsets{whole})
    ends{whole} = Add (starts{whole}, size{whole})
    inside{whole} = LessOrEqual (ends{whole}, depth)
    is_first{whole} = Less (offsets{whole}, half{whole})
    across{whole} = BitwiseXor (flat_places, half{whole})
    partners{whole} = Mod (across{whole}, depth)
    theirs{whole} = Gather (w{half}, partners{whole})
    gains{whole} = Where (is_first{whole}, root, minus_root)
    own{whole} = Mul (w{half}, gains{whole})
    other{whole} = Mul (theirs{whole}, root)
    mixed{whole} = Add (own{whole}, other{whole})
    w{whole} = Where (inside{whole}, mixed{whole}, w{half})
"""
_ACTIVATIONS = {
    None: "active = Identity (z)",
    "relu": "active = Relu (z)",
    "silu": "gate = Sigmoid (z) active = Mul (z, gate)",
    "gelu": """
        half = Constant <value_float = 0.5> ()
        narrowed = Mul (z, root)
        odd = Erf (narrowed)
        halved = Mul (odd, half)
        gate = Add (halved, half)
        active = Mul (z, gate)
    """,
    # (1 + tanh(u)) / 2 is sigmoid(2u), so these are twice the usual coefficients.
    "gelu_tanh": """
        first = Constant <value_float = 1.5957691> ()
        third = Constant <value_float = 0.07135482> ()
        square = Mul (z, z)
        bend = Mul (square, third)
        slope = Add (bend, first)
        u = Mul (z, slope)
        gate = Sigmoid (u)
        active = Mul (z, gate)
    """,
}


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


def _linear_definition(operator: str) -> Any:
    stages = "".join(_BUTTERFLY.format(half=1 << stage, whole=2 << stage) for stage in range(9))
    return partial(_LINEAR.format, operator=operator, stages=stages, activation=_ACTIVATIONS[LINEAR[operator]])


_DEFINITIONS = {
    "MaskedSoftmax": _on_rows("MaskedSoftmax", "p = Exp (log_p) y = CastLike (p, x)"),
    "MaskedLogSoftmax": _on_rows("MaskedLogSoftmax", "y = CastLike (log_p, x)"),
    "Logsumexp": _on_rows("Logsumexp", _LOGSUMEXP, attributes="<keepdims>"),
    "CrossEntropy": _on_rows("CrossEntropy", _CROSS_ENTROPY, ", targets, ignore_index", "<axis>"),
    **{operator: _top_k_definition(operator) for operator in TOP_K},
    "SoftmaxGrad": partial(_GRADIENT.format, operator="SoftmaxGrad", share="share = Mul (g, p)"),
    "LogSoftmaxGrad": partial(_GRADIENT.format, operator="LogSoftmaxGrad", share="share = Identity (g)"),
    **{operator: partial(_ATTENTION.format, operator=operator) for operator in ("EdgeAttention", "Int8Attention")},
    "EdgeLayerNorm": partial(_NORM.format, operator="EdgeLayerNorm", **_WITH_MEAN),
    "EdgeRmsNorm": partial(_NORM.format, operator="EdgeRmsNorm", **_WITHOUT_MEAN),
    **{operator: _linear_definition(operator) for operator in LINEAR},
}


def definitions(used: set[str], opset: int) -> list[onnx.FunctionProto]:
    return [
        onnx.parser.parse_function(text(domain=DOMAIN, opset=opset))
        for operator, text in _DEFINITIONS.items()
        if operator in used
    ]
