"""Between floats and quantized integers: in the C library's vector kernels, or in NumPy where those cannot run.

Both give the same bits. `out` is a new array or a buffer of the same shape.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from .arrays import HostArray
from .dtypes import FLOAT32, FLOAT64, QUANTIZED_NAMES, DType
from .quantization import Quantization, round_steps


def quantize_into(x: HostArray, quantization: Quantization, out: HostArray, quotient: DType = FLOAT64) -> None:
    """`x / scale` in float64, rounded to the type `quotient` and then to the nearest step."""
    reals = np.asarray(x, FLOAT32 if x.dtype.itemsize <= 2 or x.dtype == FLOAT32 else FLOAT64, order="C")
    kernels = _kernels()
    if not (kernels and kernels.quantize(reals, quantization, out, quotient)):
        scale, zero_point = quantization.broadcast(x.ndim)
        with np.errstate(all="ignore"):
            steps = np.asarray(np.divide(reals, scale, dtype=FLOAT64), quotient)
        np.copyto(out, round_steps(steps, zero_point, out.dtype), casting="unsafe")


def dequantize_into(x: HostArray, quantization: Quantization, out: HostArray) -> None:
    """`(x - zero_point) * scale` in float64, rounded to the type of `out`, which is that or float32."""
    kernels = _kernels()
    if not (kernels and kernels.dequantize(np.asarray(x, order="C"), quantization, out)):
        scale, zero_point = quantization.broadcast(x.ndim)
        with np.errstate(all="ignore"):
            np.copyto(out, np.subtract(x, zero_point, dtype=FLOAT64) * scale)


class _Kernels:
    """Each method returns whether the library took the job."""

    def __init__(self, ffi: Any, lib: Any) -> None:
        self._ffi, self._lib = ffi, lib
        names = (*QUANTIZED_NAMES, "float32", "float64")
        self._types = {np.dtype(name): getattr(lib, f"ES_{name.upper()}") for name in names}
        self._per_tensor = lru_cache(maxsize=64)(self._new_info)

    def quantize(self, x: HostArray, quantization: Quantization, out: HostArray, quotient: DType) -> bool:
        if not out.flags.c_contiguous:
            return False
        info, _arrays = self._info(out, quantization)
        memory, types = self._ffi.from_buffer, self._types
        return not self._lib.es_quantize(types[x.dtype], memory(x), info, memory(out), x.size, types[quotient])

    def dequantize(self, x: HostArray, quantization: Quantization, out: HostArray) -> bool:
        if not out.flags.c_contiguous:
            return False
        info, _arrays = self._info(x, quantization)
        memory = self._ffi.from_buffer
        return not self._lib.es_dequantize(info, memory(x), self._types.get(out.dtype, 0), memory(out), x.size)

    def _info(self, steps: HostArray, quantization: Quantization) -> tuple[Any, Any]:
        """An `es_tensor_info`, and the arrays that it points into. The library refuses NULL, and a type of 0."""
        scale, zero_point, axis = quantization
        if axis is None:
            return self._per_tensor(steps.dtype, zero_point, scale), None
        arrays = self._ffi.new("double[]", scale), self._ffi.new("int32_t[]", zero_point)
        if steps.shape[axis : axis + 1] != (len(arrays[0]),):  # the data's owner has reshaped it
            return self._ffi.NULL, None
        layout = steps.shape[axis], math.prod(steps.shape[axis + 1 :])
        return self._new_info(steps.dtype, 0, 1.0, *layout, *arrays), arrays

    def _new_info(self, dtype: DType, *fields: Any) -> Any:
        size = self._ffi.sizeof("es_tensor_info")
        return self._ffi.new("es_tensor_info *", (size, self._types.get(dtype, 0), *fields))


@cache
def _kernels() -> _Kernels | None:
    """None in a checkout that is not built, where the reference backend still needs QTensors."""
    try:
        import _edgesoftmax
        from _edgesoftmax.cpu_ffi import ffi
    except ImportError:
        return None
    return _Kernels(ffi, _edgesoftmax.open_library(ffi, "edgesoftmax"))
