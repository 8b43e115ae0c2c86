"""Quantized tensors."""

from __future__ import annotations

from functools import cache
from typing import Any, NoReturn

import numpy as np

from .arrays import HOST, Array, HostArray, as_array, device_of, is_torch_tensor, to_keep
from .dtypes import FLOAT32, QUANTIZED_NAMES, DType, as_dtype, is_quantized
from .errors import ArgumentError
from .quantization import Quantization, Scale, ZeroPoint, as_quantization


class QTensor:
    """int8, uint8 or int16 values that stand for `(data - zero_point) * scale`.

    It views `data` without a copy. With `channel_axis`, `scale` and `zero_point`
    hold one value for each index of that axis.
    """

    __slots__ = ("_data", "_quantization")

    def __init__(self, data: Any, scale: Any, zero_point: Any = 0, channel_axis: int | None = None) -> None:
        self._data = to_keep(data, as_array(data, "data"))
        if not is_quantized(self.dtype):
            raise ArgumentError(
                f"data is {self.dtype}; a QTensor holds {', '.join(QUANTIZED_NAMES)}. For floats, call quantize"
            )
        self._quantization = as_quantization(self.shape, self.dtype, scale, zero_point, channel_axis)

    @property
    def data(self) -> Array:
        return as_array(self._data, "data")

    @property
    def scale(self) -> Scale:
        return self._quantization.scale

    @property
    def zero_point(self) -> ZeroPoint:
        return self._quantization.zero_point

    @property
    def channel_axis(self) -> int | None:
        return self._quantization.channel_axis

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._data.shape)

    @property
    def dtype(self) -> DType:
        return as_dtype(self._data.dtype)

    def dequantize(self) -> HostArray:
        """The real values, as float32."""
        data = require_host(self.data, "this QTensor")
        reals = np.empty(data.shape, FLOAT32)
        _conversions().dequantize_into(data, self._quantization, reals)
        return reals

    __iter__ = None  # or Python would improvise one from __getitem__

    def __getitem__(self, key: Any) -> QTensor:
        """`data[key]` with the same scale and zero point."""
        if self.channel_axis is not None:
            raise ArgumentError("a per-channel QTensor cannot be indexed; make one from parts of .data and .scale")
        reverses = any(isinstance(each, slice) and (each.step or 1) < 0 for each in np.index_exp[key])
        # PyTorch's own slice follows its memory, but cannot run backwards.
        data = (self.data if reverses and is_torch_tensor(self._data) else self._data)[key]
        part: QTensor = label(to_keep(data, as_array(data)), self._quantization)
        return part

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise ArgumentError("a QTensor is not an array; use .data for its integers or .dequantize() for reals")

    def __repr__(self) -> str:
        channel = "" if self.channel_axis is None else f", channel_axis={self.channel_axis}"
        return f"QTensor({self.data!r}, scale={self.scale}, zero_point={self.zero_point}{channel})"


def label(data: Array, quantization: Quantization | None) -> Array | QTensor:
    """Attach parameters that were checked before, at no cost. Without any, `data` stays as it is."""
    if quantization is None:
        return data
    tensor = QTensor.__new__(QTensor)
    tensor._data, tensor._quantization = data, quantization
    return tensor


def unlabel(tensor: Any, argument: str = "x") -> tuple[Array, Quantization | None]:
    """Split a QTensor, or anything that can be an array, into its array and its parameters."""
    if isinstance(tensor, QTensor):
        return as_array(tensor._data, argument), tensor._quantization
    return as_array(tensor, argument), None


def require_host(array: Array, what: str) -> HostArray:
    if device_of(array) != HOST:
        raise ArgumentError(f"{what} is in {device_of(array)} memory; copy it to the host first")
    return np.asarray(array)


@cache
def _conversions() -> Any:
    """The one import from a layer above: `dequantize` is a method for the caller's sake, and its kernels are there."""
    from ..backends import conversions

    return conversions
