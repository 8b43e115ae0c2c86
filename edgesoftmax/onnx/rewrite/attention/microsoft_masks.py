"""The masks of ONNX Runtime's own attention operators, as the addends that it makes of them."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ...nodes import attribute_of
from ..editor import Value
from ..new_nodes import NewNodes
from . import heads
from .node import LOWEST


def filter_value(node: ir.Node) -> float:
    """What is added to the score of a key that the mask hides."""
    return float(attribute_of(node, "mask_filter_value", "FLOAT", -10000.0))


def padding_bias(new: NewNodes, node: ir.Node, mask: Value, keys: Callable[[], Value]) -> Value:
    """`mask` has lengths, or a flag for each key, or one for each query and key. `keys` makes their number."""
    shape = heads.shape_of(new.editor, mask, 1, 2, 3)
    if len(shape) == 1:
        kept = _within_lengths(new, mask, node.inputs[0], keys())
    else:
        kept = new.shared("Greater", new.shared("Cast", mask, to=ir.DataType.FLOAT), 0.0)
    if len(shape) == 2 and not (isinstance(shape[1], int) and shape[1] > 1):  # one column counts as no mask
        kept = new.shared("Or", kept, new.shared("Equal", new.size(mask, 1), 1))
    bias = new.shared("Where", kept, 0.0, filter_value(node))
    return new.unsqueezed(bias, [1] if len(shape) == 3 else [1, 2])


def hide_later_keys(new: NewNodes, bias: Value, queries: Value, keys: Value) -> Value:
    """Puts the lowest float in the place of their addends. `bias` may be None."""
    last_seen = new.unsqueezed(new.shared("Range", new.shared("Sub", keys, queries), keys, 1), [1])
    is_later = new.shared("Greater", new.shared("Range", 0, keys, 1), last_seen)
    return new.shared("Where", is_later, LOWEST, bias or 0.0)


def _within_lengths(new: NewNodes, mask: Value, batched: Value, keys: Value) -> Value:
    """It has each entry's end. If it is twice as long as the batch, their starts follow."""
    shapes, add = new.editor.facts.shapes, new.shared
    positions, column = add("Range", 0, keys, 1), new.unsqueezed(add("Cast", mask, to=ir.DataType.INT64), [1])
    if shapes[mask][0] == shapes[batched][0]:
        return add("Less", positions, column)
    batch = new.size(batched, 0)
    entries = add("Range", 0, batch, 1)
    has_starts = add("Cast", add("Equal", new.size(mask, 0), add("Mul", batch, 2)), to=ir.DataType.INT64)
    starts = add("Mul", add("Gather", column, add("Add", entries, add("Mul", batch, has_starts))), has_starts)
    before_end = add("Less", positions, add("Gather", column, entries))
    return add("And", before_end, add("Not", add("Less", positions, starts)))
