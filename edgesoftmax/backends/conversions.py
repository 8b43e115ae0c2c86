"""Between floats and quantized integers: in the C library's vector kernels, or in NumPy where those cannot run.

Both give the same bits. `out` is a new array or a buffer of the same shape.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from ..core.arrays import HostArray
from ..core.dtypes import FLOAT32, FLOAT64, DType
from ..core.errors import BackendError
from ..core.quantization import Quantization, round_steps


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


@cache
def _kernels() -> Any:
    """None in a checkout that is not built, where the reference backend still needs QTensors."""
    try:
        from .cpu import conversions
    except BackendError:
        return None
    return conversions
