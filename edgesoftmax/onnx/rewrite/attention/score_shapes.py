"""Giving the shape of the scores to nodes that read nothing else of them, as GPT-2 does to cut its mask."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from ...nodes import attribute_of, operator_of
from ..editor import Editor, Value
from ..new_nodes import NewNodes
from .chains import ADDENDS, RESHAPES, Chain
from .factors import Factor


def bypass_scores(editor: Editor, chain: Chain, q: Factor, k: Factor, gone: Collection[ir.Node]) -> None:
    """Changes nothing unless that frees the whole chain. `gone` is what fusing would remove as things are."""
    links, shapes = [*chain.before, *chain.after], editor.facts.shapes
    own, product_shape = {link.node for link in links}, shapes.get(chain.first_product.node.outputs[0])
    readers, may_differ = [], False
    for node, value in links:
        others = [each for each in editor.readers(value) if each not in gone and each not in own]
        if value.is_graph_output() or any(operator_of(each) != "Shape" for each in others):
            return
        if others and (product_shape is None or (may_differ and shapes.get(value) != product_shape)):
            return
        readers += others
        may_differ |= operator_of(node) in (*ADDENDS, *RESHAPES)
    for reader in readers:
        rank, new = len(product_shape or ()), NewNodes(editor)
        wanted = slice(attribute_of(reader, "start", default=None), attribute_of(reader, "end", default=None))
        rows, columns = (_sizes(new, factor, rank, wanted, is_key=factor is k) for factor in (q, k))
        new.add("Where", new.add("Equal", rows, 1), columns, rows)
        editor.replace(reader, new.nodes)


def _sizes(new: NewNodes, factor: Factor, rank: int, wanted: slice, *, is_key: bool) -> Value:
    """What a factor gives to the shape of the scores, with 1 for the other axes."""
    one, (*leading, tokens, _) = len(factor.axes), factor.axes
    axes = [*[one] * (rank - one), *leading, *((one, tokens) if is_key else (tokens, one))]
    shape = new.add("Shape", factor.reshape.outputs[0] if factor.reshape else factor.source)
    return new.add("Gather", new.add("Concat", shape, [1], axis=0), np.array(axes, np.int64)[wanted])
