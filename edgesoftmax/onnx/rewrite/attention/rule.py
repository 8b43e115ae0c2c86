"""Putting one Attention in the place of a chain."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from ...nodes import attribute_of, label_of, operator_of
from ...session import MAX_RANK
from ..editor import Editor, Value
from ..rule import Declined, Rule, require_last_axis
from .chains import Chain, find_chain, masked_by
from .factors import Factor, follow_factors
from .node import check_depth, describe, find_last_transpose, new_attention
from .ranges import weights_limit
from .score_shapes import bypass_scores
from .scores import Scores

# With this few queries and this many keys, copying a transposed k or v costs more than fusing gains.
FEW_QUERIES, MANY_KEYS = 8, 128


def _fuse(editor: Editor, softmax: ir.Node) -> str | None:
    require_last_axis(editor, softmax)
    chain = find_chain(editor, softmax)
    if chain is None:
        return None
    first, second = chain.first_product, chain.second_product
    q, k, v = factors = [
        _factor(editor, first.node.inputs[0], is_swapped=first.swaps_left),
        _factor(editor, first.node.inputs[1], is_swapped=not first.swaps_right),
        _factor(editor, second.node.inputs[1], is_swapped=second.swaps_right),
    ]
    shapes = [factor.shape(editor) for factor in factors]
    follow_factors(editor, q, k, v)
    _check_sizes(shapes, factors)
    scores = Scores(editor, first.alpha * q.scale * k.scale, chain.before)
    _check_bias_rank(editor, scores)
    attributes = scores.attributes()
    attributes |= _weights_attributes(editor, chain, scores, has_limits=len(attributes) > 1)
    transpose = find_last_transpose(editor, second.node)
    last = transpose or second.node
    attributes |= {"y_axes": attribute_of(transpose, "perm", "INTS", None)} if transpose else {}

    addends = scores.bias, scores.mask
    scaled = scores.scaled_queries(q)
    nodes = [*scores.nodes, *new_attention(editor, [scaled, k, v], addends, attributes)]
    bypass_scores(editor, chain, q, k, editor.unneeded_without(last, nodes))
    _check_unread(editor, chain, last, nodes)
    editor.replace(last, nodes)
    return describe(factors, addends)


RULE = Rule(("Softmax",), "fused", _fuse)


def _factor(editor: Editor, value: Value, *, is_swapped: bool) -> Factor:
    """`is_swapped` says that the value is (..., depth, tokens)."""
    axes = list(range(len(editor.facts.shapes.get(value, ()))))
    if len(axes) < 2:
        raise Declined(f"{value.name} is not known to have two axes or more")
    return Factor(value, [*axes[:-2], *axes[:-3:-1]] if is_swapped else axes)


def _weights_attributes(editor: Editor, chain: Chain, scores: Scores, *, has_limits: bool) -> dict[str, Any]:
    """Those for what comes after the softmax. No integer holds a NaN, so a pair round the weights is a guard too."""
    limits = [weights_limit(editor, node) for node, _ in chain.after if operator_of(node) == "QuantizeLinear"]
    guards = {masked_by(editor, link) for link in chain.after if operator_of(link.node) == "Where"}
    if guards - {None}:
        if guards != {scores.bias} or scores.mask or limits or has_limits:
            raise Declined("it clears the weights of masked rows, but its scores have more than that mask")
        return {"excludes": 1}
    attributes = {"clears_nans": 1} if guards or limits else {}
    return attributes | ({"weight_high": min(limits)} if min(limits, default=1) < 1 else {})


def _check_bias_rank(editor: Editor, scores: Scores) -> None:
    for value in scores.sources:
        if value not in editor.facts.shapes or len(editor.facts.shapes[value]) > MAX_RANK:
            raise Declined(f"{value.name} is not known to have at most {MAX_RANK} axes")


def _check_sizes(shapes: list[tuple[Any, ...]], factors: list[Factor]) -> None:
    q, k, v = shapes
    for depth in q[-1] if isinstance(q[-1], int) else k[-1], v[-1]:
        check_depth(depth)
    if max(map(len, shapes)) > MAX_RANK:
        raise Declined(f"it has more than {MAX_RANK} axes")
    is_copied = any(not each.steps and each.axes[-1] != len(each.axes) - 1 for each in factors[1:])
    few_queries = isinstance(q[-2], int) and q[-2] <= FEW_QUERIES
    if is_copied and few_queries and not (isinstance(v[-2], int) and v[-2] < MANY_KEYS):
        raise Declined("its keys or values are stored transposed, and it has too few queries to pay for a copy")


def _check_unread(editor: Editor, chain: Chain, last: ir.Node, nodes: list[ir.Node]) -> None:
    gone = editor.unneeded_without(last, nodes)
    for _, value in reversed([*chain.before, *chain.after]):
        if value.producer() not in gone:
            readers = [f"{label_of(node)} also reads" for node in editor.readers(value) if node not in gone]
            raise Declined(f"{readers[0] if readers else 'the model needs'} {value.name}, which attention never stores")
