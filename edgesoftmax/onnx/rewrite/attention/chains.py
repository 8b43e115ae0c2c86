"""Finding the chain around a softmax: the nodes from the first product to the second."""

from __future__ import annotations

import math
from typing import NamedTuple

import onnx_ir as ir

from ...nodes import MICROSOFT, attribute_of, input_of, label_of, operator_of
from ..editor import Editor, Value
from ..rule import Declined

MAX_LINKS = 32  # on each side of the softmax

PRODUCTS = ("MatMul", f"{MICROSOFT}.FusedMatMul")
RESHAPES = ("Reshape", "Flatten")
SCALES = ("Mul", "Div")
ADDENDS = ("Add", "Sub", "Where")
CLIPS = ("Clip", "Relu")
ROUNDINGS = ("QuantizeLinear", "DequantizeLinear")


class Link(NamedTuple):
    """A node of the chain, and the tensor through which the scores or the weights reach it."""

    node: ir.Node
    source: Value


class Product(NamedTuple):
    """A FusedMatMul may scale its result, and swap the last two axes of each input."""

    node: ir.Node
    alpha: float
    swaps_left: bool
    swaps_right: bool


class Chain(NamedTuple):
    first_product: Product
    second_product: Product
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
    first, second = _product(links[0].source.producer()), _product(links[-1].node)
    if second.alpha != 1 or second.swaps_left:
        raise Declined(f"{label_of(second.node)} scales or transposes its weights")
    return Chain(first, second, before, after)


def _product(node: ir.Node) -> Product:
    if len(node.inputs) != 2 or any(attribute_of(node, f"transBatch{side}", default=0) for side in "AB"):
        raise Declined(f"{label_of(node)} does not multiply along the last two axes")
    swaps = (bool(attribute_of(node, f"trans{side}", default=0)) for side in "AB")
    return Product(node, attribute_of(node, "alpha", "FLOAT", 1.0), *swaps)


def touches_a_product(editor: Editor, softmax: ir.Node) -> bool:
    return _links_around(editor, softmax) != (None, None)


def _links_around(editor: Editor, softmax: ir.Node) -> tuple[list[Link] | None, list[Link] | None]:
    before = _links_from_product(editor, softmax.inputs[0], MAX_LINKS, set())
    return before, _links_to_product(editor, softmax.outputs[0], MAX_LINKS, set())


def scale_of(editor: Editor, link: Link) -> Value:
    """What a Mul or a Div scales its source by, if that is one number that leaves the rank alone. Otherwise None."""
    node, source = link
    if (
        operator_of(node) not in SCALES
        or len(node.inputs) != 2
        or (operator_of(node) == "Div" and node.inputs[0] != source)
    ):
        return None
    other = node.inputs[node.inputs[0] == source]
    return other if _is_one_number_for(editor, other, source) else None


def multiplier_of(editor: Editor, link: Link) -> float | None:
    """What such a link multiplies its source by, if that is a constant other than 0."""
    number = editor.facts.number(scale_of(editor, link))
    return None if not number else number if operator_of(link.node) == "Mul" else 1 / number


def _is_one_number_for(editor: Editor, value: Value, other: Value) -> bool:
    shape = editor.facts.shapes.get(value)
    return shape is not None and set(shape) <= {1} and len(shape) <= len(editor.facts.shapes.get(other, (0, 0)))


def changes_nothing(editor: Editor, node: ir.Node) -> bool:
    """Whether its first output is its first input."""
    operator, facts = operator_of(node), editor.facts
    if operator == "Dropout":  # its second output is a mask
        is_training = input_of(node, 2) is not None and facts.number(node.inputs[2]) != 0
        return bool(node.inputs) and not is_training and not any(value.uses() for value in node.outputs[1:])
    if operator == "Cast":
        return bool(facts.types.get(node.inputs[0]) == attribute_of(node, "to", default=None))
    return operator == "Identity"


def _passes_on(editor: Editor, link: Link) -> bool:
    node, source = link
    is_plain = operator_of(node) in (*RESHAPES, *ROUNDINGS, "Cast")  # the types are checked later
    return (is_plain or changes_nothing(editor, node)) and node.inputs[0] == source


def _links_from_product(editor: Editor, value: Value, most: int, seen: set[Value]) -> list[Link] | None:
    node = editor.producer(value)
    if node is None or not most or value in seen:
        return None
    if operator_of(node) in PRODUCTS:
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
        if operator_of(node) in (*ADDENDS, *CLIPS) or _passes_on(editor, link) or scale_of(editor, link):
            earlier = _links_from_product(editor, link.source, most - 1, seen)
            if earlier is not None:
                return [*earlier, link]
    return None


def _links_to_product(editor: Editor, value: Value, most: int, seen: set[Value]) -> list[Link] | None:
    if not most or value in seen:
        return None
    seen.add(value)
    for link in (Link(node, value) for node in editor.readers(value) if node.inputs):
        if operator_of(link.node) in PRODUCTS and link.node.inputs[0] == value:
            return [link]
        if _passes_on(editor, link) or _clears_nans(editor, link) or masked_by(editor, link):
            later = _links_to_product(editor, link.node.outputs[0], most - 1, seen)
            if later is not None:
                return [link, *later]
    return None


def _clears_nans(editor: Editor, link: Link) -> bool:
    """PyTorch's way to give a query without keys 0."""
    test = _clearing_test(editor, link, "IsNaN")
    return test is not None and tuple(test.inputs) == (link.source,)


def masked_by(editor: Editor, link: Link) -> Value:
    """ONNX's way clears the rows in which a bias is all -inf. Returns that bias, or None for any other link."""
    test = _clearing_test(editor, link, "Equal")
    largest = test and editor.producer(input_of(test, 0), "ReduceMax")
    if not test or not largest or not _is_number(editor, input_of(test, 1), -math.inf, link.source):
        return None
    given = editor.facts.values.get(input_of(largest, 1))
    axes = attribute_of(largest, "axes", "INTS", None) if given is None else given.tolist()
    last = len(editor.facts.shapes.get(largest.inputs[0], ())) - 1
    return largest.inputs[0] if axes in ([-1], [last]) and attribute_of(largest, "keepdims", default=1) else None


def _clearing_test(editor: Editor, link: Link, operator: str) -> ir.Node | None:
    """The test of a Where(test, 0, weights)."""
    node, source = link
    if operator_of(node) != "Where" or node.inputs[2] != source or not _is_number(editor, node.inputs[1], 0, source):
        return None
    return editor.producer(node.inputs[0], operator)


def _is_number(editor: Editor, value: Value, number: float, beside: Value) -> bool:
    cast = editor.producer(value, "CastLike")
    constant = input_of(cast, 0) if cast else value
    return editor.facts.number(constant) == number and _is_one_number_for(editor, constant, beside)


def _check_rows(editor: Editor, links: list[Link]) -> None:
    """Reshapes may regroup the rows for the softmax, if they are undone before anything that broadcasts."""
    shapes, unshaped = editor.facts.shapes, None
    for node, source in links:
        if operator_of(node) in RESHAPES:
            unshaped = unshaped or source
        elif unshaped and operator_of(node) in (*ADDENDS, "Softmax", *PRODUCTS):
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
