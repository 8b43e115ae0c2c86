"""Finding the chain around a softmax: the nodes from the first product to the second."""

from __future__ import annotations

from typing import NamedTuple

from onnx import TensorProto

from .graph import Graph, Node

MAX_LINKS = 32  # on each side of the softmax

RESHAPES = ("Reshape", "Flatten")
SCALES = ("Mul", "Div")
ADDENDS = ("Add", "Sub", "Where")
CLIPS = ("Clip", "Relu")
ROUNDINGS = ("QuantizeLinear", "DequantizeLinear")


class NotFused(Exception):
    """Its text says why."""


class Link(NamedTuple):
    """A node of the chain, and the tensor through which the scores or the weights reach it."""

    node: Node
    source: str


class Chain(NamedTuple):
    first_product: Node
    before: list[Link]
    """From after the first product to before the softmax."""
    after: list[Link]
    """From the softmax to the second product."""


def find_chain(graph: Graph, softmax: Node) -> Chain | None:
    """None if the softmax has no product on either side. Raises NotFused if the chain is not attention."""
    before = _links_from_product(graph, softmax.inputs[0], MAX_LINKS, set())
    after = _links_to_product(graph, softmax.outputs[0], MAX_LINKS, set())
    if before is None and after is None:
        return None
    if before is None:
        raise NotFused("its scores do not come from a MatMul through scales, masks, clips and reshapes alone")
    if after is None:
        raise NotFused("its weights do not go straight into a MatMul")
    after = [Link(softmax, softmax.inputs[0]), *after]
    links = [*before, *after]
    _check_rows(graph, links)
    _check_roundings(graph, links)
    return Chain(graph.producers[links[0].source], before, after)


def is_along_last_axis(graph: Graph, softmax: Node, opset: int) -> bool:
    """Before opset 13 the axis starts a row that runs to the end, which is the same for the last one."""
    axis, shape = softmax.attribute("axis", -1 if opset >= 13 else 1), graph.facts.shapes.get(softmax.inputs[0])
    return bool(axis == -1 or (shape and axis == len(shape) - 1))


def factor_of(graph: Graph, link: Link) -> float | None:
    """What a Mul or a Div multiplies its source by, if that is one constant that leaves the rank alone."""
    node, source = link
    if node.op not in SCALES or len(node.inputs) != 2 or (node.op == "Div" and node.inputs[0] != source):
        return None
    other = node.inputs[node.inputs[0] == source]
    number, least_rank = graph.facts.number(other), len(graph.facts.shapes.get(source, (0, 0)))
    if not number or graph.facts.values[other].ndim > least_rank:
        return None
    return number if node.op == "Mul" else 1 / number


def changes_nothing(graph: Graph, node: Node) -> bool:
    types = graph.facts.types
    return node.op == "Identity" or (node.op == "Cast" and types.get(node.inputs[0]) == node.attribute("to"))


def _passes_on(graph: Graph, link: Link) -> bool:
    node, source = link
    is_plain = node.op in (*RESHAPES, *ROUNDINGS, "Cast", "Identity")  # the types are checked later
    return is_plain and node.inputs[0] == source


def _links_from_product(graph: Graph, name: str, most: int, seen: set[str]) -> list[Link] | None:
    node = graph.producers.get(name)
    if node is None or not most or name in seen:
        return None
    if node.op == "MatMul":
        return []
    seen.add(name)
    sources = node.inputs[1:] if node.op == "Where" else node.inputs[:1] if node.op in ("Sub", *CLIPS) else node.inputs
    for link in (Link(node, source) for source in sources):
        if node.op in (*ADDENDS, *CLIPS) or _passes_on(graph, link) or factor_of(graph, link):
            earlier = _links_from_product(graph, link.source, most - 1, seen)
            if earlier is not None:
                return [*earlier, link]
    return None


def _links_to_product(graph: Graph, name: str, most: int, seen: set[str]) -> list[Link] | None:
    if not most or name in seen:
        return None
    seen.add(name)
    for link in (Link(node, name) for node in graph.readers(name) if node.inputs):
        if link.node.op == "MatMul" and link.node.inputs[0] == name:
            return [link]
        if _passes_on(graph, link) or _clears_nans(graph, link):
            later = _links_to_product(graph, link.node.outputs[0], most - 1, seen)
            if later is not None:
                return [link, *later]
    return None


def _clears_nans(graph: Graph, link: Link) -> bool:
    """PyTorch's way to give a query without keys 0."""
    node, source = link
    if node.op != "Where" or node.inputs[2] != source or graph.facts.number(node.inputs[1]) != 0:
        return False
    test = graph.producer(node.inputs[0], "IsNaN")
    keeps_rank = graph.facts.values[node.inputs[1]].ndim <= len(graph.facts.shapes.get(source, (0, 0)))
    return test is not None and test.inputs == [source] and keeps_rank


def _check_rows(graph: Graph, links: list[Link]) -> None:
    """Reshapes may regroup the rows for the softmax, if they are undone before anything that broadcasts."""
    shapes, unshaped = graph.facts.shapes, None
    for node, source in links:
        if node.op in RESHAPES:
            unshaped = unshaped or source
        elif unshaped and node.op in (*ADDENDS, "Softmax", "MatMul"):
            compared = slice(-1, None) if node.op == "Softmax" else slice(None)
            if not shapes.get(source) or shapes[source][compared] != shapes.get(unshaped, ())[compared]:
                raise NotFused(f"its scores are reshaped before {node.label}, and may not keep their rows")
            unshaped = unshaped if node.op == "Softmax" else None


def _check_roundings(graph: Graph, links: list[Link]) -> None:
    """Fusing drops each Q/DQ pair, so a pair must do no more than round and saturate."""
    nodes = (link.node for link in links)
    for first in nodes:
        if first.op in ROUNDINGS:
            second, steps = next(nodes), graph.steps(first)
            if (first.op, second.op) != ROUNDINGS or steps is None or steps != graph.steps(second):
                raise NotFused(f"{first.label} is not half of a Q/DQ pair with one constant scale")
    for node, source in links:
        if node.op != "DequantizeLinear" and graph.facts.types.get(source) != TensorProto.FLOAT:
            raise NotFused(f"{source} is not known to be float32")
