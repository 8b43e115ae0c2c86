"""`es_quantize` and `es_dequantize` on arrays. Each function returns whether the library took the job."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import QUANTIZED_NAMES, DType
from ...core.quantization import Quantization
from .library import constant, ffi, lib

_TYPES = {np.dtype(name): constant(name) for name in (*QUANTIZED_NAMES, "float32", "float64")}
_memory = ffi.from_buffer


def quantize(x: HostArray, quantization: Quantization, out: HostArray, quotient: DType) -> bool:
    if not out.flags.c_contiguous:
        return False
    info, _arrays = _info(out, quantization)
    return not lib.es_quantize(_TYPES[x.dtype], _memory(x), info, _memory(out), x.size, _TYPES[quotient])


def dequantize(x: HostArray, quantization: Quantization, out: HostArray) -> bool:
    if not out.flags.c_contiguous:
        return False
    info, _arrays = _info(x, quantization)
    return not lib.es_dequantize(info, _memory(x), _TYPES.get(out.dtype, 0), _memory(out), x.size)


def _info(steps: HostArray, quantization: Quantization) -> tuple[Any, Any]:
    """An `es_tensor_info`, and the arrays that it points into. The library refuses NULL, and a type of 0."""
    scale, zero_point, axis = quantization
    if axis is None:
        return _per_tensor(steps.dtype, zero_point, scale), None
    arrays = ffi.new("double[]", scale), ffi.new("int32_t[]", zero_point)
    if steps.shape[axis : axis + 1] != (len(arrays[0]),):  # the data's owner has reshaped it
        return ffi.NULL, None
    layout = steps.shape[axis], math.prod(steps.shape[axis + 1 :])
    return _new_info(steps.dtype, 0, 1.0, *layout, *arrays), arrays


def _new_info(dtype: DType, *fields: Any) -> Any:
    return ffi.new("es_tensor_info *", (ffi.sizeof("es_tensor_info"), _TYPES.get(dtype, 0), *fields))


_per_tensor = lru_cache(maxsize=64)(_new_info)
