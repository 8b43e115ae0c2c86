"""A quantized tensor from floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends.conversions import quantize_into
from ..core.arguments import as_axis
from ..core.arrays import HostArray, as_array
from ..core.dtypes import (
    FLOAT32,
    FLOAT64,
    QUANTIZED_NAMES,
    DType,
    as_dtype,
    integer_range,
    is_float,
    is_quantized,
    name_of,
)
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor, label, require_host
from ..core.quantization import MIN_SCALE, as_quantization


def quantize(x: Any, dtype: Any, scale: Any = None, zero_point: Any = None, channel_axis: int | None = None) -> QTensor:
    """Round floats to int8, uint8 or int16, saturating.

    Without `scale`, the parameters cover the finite values and 0; int16 is symmetric.
    With `scale` alone, the zero point is 0. NaN and -inf become the lowest integer.
    """
    stored_type = as_dtype(dtype)
    if not is_quantized(stored_type):
        raise ArgumentError(f"dtype is {stored_type}; quantize to one of {', '.join(QUANTIZED_NAMES)}")
    values = require_host(as_array(x), "x")
    if values.dtype.kind not in "iuf" and not is_float(values.dtype):
        raise ArgumentError(f"x is {values.dtype}; quantize takes real numbers")
    reals = values if values.dtype == FLOAT32 else values.astype(FLOAT64, copy=False)
    if scale is None:
        if zero_point is None and name_of(stored_type) == "int16":
            zero_point = 0
        scale, zero_point = _fit(reals, stored_type, zero_point, channel_axis)
    quantization = as_quantization(reals.shape, stored_type, scale, zero_point, channel_axis)
    data = np.empty(reals.shape, stored_type)
    quantize_into(reals, quantization, data)
    result: QTensor = label(data, quantization)
    return result


def _fit(reals: HostArray, dtype: DType, zero_point: Any, channel_axis: int | None) -> tuple[Any, Any]:
    """The finest scale that covers the values, around `zero_point` if there is one."""
    kept = None if channel_axis is None else as_axis(channel_axis, reals.ndim, "channel_axis")
    axes = tuple(axis for axis in range(reals.ndim) if axis != kept)
    below, above = _extents(reals, axes, True)
    if not np.isfinite(np.maximum(below, above)).all():  # leaving some out is much slower
        below, above = _extents(reals, axes, np.isfinite(reals))
    low, high = integer_range(dtype)
    if zero_point is None:
        scale = below / (high - low) + above / (high - low)
    else:
        centre = np.array(as_quantization(reals.shape, dtype, 1.0, zero_point, kept).zero_point)
        lowest = -high if name_of(dtype) == "int16" else low
        scale = np.maximum(_step(below, centre - lowest), _step(above, high - centre))
    scale = np.where(scale > 0, np.maximum(scale, MIN_SCALE), 1.0)
    return scale, np.rint(below / scale) + low if zero_point is None else zero_point


def _extents(reals: HostArray, axes: tuple[int, ...], where: Any) -> tuple[HostArray, HostArray]:
    """How far the values reach below 0, and above it."""
    below, above = -reals.min(axes, initial=0.0, where=where), reals.max(axes, initial=0.0, where=where)
    return below.astype(FLOAT64), above.astype(FLOAT64)


def _step(extent: HostArray, steps: HostArray) -> HostArray:
    """A side of the zero point that has no steps saturates at any scale, so it asks for none."""
    return np.where(steps > 0, extent / np.maximum(steps, 1), 0.0)
