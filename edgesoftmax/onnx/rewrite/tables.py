"""The rule that stores an embedding table in 8 bits, and converts only the rows that a run looks up."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.arrays import HostArray
from ..nodes import attribute_of, input_of, operator_of
from .constants import is_constant, read_constant
from .editor import BYTE_TYPES, Editor, Value
from .new_nodes import NewNodes
from .rule import Declined, Rule, require_int8

LEAST_ELEMENTS = 2**16
LEAST_ROW = 16  # a row's scale takes four bytes
# A model's smallest tables, such as that of positions, lose the most in 8 bits. They stay in float while they are this
# share of its constants, which makes the file 5% larger.
FLOAT_SHARE = 1 / 60
MOST_COLUMN_ERROR = 0.1  # relative, for the median column; a table of words has about 0.01
MOST_STEP = 127
BLOCK_ROWS = 1024  # are rounded at a time, to spare memory

# With any other reader the floats would stay in the file. These may lead to a tied output layer.
_OTHER_READERS = ("Gather", "MatMul", "Gemm", "Transpose", "Identity")


def _take(editor: Editor, gather: ir.Node) -> str | None:
    table, facts = input_of(gather, 0), editor.facts
    shape: Any = facts.shapes.get(table, ())
    if len(shape) < 2 or attribute_of(gather, "axis", default=0) not in (0, -len(shape)):
        return None
    if facts.types.get(table) != ir.DataType.FLOAT or input_of(gather, 1) is None or not is_constant(editor, table):
        return None
    if facts.elements(table) < LEAST_ELEMENTS:
        raise Declined("the table is too small to gain")
    source = table.producer()
    if source is not None and operator_of(source) == "DequantizeLinear":
        return _gather_first(editor, gather, source)
    if math.prod(shape[1:]) < LEAST_ROW or _is_among_the_smallest(editor, table):
        raise Declined("the table is too small to gain")
    if table.is_graph_output() or any(operator_of(node) not in _OTHER_READERS for node in table.consumers()):
        raise Declined("something else needs the table in float")
    steps, scales = _rounded(read_constant(editor, table))
    require_int8(editor)
    editor.approximate(gather, _lookup(editor, editor.context.store(steps), gather.inputs[1], {"Mul": scales}))
    return "table in 8 bits"


def _is_among_the_smallest(editor: Editor, table: Value) -> bool:
    facts, size = editor.facts, editor.facts.elements(table)
    sizes = {value: facts.elements(value) for value in facts.constants if value.uses()}
    smaller = [
        elements
        for value, elements in sizes.items()
        if elements <= size and value is not table and facts.types.get(value) == ir.DataType.FLOAT
        if any(operator_of(node) == "Gather" for node in value.consumers())
    ]
    return size + sum(smaller) <= FLOAT_SHARE * sum(sizes.values())


def _rounded(table: HostArray) -> tuple[HostArray, HostArray]:
    """Integers, and a scale for each row. With no offset, a row of zeros stays one."""
    rows: Any = table.reshape(len(table), -1)
    with np.errstate(all="ignore"):
        scales = np.maximum(rows.max(1, keepdims=True), -rows.min(1, keepdims=True)) / np.float32(MOST_STEP)
        if not np.isfinite(scales * np.float32(MOST_STEP)).all():
            raise Declined("the table is not finite")
    scales = np.maximum(scales, np.finfo(np.float32).tiny)
    steps, energy, error = np.empty(rows.shape, np.int8), 0, 0
    for first in range(0, len(rows), BLOCK_ROWS):
        block = slice(first, first + BLOCK_ROWS)
        exact = rows[block] / scales[block]
        steps[block] = np.rint(exact)
        energy, error = energy + np.square(exact).sum(0), error + np.square(exact - steps[block]).sum(0)
    if np.mean(error > MOST_COLUMN_ERROR**2 * energy) > 0.5:
        raise Declined("a few columns of the table are so large that 8 bits would lose the rest")
    return steps.reshape(table.shape), scales.reshape(-1, *[1] * (table.ndim - 1))


def _gather_first(editor: Editor, gather: ir.Node, conversion: ir.Node) -> str | None:
    """For a table that is in 8 bits already, but is converted whole in each run. This changes no bit."""
    steps, rank = conversion.inputs[0], len(editor.facts.shapes[gather.inputs[0]])
    if editor.facts.types.get(steps) not in BYTE_TYPES or attribute_of(conversion, "block_size", default=0):
        raise Declined("the table is quantized in blocks, or not to 8-bit integers")
    after = editor.only_reader(gather.outputs[0], "QuantizeLinear")
    if after is not None and editor.steps(after) is not None and editor.steps(after) == editor.steps(conversion):
        return None  # ONNX Runtime drops both conversions
    sizes = [-1 if axis == attribute_of(conversion, "axis", default=1) % rank else 1 for axis in range(rank)]
    terms = {}
    for operator, value in ("Sub", input_of(conversion, 2)), ("Mul", input_of(conversion, 1)):
        if value is not None:
            terms[operator] = read_constant(editor, value).astype(np.float32).reshape(sizes)
    editor.replace(gather, _lookup(editor, steps, gather.inputs[1], terms))
    return "8-bit table, converted after the lookup"


def _lookup(editor: Editor, steps: Value, indices: Value, terms: dict[str, HostArray]) -> list[ir.Node]:
    """Rows of `steps` as floats, to which each operator then applies its array. That broadcasts to the table."""
    new = NewNodes(editor)
    rows = new.add("Cast", new.add("Gather", steps, indices), to=int(ir.DataType.FLOAT))
    for operator, array in terms.items():
        rows = new.add(operator, rows, array[0] if len(array) == 1 else new.add("Gather", array, indices))
    return new.nodes


RULE = Rule(("Gather",), "taken", _take)
