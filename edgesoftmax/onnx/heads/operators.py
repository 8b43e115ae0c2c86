"""The standard operators of a head, as layers."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import FLOAT64, DType, as_dtype, is_float, is_quantized
from ...core.errors import ArgumentError
from ...core.quantization import Quantization, as_quantization
from ...core.tensor_info import Shape
from ...graph.array_layers import INT16, UINT16, UINT16_OFFSET, Cast, FlipSign
from ...graph.layers import Relabel
from ...graph.network import add_layer
from ...graph.structure import Tensor
from ..dtypes import dtype_of
from ..model_file import PRODUCER
from ..nodes import MICROSOFT
from ..shapes.layouts import RESHAPES, axis_in
from ..shapes.values import shape_value
from .registry import Conversion, converts

LAYOUT_OPERATORS = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Gather", "Slice")


@converts("Softmax", "LogSoftmax", since=1)
@converts("Softmax", "LogSoftmax", since=11)
def _flattening_softmax(node: Conversion) -> Tensor:
    """Every axis from `axis` to the last forms one row."""
    rank = node.tensor().type.rank
    return _softmax(node, tuple(range(axis_in(node.attribute("axis", default=1 if rank > 1 else 0), rank), rank)))


@converts("Softmax", "LogSoftmax", since=13)
def _one_axis_softmax(node: Conversion) -> Tensor:
    return _softmax(node, (axis_in(node.attribute("axis", default=-1), node.tensor().type.rank),))


def _softmax(node: Conversion, axes: tuple[int, ...]) -> Tensor:
    method = node.network.log_softmax if node.operator == "LogSoftmax" else node.network.softmax
    return method(floats(node), axes, name=node.name)


@converts("QLinearSoftmax", domain=MICROSOFT)
def _qlinear_softmax(node: Conversion) -> Tensor:
    """Its `opset` attribute selects flattening, yet its axis defaults to the last either way."""
    x = _dequantizable(node)
    axis = axis_in(node.attribute("axis", default=-1), x.type.rank)
    axes = tuple(range(axis, x.type.rank)) if node.attribute("opset") < 13 else axis
    zero_point: Any = 0 if node.value(4) is None else node.real(4)
    return node.network.softmax(x, axes, scale=node.real(3), zero_point=zero_point, name=node.name)


@converts("QuantizeLinear", since=10)
@converts("QuantizeLinear", domain=MICROSOFT)
def _quantize(node: Conversion) -> Tensor:
    x, precision = floats(node), node.attribute("precision", default=0)
    if precision and dtype_of(precision) == FLOAT64:
        x = node.network.cast(x, FLOAT64, name=node.name)
    dtype = _output_type(node, as_dtype("uint8") if node.value(2) is None else node.constant(2).dtype)
    quantization = quantization_in(node, x.info.shape, dtype)
    if dtype != UINT16:
        return node.network.quantize(x, dtype, *quantization, name=node.name)
    return add_layer(
        node.network, FlipSign(None), node.name, node.network.quantize(x, INT16, *quantization, name=node.name)
    )


@converts("DequantizeLinear", since=10)
@converts("DequantizeLinear", domain=MICROSOFT)
def _dequantize(node: Conversion) -> Tensor:
    dtype = _output_type(node, node.constant(1).dtype)
    return node.network.dequantize(_dequantizable(node), dtype, name=node.name)


def quantization_in(node: Conversion, shape: Shape, dtype: DType) -> Quantization:
    """The parameters that are the node's inputs 1 and 2. For uint16, those of the int16 that stands in for it."""
    if node.attribute("block_size", default=0):
        raise ArgumentError("blocked quantization is not supported; use a scale for the tensor or for each channel")
    scale, zero_point = node.reals(1), 0 if node.value(2) is None else node.reals(2)
    if dtype == UINT16:
        dtype, zero_point = INT16, zero_point - UINT16_OFFSET
    # Other tools write one scale for the tensor as a list of one, too. We do so only for a single channel.
    if scale.size == 1 and not (scale.ndim == 1 and node.file.model.producer_name == PRODUCER):
        return as_quantization(shape, dtype, scale, zero_point, None)
    axis = axis_in(node.attribute("axis", default=1), len(shape))
    if shape[axis] not in (None, scale.size):
        raise ArgumentError(f"it has {scale.size} scales, but axis {axis} of its input has {shape[axis]} channels")
    return as_quantization(shape, dtype, scale, zero_point, axis)


def _dequantizable(node: Conversion) -> Tensor:
    x = node.tensor()
    return _labelled(node, quantization_in(node, x.info.shape, x.type.dtype))


def _labelled(node: Conversion, quantization: Quantization) -> Tensor:
    """In ONNX the parameters belong to the reader of the integers, not to the tensor."""
    x = node.tensor()
    if x.type.dtype == UINT16:
        return add_layer(node.network, FlipSign(quantization), node.name, x)
    return x if x.type.quantization == quantization else add_layer(node.network, Relabel(quantization), node.name, x)


def _output_type(node: Conversion, default: DType) -> DType:
    code = node.attribute("output_dtype", default=0)
    return dtype_of(code) if code else default


@converts("Cast", since=6)
def _cast(node: Conversion) -> Tensor:
    dtype = dtype_of(node.attribute("to"))
    source = node.tensor().type.dtype
    if is_float(source) and dtype.kind in "iu":
        raise ArgumentError(f"a cast from {source} to {dtype} is not supported")
    if not is_float(dtype) or not (is_float(source) or is_quantized(source)):
        return node.tensor() if source == dtype else add_layer(node.network, Cast(dtype), node.name, node.tensor())
    if is_float(source):
        return node.network.cast(node.tensor(), dtype, name=node.name)
    return node.network.dequantize(_labelled(node, Quantization(1.0, 0)), dtype, name=node.name)


@converts("Identity")
def _identity(node: Conversion) -> Tensor:
    return node.tensor()


@converts("Dropout", since=7)
def _dropout(node: Conversion) -> Tensor:
    if node.value(2) is not None and node.real(2):
        raise ArgumentError("it is in training mode; export the model for inference")
    return node.tensor()


@converts("Transpose")
def _transpose(node: Conversion) -> Tensor:
    return node.network.transpose(node.tensor(), node.attribute("perm", "INTS", None), name=node.name)


@converts("Reshape", since=5)
@converts(*RESHAPES)
def _reshape(node: Conversion) -> Tensor:
    x = node.tensor()
    return node.network.reshape(x, RESHAPES[node.operator](node, x.type.sizes), name=node.name)


@converts("Shape")
def _shape(node: Conversion) -> HostArray:
    return shape_value(node, node.value(0).shape if isinstance(node.value(0), np.ndarray) else node.tensor().type.sizes)


@converts("Constant")
@converts("ConstantOfShape", since=9)
@converts("Concat", since=4)
def _only_on_constants(node: Conversion) -> NoReturn:
    raise ArgumentError("it may take only constants and shapes")


@converts("Neg")
def _negate(node: Conversion) -> Tensor:
    return node.network.scale(floats(node), -1.0, name=node.name)


@converts("Log")
def _log(node: Conversion) -> Tensor:
    return node.network.log(floats(node), name=node.name)


@converts("Exp")
def _exp(node: Conversion) -> Tensor:
    return node.network.exp(floats(node), name=node.name)


def floats(node: Conversion, position: int = 0) -> Tensor:
    x = node.tensor(position)
    if not is_float(x.type.dtype):
        raise ArgumentError(f"its input {position} is {x.type.dtype}, but it takes floats")
    return x
