"""Putting one Linear in the place of a product with a constant, and of its bias, its activation and its residual."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ....core.arrays import HostArray
from ....core.packed import MAX_INPUTS
from ....descriptors.linear import ACTIVATIONS
from ....ops.weights import Weights
from ...nodes import MICROSOFT, operator_of
from ...session import MAX_RANK
from ..constants import is_constant, read_constant
from ..editor import Editor, Value
from ..rule import Declined, Rule, require_int8
from .activations import find_activation
from .products import PRODUCTS, Product, as_row, find_product, require_large

MOST_FACTOR = 1e6  # a larger one is rather a mask, and its products with the weights might overflow

_WITH_BIAS = (f"{MICROSOFT}.BiasGelu", f"{MICROSOFT}.FastGelu")


class Layer(NamedTuple):
    """As far as it is known."""

    last: ir.Node
    factors: HostArray
    """Each output's weights are multiplied by its own."""
    bias: HostArray | None
    activation: str | None = None
    residual: Value = None
    reshape: ir.Node | None = None
    """One that comes before the activation, and now goes after it."""


def _take(editor: Editor, node: ir.Node) -> str | None:
    product = find_product(editor, node)
    if product is None:
        return None
    check(editor, product)
    require_int8(editor)
    layer = _find_layer(editor, node, product)
    matrix = product.read_matrix(editor, layer.factors)
    if not np.isfinite(matrix).all():
        raise Declined("a weight is not finite")
    packed = editor.context.store(np.frombuffer(Weights(matrix).packed, np.uint8))
    inputs = [product.x, layer.residual, packed, *([] if layer.bias is None else [editor.context.store(layer.bias)])]
    code = 0 if layer.activation is None else 1 + list(ACTIVATIONS).index(layer.activation)
    attributes = {"inputs": product.inputs, "outputs": [product.outputs], "activations": [code]}
    nodes = [editor.new_own_node("Linear", inputs, attributes)]
    nodes += [editor.copy_of(layer.reshape, nodes[0].outputs[0])] if layer.reshape else []
    editor.approximate(layer.last, nodes)

    parts = {"a bias": layer.bias, layer.activation: layer.activation, "a residual": layer.residual}
    extras = " and ".join(str(name) for name, part in parts.items() if part is not None)
    return f"linear layer from {product.inputs} to {product.outputs}{extras and f', with {extras}'}"


RULE = Rule(PRODUCTS, "taken", _take)


def check(editor: Editor, product: Product) -> None:
    if editor.facts.types.get(product.matrix) != ir.DataType.FLOAT:
        raise Declined("it is not float32")
    if editor.producer(product.x, "DequantizeLinear"):
        raise Declined("it is quantized statically, and ONNX Runtime runs that in integers")
    require_large(product.inputs, product.outputs)
    if product.inputs > MAX_INPUTS:
        raise Declined(f"it has more than {MAX_INPUTS} inputs")


def _find_layer(editor: Editor, node: ir.Node, product: Product) -> Layer:
    """It reaches only as far as nothing else needs what lies between."""
    layer = Layer(node, np.full(product.outputs, product.factor, np.float32), product.bias)
    with np.errstate(all="ignore"):
        while longer := _with_bias(editor, layer, product) or _with_factors(editor, layer, product):
            layer = longer
        layer = _with_activation(editor, layer, product) or layer
    return (not layer.reshape and _with_residual(editor, layer, product)) or layer


def _next_step(editor: Editor, layer: Layer, operator: str) -> tuple[ir.Node | None, Value]:
    """The node of that operator which alone reads the layer, and its other input."""
    y = layer.last.outputs[0]
    readers = editor.readers(y)
    if len(readers) != 1 or y.is_graph_output() or operator_of(readers[0]) != operator:
        return None, None
    others = [value for value in readers[0].inputs if value is not y]
    return (readers[0], others[0]) if len(others) == 1 else (None, None)


def _row_of(editor: Editor, value: Value, product: Product) -> HostArray | None:
    rank = len(editor.facts.shapes.get(product.x, (product.inputs,)))
    try:
        return as_row(read_constant(editor, value), rank, product.outputs) if is_constant(editor, value) else None
    except Declined:
        return None  # the layer ends before it


def _plus(layer: Layer, row: HostArray) -> HostArray:
    return row if layer.bias is None else layer.bias + row


def _with_bias(editor: Editor, layer: Layer, product: Product) -> Layer | None:
    add, addend = _next_step(editor, layer, "Add")
    row = _row_of(editor, addend, product)
    return None if add is None or row is None else Layer(add, layer.factors, _plus(layer, row))


def _with_factors(editor: Editor, layer: Layer, product: Product) -> Layer | None:
    """As in DINOv2. Each output has a scale of its own, so they cost no precision."""
    multiply, factor = _next_step(editor, layer, "Mul")
    row = _row_of(editor, factor, product)
    if multiply is None or row is None or not (abs(row) <= MOST_FACTOR).all():
        return None
    return Layer(multiply, layer.factors * row, None if layer.bias is None else layer.bias * row)


def _with_activation(editor: Editor, layer: Layer, product: Product) -> Layer | None:
    y, bias = layer.last.outputs[0], layer.bias
    reshape = editor.only_reader(y, "Reshape")  # as after GPT-2's Gemm
    found = find_activation(editor, reshape.outputs[0] if reshape else y)
    if found is None:
        return None
    last, activation = found
    if operator_of(last) in _WITH_BIAS and any(last.inputs[1:]):
        row = None if reshape else _row_of(editor, last.inputs[1], product)
        if row is None:
            return None
        bias = _plus(layer, row)
    return Layer(last, layer.factors, bias, activation, reshape=reshape)


def _with_residual(editor: Editor, layer: Layer, product: Product) -> Layer | None:
    """The operator broadcasts it if it must, so the sizes need not be known. But that costs a copy."""
    add, residual = _next_step(editor, layer, "Add")
    x, shape = editor.facts.shapes.get(product.x), editor.facts.shapes.get(residual)
    if add is None or not x or not shape or not len(shape) <= len(x) <= MAX_RANK or shape[-1] != product.outputs:
        return None
    repeats_rows = any(own == 1 != other for own, other in zip(x[-2::-1], shape[-2::-1]))
    return None if repeats_rows else layer._replace(last=add, residual=residual)
