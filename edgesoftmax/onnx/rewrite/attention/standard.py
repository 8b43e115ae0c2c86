"""The rule for ONNX's own Attention, from opset 23."""

from __future__ import annotations

import math
from typing import Any

import onnx_ir as ir

from ...nodes import attribute_of, input_of
from ..editor import Editor, Value
from ..new_nodes import NewNodes
from ..rule import Declined, Rule
from . import heads
from .factors import Factor, follow_factors
from .node import LOWEST, check_beta, check_depth

_TAKEN = ("is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale")
_NEUTRAL = {"softcap": 0, "softmax_precision": ir.DataType.FLOAT, "left_window_size": -1, "right_window_size": -1}


def _fuse(editor: Editor, node: ir.Node) -> str:
    q, k, v, mask, past_k, past_v, lengths = (input_of(node, position) for position in range(7))
    heads.check_attributes(node, _TAKEN, _NEUTRAL)
    heads.require_float(editor, q)
    heads.require_float(editor, v)
    if lengths is not None:
        raise Declined("our attention has nothing like its nonpad_kv_seqlen")
    if heads.is_read(editor, node, 3):
        raise Declined("the model needs its scores, which attention never stores")
    if (past_k is None) != (past_v is None):
        raise Declined("it has past keys or past values, but not both")
    rank = len(heads.shape_of(editor, q, 3, 4))
    shapes = [heads.shape_of(editor, value, rank) for value in (q, k, v)]
    attributes = {"excludes": 1} | _causal(node, shapes, has_past=past_k is not None)
    heads.require_gain(editor, *shapes[0][1:], heads.keys_in(editor, k, past_k))

    new, width = NewNodes(editor), None
    addends = [] if mask is None else _addends(new, mask)
    has_cache = past_k is not None or heads.is_read(editor, node, 1) or heads.is_read(editor, node, 2)
    if rank == 3:
        counts = [attribute_of(node, f"{name}_num_heads") for name in ("q", "kv", "kv")]
        depths = [heads.depth_of(shape[-1], count) for shape, count in zip(shapes, counts)]
        factors = [heads.parted(new, *each) for each in zip((q, k, v), counts, depths)]
        width = counts[0] * depths[2]
    else:
        depths = [check_depth(shapes[at][-1]) for at in (0, 2)]
        factors = [Factor(value, [0, 1, 2, 3]) for value in (q, k, v)]
        if not has_cache:
            follow_factors(editor, *factors)
    scale = attribute_of(node, "scale", "FLOAT", depths[0] ** -0.5)
    attributes["beta"] = check_beta(scale * factors[0].scale * factors[1].scale)
    if has_cache:
        factors[1:] = heads.with_past(new, factors[1], past_k), heads.with_past(new, factors[2], past_v)
    caches = [factor.source for factor in factors[1:] if has_cache]
    return heads.put_attention(new, node, factors, addends, attributes, width=width, caches=caches)


RULE = Rule(("Attention",), "fused", _fuse)


def _causal(node: ir.Node, shapes: list[tuple[Any, ...]], *, has_past: bool) -> dict[str, Any]:
    """Its first query lines up with the first key after the past ones."""
    if attribute_of(node, "is_causal", default=0) != 1:
        return {}
    queries, keys, values = (shape[-2] for shape in shapes)
    if has_past and queries not in (keys, values):
        raise Declined("it is causal and has a cache, but is not known to have a new key for each query")
    return {"causal": heads.FROM_LAST if has_past else heads.FROM_FIRST}


def _addends(new: NewNodes, mask: Value) -> list[Value]:
    """To ONNX Runtime, the lowest float excludes a key too. That shows where a query has no other."""
    heads.shape_of(new.editor, mask, 2, 3, 4)
    if new.editor.facts.types.get(mask) == ir.DataType.BOOL:
        return [None, mask]
    heads.require_float(new.editor, mask)
    return [new.shared("Where", new.shared("LessOrEqual", mask, LOWEST), -math.inf, mask)]
