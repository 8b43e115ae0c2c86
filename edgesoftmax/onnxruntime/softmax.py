"""Putting our operator in the place of a softmax that stands alone."""

from __future__ import annotations

import math

from onnx import TensorProto, helper

from .chains import NotFused
from .graph import BYTE_TYPES, Graph, Node, Steps

QLINEAR_SOFTMAX = "com.microsoft.QLinearSoftmax"
# A call of a custom operator costs about 2 microseconds, which our float kernels win back only on this many elements.
LEAST_FLOATS = 32768
UNKNOWN_SIZE = 16  # what a size that varies counts as


def replace_quantized(graph: Graph, softmax: Node) -> str | None:
    """Returns what the new node does, or None unless the softmax goes from 8 bits to the same type."""
    if softmax.op == QLINEAR_SOFTMAX:
        source, last = softmax.inputs[0], softmax
        x, y = (graph.steps_from(source, *softmax.inputs[start : start + 2]) for start in (1, 3))
        return _replace(graph, "Softmax", source, last, x, y)
    before = graph.producer(softmax.inputs[0], "DequantizeLinear")
    after = graph.only_reader(softmax.outputs[0], "QuantizeLinear")
    if before is None or after is None:
        return None
    return _replace(graph, softmax.op, before.inputs[0], after, graph.steps(before), graph.steps(after))


def replace_float(graph: Graph, softmax: Node) -> str:
    """Returns what the new node does, or raises NotFused."""
    if graph.facts.types.get(softmax.inputs[0]) != TensorProto.FLOAT:
        raise NotFused("it is not known to be float32, or 8-bit with constant scales")
    shape = graph.facts.shapes.get(softmax.inputs[0], (LEAST_FLOATS,))
    if math.prod(size if isinstance(size, int) else UNKNOWN_SIZE for size in shape) < LEAST_FLOATS:
        raise NotFused("it is too small to gain")
    node = graph.new_own_node(softmax.op, softmax.inputs, softmax.outputs[0], beta=1.0)
    graph.replace(softmax, [node])
    return f"float32 {softmax.op}"


def _replace(graph: Graph, op: str, source: str, last: Node, x: Steps | None, y: Steps | None) -> str | None:
    if x is None or y is None or x.type != y.type or x.type not in BYTE_TYPES:
        return None
    attributes = x.attributes("x") | y.attributes("y")
    graph.replace(last, [graph.new_own_node(op, [source], last.outputs[0], beta=1.0, **attributes)])
    return f"{helper.tensor_dtype_to_np_dtype(x.type)} {op}"
