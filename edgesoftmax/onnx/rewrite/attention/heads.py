"""What the rules for fused operators share: parting tensors into heads, the cache, and our node."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ...nodes import attribute_of
from ..editor import Editor, Value
from ..float_softmax import UNKNOWN_SIZE
from ..new_nodes import NewNodes
from ..rule import Declined
from .factors import Factor
from .node import check_depth, describe, find_last_transpose, new_attention

SWAP = [0, 2, 1, 3]  # between (batch, tokens, heads, depth) and (batch, heads, tokens, depth)
FROM_FIRST, FROM_LAST = 1, 2  # the values of our attribute `causal`
# Our operator and its Reshapes cost about 3 microseconds more to call, which only this many products win back. Under
# int8 fewer will do, as a size that varies may be large, and the gain is then larger too.
LEAST_PRODUCTS, LEAST_PRODUCTS_UNDER_INT8 = 2**16, 2**14


def check_attributes(node: ir.Node, taken: Collection[str], neutral: Mapping[str, Any]) -> None:
    """Any attribute that is not `taken` must have the value at which it does nothing."""
    for name, attribute in node.attributes.items():
        if name not in taken and (name not in neutral or attribute.value != neutral[name]):
            raise Declined(f"our attention has nothing like its {name}")


def shape_of(editor: Editor, value: Value, *ranks: int) -> tuple[Any, ...]:
    shape = editor.facts.shapes.get(value)
    if shape is None or len(shape) not in ranks:
        name = "a missing input" if value is None else value.name
        raise Declined(f"{name} is not known to have {' or '.join(map(str, ranks))} axes")
    return shape


def require_float(editor: Editor, value: Value) -> None:
    if editor.facts.types.get(value) != ir.DataType.FLOAT:
        raise Declined("it is not known to be float32")


def require_gain(editor: Editor, *sizes: Any) -> None:
    """`sizes` are those of one batch entry's queries, and the number of keys."""
    products = math.prod(size if isinstance(size, int) else UNKNOWN_SIZE for size in sizes)
    if products < (LEAST_PRODUCTS_UNDER_INT8 if editor.choices.int8 else LEAST_PRODUCTS):
        raise Declined("it is too small to gain")


def keys_in(editor: Editor, latest: Value, past: Value) -> Any:
    """How many there are, for `require_gain`. None if that varies."""
    counts = [shape_of(editor, value, 3, 4, 5)[-2] for value in filter(None, (latest, past))]
    return sum(counts) if all(isinstance(count, int) for count in counts) else None


def is_read(editor: Editor, node: ir.Node, position: int) -> bool:
    values = node.outputs[position : position + 1]
    return any(value.is_graph_output() or editor.readers(value) for value in values)


def depth_of(width: Any, heads: int) -> int:
    """That of each head in rows of this width."""
    if isinstance(width, int) and (heads < 1 or width % heads):
        raise Declined(f"its rows of {width} do not part into {heads} heads")
    return check_depth(width // heads if isinstance(width, int) else width)


def parted(new: NewNodes, rows: Value, heads: int, depth: int) -> Factor:
    """From (batch, tokens, heads * depth). The runtime's Reshape copies nothing."""
    return Factor(new.add("Reshape", rows, [0, 0, heads, depth]), SWAP)


def with_past(new: NewNodes, factor: Factor, past: Value) -> Factor:
    """Its source is the new cache. `past` may be None."""
    latest = factor.source
    if factor.axes != sorted(factor.axes):
        latest = new.add("Transpose", latest, perm=factor.axes)
    elif past is None:
        latest = new.add("Identity", latest)
    return Factor(latest if past is None else new.add("Concat", past, latest, axis=2), [0, 1, 2, 3])


def put_attention(
    new: NewNodes,
    old: ir.Node,
    factors: Sequence[Factor],
    addends: Sequence[Value],
    attributes: dict[str, Any],
    *,
    width: int | None,
    caches: Sequence[Value],
) -> str:
    """`width` is that of the result's rows if its heads are joined. `caches` stand for the later outputs of `old`."""
    editor = new.editor
    transpose = None if width or caches else find_last_transpose(editor, old)
    order = attribute_of(transpose, "perm", "INTS") if transpose else SWAP if width else None
    editor.insert_before(old, new.nodes)  # where later layers can read them too
    last = NewNodes(editor)
    last.nodes += new_attention(editor, factors, addends, attributes | ({"y_axes": order} if order else {}))
    if width:
        last.add("Reshape", last.nodes[-1].outputs[0], [0, 0, width])
    named = [cache if output.name else None for cache, output in zip(caches, old.outputs[1:])]
    editor.replace(transpose or old, last.nodes, [last.nodes[-1].outputs[0], *named])
    return f"{'causal ' if 'causal' in attributes else ''}{describe(factors, addends)}, for {old.op_type}"
