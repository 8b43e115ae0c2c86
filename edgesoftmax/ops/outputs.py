"""The type and quantization of a softmax's result."""

from __future__ import annotations

from typing import Any

from ..core.dtypes import DType, as_storage_dtype, is_quantized, name_of
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo, quantization_of, shape_fits
from .operands import Signature

# (scale, zero point): TFLite's, wherever it has the pair of types.
_SOFTMAX = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
_SOFTMAX_8_TO_16_BITS = (1 / 65536, -32768)
_LOG_SOFTMAX = {"int8": (1 / 16, 127), "uint8": (1 / 16, 255), "int16": (1 / 1024, 0)}


def default_quantization(source: DType, result: DType, log: bool) -> tuple[float, int]:
    if not log and source.itemsize == 1 and result.itemsize == 2:
        return _SOFTMAX_8_TO_16_BITS
    return (_LOG_SOFTMAX if log else _SOFTMAX)[name_of(result)]


def softmax_output(
    source: TensorInfo,
    log: bool,
    dtype: Any = None,
    scale: Any = None,
    zero_point: Any = None,
    out: Signature | None = None,
) -> TensorInfo:
    """Settle the result from the arguments of that name. A `scale` alone has the zero point 0."""
    result = source.dtype if dtype is None else as_storage_dtype(dtype)
    if out is not None:
        out_shape, out_dtype, out_quantization, _ = out
        out_dtype = as_storage_dtype(out_dtype, "out")
        if dtype is not None and result != out_dtype:
            raise ArgumentError(f"dtype is {result}, but out is {out_dtype}; drop one of them")
        if not shape_fits(out_shape, source.shape):
            raise ArgumentError(f"out has shape {out_shape}, but the result has shape {source.shape}")
        result = out_dtype
        if out_quantization is not None:
            asked = out_quantization._replace(
                **{name: value for name, value in (("scale", scale), ("zero_point", zero_point)) if value is not None}
            )
            info = TensorInfo(source.shape, result, *asked)
            if quantization_of(info) != out_quantization:
                raise ArgumentError("scale or zero_point differs from that of the QTensor out; drop them")
            return info
    if not is_quantized(result):
        if scale is not None or zero_point is not None:
            raise ArgumentError(f"scale and zero_point describe an integer result, but it is {result}; pass dtype")
        return TensorInfo(source.shape, result)
    if scale is None:
        scale, default_zero_point = default_quantization(source.dtype, result, log)
        zero_point = default_zero_point if zero_point is None else zero_point
    return TensorInfo(source.shape, result, scale, zero_point)
