"""From a graph to an ONNX model. The optimiser folds each layer's nodes back into that layer."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ...core.dtypes import BOOL, FLOAT32, FLOAT64, DType, as_dtype, name_of
from ...core.errors import ArgumentError
from ...core.version import __version__
from ...descriptors.attention import AttentionDescriptor
from ...descriptors.base import Descriptor
from ...descriptors.cross_entropy import CrossEntropyDescriptor
from ...descriptors.gradient import SoftmaxGradDescriptor
from ...descriptors.linear import LinearDescriptor
from ...descriptors.logsumexp import LogSumExpDescriptor
from ...descriptors.norm import LayerNormDescriptor, RmsNormDescriptor
from ...descriptors.rows import DenseDescriptor
from ...descriptors.scatter import ScatterDescriptor
from ...descriptors.softmax import SoftmaxDescriptor
from ...descriptors.top_k import TopKDescriptor
from ...graph import array_layers, layers
from ...graph.conversions import working_type
from ...graph.network import MAX_LAYERS
from ...graph.planned import Planned, Result
from ...graph.sizes import Stretch, Varying, product
from ...graph.structure import Graph, Tensor, blaming
from ..dtypes import code_of
from ..model_file import PRODUCER
from . import own_domain
from .definitions import definitions
from .writer import Writer

# The oldest opset, with its file version, that has all that we write; and the one that quantizes to int16.
_USUAL, _WITH_INT16 = (18, 8), (21, 10)


def export_model(graph: Graph) -> onnx.ModelProto:
    writer = Writer([*graph.inputs, *graph.outputs])
    names = {tensor: name for name, tensor in graph.inputs.items()}
    for name, tensor in graph.inputs.items():
        if tensor.type.quantization is not None:  # the node that dequantizes an input is what records its scale
            writer.layer_name = name
            with blaming("input", name):
                writer.decode(name, tensor.type, working_type())
    for tensor in graph.layers:
        writer.layer_name = tensor.name
        with blaming("layer", tensor.name):
            names[tensor] = _write(tensor.layer, tensor, writer, *(names[source] for source in tensor.sources))
    for name, tensor in graph.outputs.items():
        if name not in graph.inputs:
            writer.nodes.append(helper.make_node("Identity", [names[tensor]], [name]))
    if len(graph.inputs) + len(writer.nodes) > MAX_LAYERS:  # loading makes a layer of each node
        raise ArgumentError(f"the file would be past the limit of {MAX_LAYERS} inputs and nodes; split the network")

    quantized = {name_of(tensor.type.dtype) for tensor in names if tensor.type.quantization is not None}
    opset, ir_version = _WITH_INT16 if "int16" in quantized else _USUAL
    ours = {node.op_type for node in writer.nodes if node.domain}
    opsets = [("", opset), *([(own_domain.DOMAIN, own_domain.VERSION)] if ours else [])]
    inputs, outputs = ([_declare(*entry) for entry in side.items()] for side in (graph.inputs, graph.outputs))
    # ONNX cannot infer what our operators give, and a cut that starts there needs to know.
    between = [_declare(name, tensor) for tensor, name in names.items() if isinstance(tensor.layer, (Planned, Result))]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "head", inputs, outputs, value_info=between),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets],
        functions=definitions(ours, opset),
        ir_version=ir_version,
        producer_name=PRODUCER,
        producer_version=__version__,
    )
    writer.store_constants(model.graph)
    return model


def _declare(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    shape = [_size_name(size) if isinstance(size, Varying) else size for size in tensor.type.sizes]
    return helper.make_tensor_value_info(name, code_of(tensor.type.dtype), shape)


def _size_name(size: Varying) -> str | None:
    symbol = size.powers[0][0]
    return "{}_{}".format(*symbol) if size == Varying.of(symbol) and not isinstance(symbol, Stretch) else None


@singledispatch
def _write(layer: object, tensor: Tensor, writer: Writer, *sources: str, **operands: str) -> str:
    """Writes a layer, or the descriptor of one, and returns the name of its result."""
    raise ArgumentError("it has no ONNX form")


@_write.register
def _relabel(layer: layers.Relabel, tensor: Tensor, writer: Writer, x: str) -> str:
    return writer.node("Identity", x, main=True)


@_write.register
def _reshape(layer: layers.Reshape, tensor: Tensor, writer: Writer, x: str) -> str:
    return writer.reshape(x, tensor.sources[0].type.sizes, layer.sizes)


@_write.register
def _transpose(layer: layers.Transpose, tensor: Tensor, writer: Writer, x: str) -> str:
    return writer.transpose(x, layer.order)


@_write.register
def _convert(layer: layers.Convert, tensor: Tensor, writer: Writer, x: str) -> str:
    dtype = layer.dtype if layer.quantization is None else working_type()
    return writer.encode(writer.decode(x, tensor.sources[0].type, dtype), dtype, tensor.type)


@_write.register
def _elementwise(layer: layers.Elementwise, tensor: Tensor, writer: Writer, x: str) -> str:
    dtype = working_type(tensor.type.dtype)
    x = writer.decode(x, tensor.type, dtype)
    if isinstance(layer, layers.Scale):
        x = writer.scale(x, dtype, layer.factor, layer.keeps_infinities)
    else:
        x = writer.node(type(layer).__name__, x, main=True)
    return writer.encode(x, dtype, tensor.type)


@_write.register
def _pointwise(layer: array_layers.Pointwise, tensor: Tensor, writer: Writer, *sources: str) -> str:
    return writer.node(layer.function.title(), *_with_constants(layer, writer, sources), main=True)


@_write.register(array_layers.Gather)
@_write.register(array_layers.GatherElements)
def _gather(layer: Any, tensor: Tensor, writer: Writer, *sources: str) -> str:
    return writer.node(type(layer).__name__, *_with_constants(layer, writer, sources), axis=layer.axis, main=True)


def _with_constants(layer: array_layers.WithConstants, writer: Writer, sources: tuple[str, ...]) -> list[str]:
    return [each if isinstance(each, str) else writer.constant(each, each.dtype) for each in layer.operands(sources)]


@_write.register
def _cast(layer: array_layers.Cast, tensor: Tensor, writer: Writer, x: str) -> str:
    return writer.node("Cast", x, to=code_of(layer.dtype), main=True)


@_write.register
def _flip_sign(layer: array_layers.FlipSign, tensor: Tensor, writer: Writer, x: str) -> str:
    zeros = writer.constant(array_layers.UINT16_OFFSET, array_layers.UINT16), writer.constant(0, array_layers.INT16)
    source, result = zeros[::-1] if layer.quantization is None else zeros
    one = writer.constant(1, working_type())
    return writer.node("QuantizeLinear", writer.node("DequantizeLinear", x, one, source), one, result, main=True)


@_write.register
def _expand(layer: array_layers.Expand, tensor: Tensor, writer: Writer, x: str) -> str:
    return writer.node("Expand", x, writer.shape(layer.sizes), main=True)


@_write.register
def _slice(layer: array_layers.Slice, tensor: Tensor, writer: Writer, x: str) -> str:
    taken = {axis: each for axis, each in enumerate(layer.slices) if each != slice(None)}
    if layer.is_index:
        ((axis, index),) = taken.items()
        return writer.node("Gather", x, writer.constant([index.start]), axis=axis, main=True)
    return writer.sliced(x, taken, main=True) if taken else x


@_write.register
def _reduce(layer: array_layers.Reduce, tensor: Tensor, writer: Writer, x: str) -> str:
    operator = own_domain.operator_for(layer.kind)
    return writer.node(operator, x, writer.constant(layer.axes), noop_with_empty_axes=1, main=True)


@_write.register
def _order(layer: array_layers.Order, tensor: Tensor, writer: Writer, x: str) -> str:
    if layer.k == 1 and layer.largest:
        return writer.node("ArgMax", x, axis=layer.axis, select_last_index=layer.last, main=True)
    return writer.indices[writer.pair("TopK", x, writer.constant([layer.k]), axis=layer.axis, largest=layer.largest)]


@_write.register
def _indices(layer: Result, tensor: Tensor, writer: Writer, values: str) -> str:
    return writer.indices[values]


@_write.register
def _planned(layer: Planned, tensor: Tensor, writer: Writer, *sources: str) -> str:
    operands = dict(zip(layer.names, sources))
    operands.update({name: writer.constant(array, as_dtype(array.dtype)) for name, array in layer.constants.items()})
    return _write(layer.descriptor, tensor, writer, **operands)


def _logits(
    layer: DenseDescriptor, tensor: Tensor, writer: Writer, dtype: DType, x: str, **excluding: str
) -> list[str]:
    """The first inputs of each of our nodes on dense rows."""
    decoded, beta = writer.decode(x, tensor.sources[0].type, dtype), writer.constant(layer.beta, FLOAT64)
    return [decoded, *_excluding(writer, **excluding), beta, writer.constant(layer.axes)]


def _excluding(writer: Writer, mask: str = "", bias: str = "") -> tuple[str, str]:
    return mask or writer.constant(True, BOOL), bias or writer.constant(0)


@_write.register
def _logsumexp(layer: LogSumExpDescriptor, tensor: Tensor, writer: Writer, **operands: str) -> str:
    inputs = _logits(layer, tensor, writer, tensor.type.dtype, **operands)
    return _own_node(layer, writer, *inputs, keepdims=layer.keepdims)


@_write.register
def _cross_entropy(layer: CrossEntropyDescriptor, tensor: Tensor, writer: Writer, targets: str, **operands: str) -> str:
    inputs = _logits(layer, tensor, writer, tensor.type.dtype, **operands)
    return _own_node(layer, writer, *inputs, targets, writer.constant(layer.ignore_index), axis=layer.axes[0])


@_write.register
def _top_k(layer: TopKDescriptor, tensor: Tensor, writer: Writer, **operands: str) -> str:
    source = tensor.sources[0]
    values, indices = layer.result_storages(source.info)
    inputs = _logits(layer, tensor, writer, working_type(source.type.dtype), **operands)
    inputs += [writer.constant([layer.k]), writer.constant(0, indices.dtype)]
    if values.quantization is None:
        kind, storage = layer.name, [writer.constant(0, values.dtype)]
    else:
        scale, zero_point, _ = values.quantization
        kind, storage = (
            f"quantized_{layer.name}",
            [writer.constant(zero_point, values.dtype), writer.reals(scale, FLOAT32)],
        )
    return writer.pair(own_domain.operator_for(kind), *inputs, *storage, axis=layer.axes[0], domain=own_domain.DOMAIN)


@_write.register
def _softmax(layer: SoftmaxDescriptor, tensor: Tensor, writer: Writer, x: str, **excluding: str) -> str:
    source = tensor.sources[0].type
    dtype, operator = working_type(source.dtype, tensor.type.dtype), "LogSoftmax" if layer.log else "Softmax"
    if excluding:
        inputs = _logits(layer, tensor, writer, dtype, x, **excluding)
        result = writer.node(f"Masked{operator}", *inputs, main=True, domain=own_domain.DOMAIN)
        return writer.encode(result, dtype, tensor.type)
    x = writer.scale(writer.decode(x, source, dtype), dtype, layer.beta, keep_infinities=source.quantization is None)
    if len(layer.axes) == 1:
        return writer.encode(writer.node(operator, x, axis=layer.axes[0], main=True), dtype, tensor.type)
    # ONNX normalises one axis, so the rows' axes move to the end and merge.
    others = [axis for axis in range(source.rank) if axis not in layer.axes]
    order = [*others, *layer.axes]
    moved = [source.sizes[axis] for axis in order]
    merged = [*moved[: len(others)], product(moved[len(others) :])]
    x = writer.node(operator, writer.reshape(writer.transpose(x, order), moved, merged), axis=-1, main=True)
    x = writer.transpose(writer.reshape(x, merged, moved), np.argsort(order).tolist())
    return writer.encode(x, dtype, tensor.type)


@_write.register
def _gradient(layer: SoftmaxGradDescriptor, tensor: Tensor, writer: Writer, x: str, dy: str) -> str:
    return _own_node(layer, writer, x, dy, writer.constant(layer.axes), writer.constant(layer.beta, FLOAT64))


@_write.register
def _scatter(layer: ScatterDescriptor, tensor: Tensor, writer: Writer, x: str, index: str, dy: str = "") -> str:
    base, source = layer.base, tensor.sources[0].type
    beta, groups = writer.constant(base.beta, FLOAT64), {"dim": layer.dim, "dim_size": layer.dim_size}
    if not isinstance(base, SoftmaxDescriptor):
        return _own_node(layer, writer, x, dy, index, beta, **groups)
    dtype = working_type(source.dtype, tensor.type.dtype)
    epsilon = [] if base.log else [writer.constant(layer.epsilon, FLOAT64)]
    x = _own_node(layer, writer, writer.decode(x, source, dtype), index, beta, *epsilon, **groups)
    return writer.encode(x, dtype, tensor.type)


@_write.register
def _attention(
    layer: AttentionDescriptor, tensor: Tensor, writer: Writer, mask: str = "", bias: str = "", **qkv: str
) -> str:
    types = [source.type for source in tensor.sources[:3]]
    dtype = working_type(*(each.dtype for each in types), tensor.type.dtype)
    decoded = [writer.decode(qkv[name], stored, dtype) for name, stored in zip("qkv", types)]
    excluding = _excluding(writer, mask, bias)
    options = writer.constant(layer.beta, FLOAT64), writer.constant(layer.causal)
    operator = "Int8Attention" if layer.int8 else "EdgeAttention"
    result = writer.node(operator, *decoded, *excluding, *options, main=True, domain=own_domain.DOMAIN)
    return writer.encode(result, dtype, tensor.type)


@_write.register
def _linear(layer: LinearDescriptor, tensor: Tensor, writer: Writer, x: str, bias: str = "", residual: str = "") -> str:
    packed, for_definition, checksum = writer.weights(layer.weights)
    inputs = x, packed, bias or writer.constant(0), residual or writer.constant(0), *for_definition
    operator = own_domain.linear_operator(layer.activation)
    return writer.node(operator, *inputs, checksum=checksum, main=True, domain=own_domain.DOMAIN)


@_write.register
def _layer_norm(
    layer: LayerNormDescriptor, tensor: Tensor, writer: Writer, x: str, weight: str = "", bias: str = ""
) -> str:
    inputs = x, weight or writer.constant(1), bias or writer.constant(0)
    return _own_node(layer, writer, *inputs, writer.constant(layer.epsilon, FLOAT64))


@_write.register
def _rms_norm(layer: RmsNormDescriptor, tensor: Tensor, writer: Writer, x: str, weight: str = "") -> str:
    return _own_node(layer, writer, x, weight or writer.constant(1), writer.constant(layer.epsilon, FLOAT64))


def _own_node(layer: Descriptor, writer: Writer, *inputs: str, **attributes: Any) -> str:
    return writer.node(own_domain.operator_for(layer.name), *inputs, main=True, domain=own_domain.DOMAIN, **attributes)
