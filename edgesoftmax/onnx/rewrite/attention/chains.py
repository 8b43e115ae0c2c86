"""Finding the chain around a softmax: the nodes from the first product to the second."""

from __future__ import annotations

from typing import NamedTuple

import onnx_ir as ir

from ...nodes import attribute_of, label_of, operator_of
from ..editor import Editor, Value
from ..rule import Declined

MAX_LINKS = 32  # on each side of the softmax

RESHAPES = ("Reshape", "Flatten")
SCALES = ("Mul", "Div")
ADDENDS = ("Add", "Sub", "Where")
CLIPS = ("Clip", "Relu")
ROUNDINGS = ("QuantizeLinear", "DequantizeLinear")


class Link(NamedTuple):
    """A node of the chain, and the tensor through which the scores or the weights reach it."""

    node: ir.Node
    source: Value


class Chain(NamedTuple):
    first_product: ir.Node
    before: list[Link]
    """From after the first product to before the softmax."""
    after: list[Link]
    """From the softmax to the second product."""


def find_chain(editor: Editor, softmax: ir.Node) -> Chain | None:
    """None if the softmax has no product on either side. Raises Declined if the chain is not attention."""
    before, after = _links_around(editor, softmax)
    if before is None and after is None:
        return None
    if before is None:
        raise Declined("its scores do not come from a MatMul through scales, masks, clips and reshapes alone")
    if after is None:
        raise Declined("its weights do not go straight into a MatMul")
    after = [Link(softmax, softmax.inputs[0]), *after]
    links = [*before, *after]
    _check_rows(editor, links)
    _check_roundings(editor, links)
    return Chain(links[0].source.producer(), before, after)


def touches_a_product(editor: Editor, softmax: ir.Node) -> bool:
    return _links_around(editor, softmax) != (None, None)


def _links_around(editor: Editor, softmax: ir.Node) -> tuple[list[Link] | None, list[Link] | None]:
    before = _links_from_product(editor, softmax.inputs[0], MAX_LINKS, set())
    return before, _links_to_product(editor, softmax.outputs[0], MAX_LINKS, set())


def multiplier_of(editor: Editor, link: Link) -> float | None:
    """What a Mul or a Div multiplies its source by, if that is one constant that leaves the rank alone."""
    node, source = link
    if (
        operator_of(node) not in SCALES
        or len(node.inputs) != 2
        or (operator_of(node) == "Div" and node.inputs[0] != source)
    ):
        return None
    other = node.inputs[node.inputs[0] == source]
    number, least_rank = editor.facts.number(other), len(editor.facts.shapes.get(source, (0, 0)))
    if not number or editor.facts.values[other].ndim > least_rank:
        return None
    return number if operator_of(node) == "Mul" else 1 / number


def changes_nothing(editor: Editor, node: ir.Node) -> bool:
    types = editor.facts.types
    return operator_of(node) == "Identity" or (
        operator_of(node) == "Cast" and types.get(node.inputs[0]) == attribute_of(node, "to", default=None)
    )


def _passes_on(editor: Editor, link: Link) -> bool:
    node, source = link
    is_plain = operator_of(node) in (*RESHAPES, *ROUNDINGS, "Cast", "Identity")  # the types are checked later
    return is_plain and node.inputs[0] == source


def _links_from_product(editor: Editor, value: Value, most: int, seen: set[Value]) -> list[Link] | None:
    node = editor.producer(value)
    if node is None or not most or value in seen:
        return None
    if operator_of(node) == "MatMul":
        return []
    seen.add(value)
    sources = (
        node.inputs[1:]
        if operator_of(node) == "Where"
        else node.inputs[:1]
        if operator_of(node) in ("Sub", *CLIPS)
        else node.inputs
    )
    for link in (Link(node, source) for source in sources):
        if operator_of(node) in (*ADDENDS, *CLIPS) or _passes_on(editor, link) or multiplier_of(editor, link):
            earlier = _links_from_product(editor, link.source, most - 1, seen)
            if earlier is not None:
                return [*earlier, link]
    return None


def _links_to_product(editor: Editor, value: Value, most: int, seen: set[Value]) -> list[Link] | None:
    if not most or value in seen:
        return None
    seen.add(value)
    for link in (Link(node, value) for node in editor.readers(value) if node.inputs):
        if operator_of(link.node) == "MatMul" and link.node.inputs[0] == value:
            return [link]
        if _passes_on(editor, link) or _clears_nans(editor, link):
            later = _links_to_product(editor, link.node.outputs[0], most - 1, seen)
            if later is not None:
                return [link, *later]
    return None


def _clears_nans(editor: Editor, link: Link) -> bool:
    """PyTorch's way to give a query without keys 0."""
    node, source = link
    if operator_of(node) != "Where" or node.inputs[2] != source or editor.facts.number(node.inputs[1]) != 0:
        return False
    test = editor.producer(node.inputs[0], "IsNaN")
    keeps_rank = editor.facts.values[node.inputs[1]].ndim <= len(editor.facts.shapes.get(source, (0, 0)))
    return test is not None and tuple(test.inputs) == (source,) and keeps_rank


def _check_rows(editor: Editor, links: list[Link]) -> None:
    """Reshapes may regroup the rows for the softmax, if they are undone before anything that broadcasts."""
    shapes, unshaped = editor.facts.shapes, None
    for node, source in links:
        if operator_of(node) in RESHAPES:
            unshaped = unshaped or source
        elif unshaped and operator_of(node) in (*ADDENDS, "Softmax", "MatMul"):
            compared = slice(-1, None) if operator_of(node) == "Softmax" else slice(None)
            if not shapes.get(source) or shapes[source][compared] != shapes.get(unshaped, ())[compared]:
                raise Declined(f"its scores are reshaped before {label_of(node)}, and may not keep their rows")
            unshaped = unshaped if operator_of(node) == "Softmax" else None


def _check_roundings(editor: Editor, links: list[Link]) -> None:
    """Fusing drops each Q/DQ pair, so a pair must do no more than round and saturate."""
    nodes = (link.node for link in links)
    for first in nodes:
        if operator_of(first) in ROUNDINGS:
            second, steps = next(nodes), editor.steps(first)
            if (operator_of(first), operator_of(second)) != ROUNDINGS or steps is None or steps != editor.steps(second):
                raise Declined(f"{label_of(first)} is not half of a Q/DQ pair with one constant scale")
    for node, source in links:
        if operator_of(node) != "DequantizeLinear" and editor.facts.types.get(source) != ir.DataType.FLOAT:
            raise Declined(f"{source.name} is not known to be float32")
