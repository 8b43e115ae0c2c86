"""Putting one Attention in the place of a chain."""

from __future__ import annotations

from onnx import helper

from .chains import Chain, NotFused
from .graph import Graph, Node, Steps
from .library import MAX_RANK
from .operands import Operand, find_operands
from .ranges import weights_limit
from .scores import Scores

MAX_DEPTH = 512
# With this few queries and this many keys, copying a transposed k or v costs more than fusing gains.
FEW_QUERIES, MANY_KEYS = 8, 128


def fuse(graph: Graph, chain: Chain) -> str:
    """Returns what the new node does, or raises NotFused."""
    second_product = chain.after[-1].node
    operands = dict(zip("qkv", find_operands(graph, chain.first_product, second_product)))
    _check_sizes(graph, chain, operands)
    scores = Scores(graph, operands["q"].factor * operands["k"].factor, chain.before)
    _check_bias_rank(graph, scores)
    weight_high = min((weights_limit(graph, node) for node, _ in chain.after if node.op == "QuantizeLinear"), default=1)

    nodes, inputs = list(scores.nodes), []
    attributes = scores.attributes() | ({"clears_nans": 1} if _is_guarded(chain) else {})
    attributes |= {"weight_high": weight_high} if weight_high < 1 else {}
    for name, operand in operands.items():
        own = operand.nodes(graph)
        nodes += own
        inputs.append(own[-1].outputs[0] if own else operand.source)
        attributes |= operand.attributes(name)
    inputs += filter(None, [scores.bias, scores.mask])

    transpose = _find_last_transpose(graph, second_product)
    last = transpose or second_product
    attributes |= {"y_axes": transpose.attribute("perm")} if transpose else {}
    nodes.append(graph.new_own_node("Attention", inputs, last.outputs[0], **attributes))
    _check_unread(graph, chain, last, nodes)
    graph.replace(last, nodes)

    types = (
        helper.tensor_dtype_to_np_dtype(each.steps.type).name if each.steps else "float32" for each in operands.values()
    )
    addends = " with a mask" if scores.mask else " with a bias" if scores.bias else ""
    return f"{' and '.join(dict.fromkeys(types))} attention{addends}"


def _is_guarded(chain: Chain) -> bool:
    """No integer holds a NaN, so a pair round the weights is a guard too."""
    return any(node.op in ("Where", "QuantizeLinear") for node, _ in chain.after)


def _check_bias_rank(graph: Graph, scores: Scores) -> None:
    for name in scores.operands:
        if name not in graph.facts.shapes or len(graph.facts.shapes[name]) > MAX_RANK:
            raise NotFused(f"{name} is not known to have at most {MAX_RANK} axes")


def _check_sizes(graph: Graph, chain: Chain, operands: dict[str, Operand]) -> None:
    q, k, v = (graph.facts.shapes[name] for name in (*chain.first_product.inputs, chain.after[-1].node.inputs[1]))
    for depth in q[-1] if isinstance(q[-1], int) else k[-2], v[-1]:
        if not isinstance(depth, int):
            raise NotFused("its depth is not known before a run")
        if not 1 <= depth <= MAX_DEPTH:
            raise NotFused(f"its depth is {depth}, and attention takes 1 to {MAX_DEPTH}")
    if max(map(len, (q, k, v))) > MAX_RANK:
        raise NotFused(f"it has more than {MAX_RANK} axes")
    is_copied = any(not each.steps and each.axes[-1] != len(each.axes) - 1 for each in (operands["k"], operands["v"]))
    few_queries = isinstance(q[-2], int) and q[-2] <= FEW_QUERIES
    if is_copied and few_queries and not (isinstance(v[-2], int) and v[-2] < MANY_KEYS):
        raise NotFused("its keys or values are stored transposed, and it has too few queries to pay for a copy")


def _find_last_transpose(graph: Graph, product: Node) -> Node | None:
    """One that attention can do as it writes. A Q/DQ pair before it goes too, if the next Q rounds in the same way."""
    quantize = graph.only_reader(product.outputs[0], "QuantizeLinear")
    dequantize = quantize and graph.only_reader(quantize.outputs[0], "DequantizeLinear")
    transpose = graph.only_reader((dequantize or product).outputs[0], "Transpose")
    order = transpose and transpose.attribute("perm")
    if not transpose or not order or order[-1] != len(order) - 1:
        return None
    if not quantize or not dequantize:
        return transpose
    steps = graph.steps(quantize)
    return (
        transpose
        if steps and steps == graph.steps(dequantize) and _is_rounded(graph, transpose.outputs[0], steps)
        else None
    )


def _is_rounded(graph: Graph, name: str, steps: Steps, *, may_reshape: bool = True) -> bool:
    """Whether its values are only ever read through a QuantizeLinear with these steps."""
    return name not in graph.outputs and all(
        node.op == "Shape"
        or (node.op == "QuantizeLinear" and graph.steps(node) == steps)
        or (node.op == "Reshape" and may_reshape and _is_rounded(graph, node.outputs[0], steps, may_reshape=False))
        for node in graph.readers(name)
    )


def _check_unread(graph: Graph, chain: Chain, last: Node, nodes: list[Node]) -> None:
    gone = graph.unneeded_without(last, {name for node in nodes for name in node.reads})
    for _, name in reversed([*chain.before, *chain.after]):
        if graph.producers[name] not in gone:
            readers = [f"{node.label} also reads" for node in graph.readers(name) if node not in gone]
            raise NotFused(f"{readers[0] if readers else 'the model needs'} {name}, which attention never stores")
