"""The rule for ONNX Runtime's own Attention, QAttention and MultiHeadAttention.

They follow what its CPU provider computes. The first two also project q, k and v from one input.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ....core.arrays import HostArray
from ...nodes import MICROSOFT, attribute_of, input_of
from ..constants import is_constant, read_constant
from ..editor import Editor, Value
from ..new_nodes import NewNodes
from ..rule import Declined, Rule
from . import heads, microsoft_masks
from .factors import Factor
from .node import check_beta, check_depth

_TAKEN = ("mask_filter_value", "num_heads", "qkv_hidden_sizes", "rotary_embedding_dim", "scale", "unidirectional")
_NEUTRAL = {"do_rotary": 0, "past_present_share_buffer": 0}
_LEAST_WEIGHTS = 3 * 64 * 64  # with so many, the projections alone gain under int8
_OLDEST_OPSET = 11  # the first with Range
# Above this, a key that the mask hides still outweighs a later one, whose addend is the lowest float.
_LOWEST_PLAIN_FILTER = -1e30


def _fuse(editor: Editor, node: ir.Node) -> str:
    heads.check_attributes(node, _TAKEN, _NEUTRAL)
    if editor.opset < _OLDEST_OPSET:
        raise Declined(f"the model's opset is older than {_OLDEST_OPSET}")
    heads.shape_of(editor, input_of(node, 0), 3)
    return (_multi_head if node.op_type == "MultiHeadAttention" else _projecting)(NewNodes(editor), node)


RULE = Rule(tuple(f"{MICROSOFT}.{name}" for name in ("Attention", "QAttention", "MultiHeadAttention")), "fused", _fuse)


def _multi_head(new: NewNodes, node: ir.Node) -> str:
    editor, count = new.editor, attribute_of(node, "num_heads")
    q, k, v, bias, mask, addend, past_k, past_v = (input_of(node, position) for position in range(8))
    heads.require_float(editor, q)
    if any(node.inputs[8:]):
        raise Declined("it updates its cache in place")
    if heads.is_read(editor, node, 3):
        raise Declined("the model needs its scores, which attention never stores")
    rank = len(heads.shape_of(editor, k, 3, 4))
    shapes = [heads.shape_of(editor, value, each) for value, each in ((q, 3), (k, rank), (v, rank))]
    has_cache = bool(past_k or past_v) or heads.is_read(editor, node, 1) or heads.is_read(editor, node, 2)
    if has_cache and (rank == 4 or bool(past_k) != bool(past_v) or not all(_has_output(node, at) for at in (1, 2))):
        raise Declined("its cache does not have both keys and values, going in and coming out")
    if _is_causal(node) and shapes[0][1] not in (shapes[1][-2], shapes[2][-2]):
        raise Declined("it is causal, but is not known to have a new key for each query")
    heads.require_gain(editor, *shapes[0][1:], heads.keys_in(editor, k, past_k))

    depths = [heads.depth_of(shape[-1], count) if len(shape) == 3 else check_depth(shape[-1]) for shape in shapes]
    biases = _parts(editor, bias, [count * depth for depth in depths])
    factors = [Factor(value, [0, 1, 2, 3]) for value in (q, k, v)]
    for at in range(3 if rank == 3 else 1):  # keys and values that are in heads already have had their bias
        factors[at] = heads.parted(new, _biased(new, factors[at].source, biases[at]), count, depths[at])
    if has_cache:
        factors[1:] = heads.with_past(new, factors[1], past_k), heads.with_past(new, factors[2], past_v)
    addends, attributes = _scoring(new, node, depths[0], mask, addend, key_sources=(k, past_k))
    caches = [factor.source for factor in factors[1:] if has_cache]
    return heads.put_attention(new, node, factors, addends, attributes, width=count * depths[2], caches=caches)


def _projecting(new: NewNodes, node: ir.Node) -> str:
    editor, count, is_quantized = new.editor, attribute_of(node, "num_heads"), node.op_type == "QAttention"
    x, weights, bias = (input_of(node, position) for position in range(3))
    mask, past = (input_of(node, position) for position in ((5, 8) if is_quantized else (3, 4)))
    heads.require_float(editor, bias if is_quantized else x)
    has_cache = past is not None or heads.is_read(editor, node, 1)
    if has_cache and not editor.choices.int8:
        raise Declined("its keys and values share one cache, and parting them would cost more than we gain")
    if not is_constant(editor, weights):
        raise Declined("its weights are not constant")
    matrix = read_constant(editor, weights)
    if matrix.ndim != 2:
        raise Declined("its weights are not a matrix")
    widths = attribute_of(node, "qkv_hidden_sizes", "INTS", [matrix.shape[1] // 3] * 3)
    if len(widths) != 3 or sum(widths) != matrix.shape[1]:
        raise Declined("its weights do not part into those of q, k and v")
    depths = [heads.depth_of(width, count) for width in widths]
    if not editor.choices.int8 or matrix.size < _LEAST_WEIGHTS:
        heads.require_gain(editor, editor.facts.shapes[x][1], widths[0], heads.keys_in(editor, x, past))
    addends, attributes = _scoring(
        new, node, depths[0], mask, None if is_quantized else input_of(node, 5), key_sources=(x, past)
    )

    rows = (_integer_projections if is_quantized else _projections)(new, node, matrix, widths)
    factors = [heads.parted(new, each, count, depth) for each, depth in zip(rows, depths)]
    caches = [_one_cache(new, factors[1:], past)] if has_cache else []
    if past is not None:
        factors[1:] = (Factor(new.add("Gather", caches[0], half), [0, 1, 2, 3]) for half in (0, 1))
    return heads.put_attention(new, node, factors, addends, attributes, width=widths[2], caches=caches)


def _projections(new: NewNodes, node: ir.Node, matrix: HostArray, widths: Sequence[int]) -> list[Value]:
    """In the plain form that the rule for linear layers takes."""
    editor, results = new.editor, []
    for name, weights, bias in zip("qkv", _columns(matrix, widths), _parts(editor, input_of(node, 2), widths)):
        product = new.add("MatMul", node.inputs[0], weights)
        editor.context.labels[product.producer()] = f"{editor.label}/{name}"
        results.append(_biased(new, product, bias))
    return results


def _integer_projections(new: NewNodes, node: ir.Node, matrix: HostArray, widths: Sequence[int]) -> list[Value]:
    x, _, bias, x_scale, scale, _, x_zero_point, zero_point = (input_of(node, position) for position in range(8))
    parts = zip(_columns(matrix, widths), *(_parts(new.editor, each, widths) for each in (scale, zero_point, bias)))
    return [
        new.add(f"{MICROSOFT}.MatMulIntegerToFloat", x, weights, x_scale, scales, x_zero_point, zero_points, biases)
        for weights, scales, zero_points, biases in parts
    ]


def _columns(array: HostArray, widths: Sequence[int]) -> list[HostArray]:
    return [np.ascontiguousarray(part) for part in np.split(array, list(itertools.accumulate(widths[:2])), -1)]


def _parts(editor: Editor, value: Value, widths: Sequence[int]) -> list[Any]:
    """Those of q, k and v, from a constant that has one number, or one for each column. None gives None."""
    if value is None:
        return [None] * 3
    if not is_constant(editor, value):
        raise Declined(f"{value.name} is not constant")
    array = read_constant(editor, value)
    if array.size != 1 and array.shape != (sum(widths),):
        raise Declined(f"{value.name} does not fit q, k and v")
    return [array] * 3 if array.size == 1 else _columns(array, widths)


def _biased(new: NewNodes, rows: Value, bias: HostArray | None) -> Value:
    return new.add("Add", rows, bias) if bias is not None and bias.any() else rows


def _one_cache(new: NewNodes, factors: Sequence[Factor], past: Value) -> Value:
    """(2, batch, heads, tokens, depth): the keys, and then the values."""
    stacked = new.add("Concat", *(new.unsqueezed(factor.source, [0]) for factor in factors), axis=0)
    latest = new.add("Transpose", stacked, perm=[0, 1, 3, 2, 4])
    return latest if past is None else new.add("Concat", past, latest, axis=3)


def _scoring(
    new: NewNodes, node: ir.Node, depth: int, mask: Value, addend: Value, key_sources: tuple[Value, Value]
) -> tuple[list[Value], dict[str, Any]]:
    """Our addends and attributes. The keys come from a tensor of new tokens and from a cache, which may be None."""

    def keys() -> Value:
        ranks = {value: len(heads.shape_of(new.editor, value, 3, 4, 5)) for value in filter(None, key_sources)}
        sizes = [new.size(value, rank - 2) for value, rank in ranks.items()]
        return new.shared("Add", *sizes) if len(sizes) == 2 else sizes[0]

    attributes: dict[str, Any] = {"beta": check_beta(attribute_of(node, "scale", "FLOAT", 0) or depth**-0.5)}
    bias = mask and microsoft_masks.padding_bias(new, node, mask, keys)
    if _is_causal(node):
        if addend is None and (mask is None or microsoft_masks.filter_value(node) > _LOWEST_PLAIN_FILTER):
            attributes |= {"excludes": 1, "causal": heads.FROM_LAST}
        else:
            bias = microsoft_masks.hide_later_keys(new, bias, new.size(node.inputs[0], 1), keys())
    if addend is not None:
        bias = addend if bias is None else new.shared("Add", addend, bias)
    return [bias], attributes


def _is_causal(node: ir.Node) -> bool:
    return bool(attribute_of(node, "unidirectional", default=0) == 1)


def _has_output(node: ir.Node, position: int) -> bool:
    return any(value.name for value in node.outputs[position : position + 1])
