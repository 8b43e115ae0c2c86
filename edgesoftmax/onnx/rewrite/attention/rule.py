"""Putting one Attention in the place of a chain."""

from __future__ import annotations

import onnx_ir as ir

from ...nodes import attribute_of, label_of, operator_of
from ...session import MAX_RANK
from ..editor import Editor, Steps, Value
from ..rule import Declined, Rule, require_last_axis
from .chains import Chain, find_chain
from .factors import Factor, find_factors
from .ranges import weights_limit
from .scores import Scores

MAX_DEPTH = 512
# With this few queries and this many keys, copying a transposed k or v costs more than fusing gains.
FEW_QUERIES, MANY_KEYS = 8, 128


def _fuse(editor: Editor, softmax: ir.Node) -> str | None:
    require_last_axis(editor, softmax)
    chain = find_chain(editor, softmax)
    if chain is None:
        return None
    second_product = chain.after[-1].node
    factors = dict(zip("qkv", find_factors(editor, chain.first_product, second_product)))
    _check_sizes(editor, chain, factors)
    scores = Scores(editor, factors["q"].scale * factors["k"].scale, chain.before)
    _check_bias_rank(editor, scores)
    weight_high = min(
        (weights_limit(editor, node) for node, _ in chain.after if operator_of(node) == "QuantizeLinear"), default=1
    )

    nodes, inputs = list(scores.nodes), []
    attributes = scores.attributes() | ({"clears_nans": 1} if _is_guarded(chain) else {})
    attributes |= {"weight_high": weight_high} if weight_high < 1 else {}
    for name, factor in factors.items():
        own = factor.nodes(editor)
        nodes += own
        inputs.append(own[-1].outputs[0] if own else factor.source)
        attributes |= factor.attributes(name)
    inputs += filter(None, [scores.bias, scores.mask])

    transpose = _find_last_transpose(editor, second_product)
    last = transpose or second_product
    attributes |= {"y_axes": attribute_of(transpose, "perm", "INTS", None)} if transpose else {}
    nodes.append(editor.new_own_node("Attention", inputs, attributes))
    _check_unread(editor, chain, last, nodes)
    editor.replace(last, nodes)

    types = (each.steps.type.numpy().name if each.steps else "float32" for each in factors.values())
    addends = " with a mask" if scores.mask else " with a bias" if scores.bias else ""
    return f"{' and '.join(dict.fromkeys(types))} attention{addends}"


RULE = Rule(("Softmax",), "fused", _fuse)


def _is_guarded(chain: Chain) -> bool:
    """No integer holds a NaN, so a pair round the weights is a guard too."""
    return any(operator_of(node) in ("Where", "QuantizeLinear") for node, _ in chain.after)


def _check_bias_rank(editor: Editor, scores: Scores) -> None:
    for value in scores.sources:
        if value not in editor.facts.shapes or len(editor.facts.shapes[value]) > MAX_RANK:
            raise Declined(f"{value.name} is not known to have at most {MAX_RANK} axes")


def _check_sizes(editor: Editor, chain: Chain, factors: dict[str, Factor]) -> None:
    q, k, v = (editor.facts.shapes[value] for value in (*chain.first_product.inputs, chain.after[-1].node.inputs[1]))
    for depth in q[-1] if isinstance(q[-1], int) else k[-2], v[-1]:
        if not isinstance(depth, int):
            raise Declined("its depth is not known before a run")
        if not 1 <= depth <= MAX_DEPTH:
            raise Declined(f"its depth is {depth}, and attention takes 1 to {MAX_DEPTH}")
    if max(map(len, (q, k, v))) > MAX_RANK:
        raise Declined(f"it has more than {MAX_RANK} axes")
    is_copied = any(not each.steps and each.axes[-1] != len(each.axes) - 1 for each in (factors["k"], factors["v"]))
    few_queries = isinstance(q[-2], int) and q[-2] <= FEW_QUERIES
    if is_copied and few_queries and not (isinstance(v[-2], int) and v[-2] < MANY_KEYS):
        raise Declined("its keys or values are stored transposed, and it has too few queries to pay for a copy")


def _find_last_transpose(editor: Editor, product: ir.Node) -> ir.Node | None:
    """One that attention can do as it writes. A Q/DQ pair before it goes too, if the next Q rounds in the same way."""
    quantize = editor.only_reader(product.outputs[0], "QuantizeLinear")
    dequantize = quantize and editor.only_reader(quantize.outputs[0], "DequantizeLinear")
    transpose = editor.only_reader((dequantize or product).outputs[0], "Transpose")
    order = transpose and attribute_of(transpose, "perm", "INTS", None)
    if not transpose or not order or order[-1] != len(order) - 1:
        return None
    if not quantize or not dequantize:
        return transpose
    steps = editor.steps(quantize)
    return (
        transpose
        if steps and steps == editor.steps(dequantize) and _is_rounded(editor, transpose.outputs[0], steps)
        else None
    )


def _is_rounded(editor: Editor, value: Value, steps: Steps, *, may_reshape: bool = True) -> bool:
    """Whether its values are only ever read through a QuantizeLinear with these steps."""
    return not value.is_graph_output() and all(
        operator_of(node) == "Shape"
        or (operator_of(node) == "QuantizeLinear" and editor.steps(node) == steps)
        or (
            operator_of(node) == "Reshape"
            and may_reshape
            and _is_rounded(editor, node.outputs[0], steps, may_reshape=False)
        )
        for node in editor.readers(value)
    )


def _check_unread(editor: Editor, chain: Chain, last: ir.Node, nodes: list[ir.Node]) -> None:
    gone = editor.unneeded_without(last, nodes)
    for _, value in reversed([*chain.before, *chain.after]):
        if value.producer() not in gone:
            readers = [f"{label_of(node)} also reads" for node in editor.readers(value) if node not in gone]
            raise Declined(f"{readers[0] if readers else 'the model needs'} {value.name}, which attention never stores")
