"""From one storage to another, for the layer that converts."""

from __future__ import annotations

from array import array
from collections.abc import Callable

import numpy as np

from ..backends.conversions import dequantize_into, quantize_into
from ..core.arrays import HostArray
from ..core.dtypes import FLOAT32, FLOAT64, DType
from ..core.quantization import Quantization
from ..core.tensor_info import TensorInfo, quantization_of
from ..decoders import decoder_for, encoder_for

Step = Callable[[HostArray, HostArray], None]
"""Takes `x` and `out`."""


def quietly(step: Step) -> Step:
    """Infinities and NaN are results here, not accidents."""

    def run(x: HostArray, out: HostArray) -> None:
        with np.errstate(all="ignore"):
            step(x, out)

    return run


def working_type(*dtypes: DType) -> DType:
    """The float type that is wide enough to compute between these."""
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def converter(source: TensorInfo, dtype: DType, quantization: Quantization | None) -> Step:
    """What converts `x` into `out`, which has that type and quantization."""
    stored = quantization_of(source)
    if source.dtype.kind == dtype.kind == "f":
        return quietly(lambda x, out: np.copyto(out, x))
    if stored is None and quantization is not None:
        quotient = _quotient_type(source.dtype, quantization)
        return lambda x, out: quantize_into(x, quantization, out, quotient)
    if stored is not None and dtype in (FLOAT32, FLOAT64):
        return lambda x, out: dequantize_into(x, stored, out)
    decoder, encoder = decoder_for(source), encoder_for(TensorInfo(source.shape, dtype, *(quantization or ())))
    return quietly(lambda x, out: np.copyto(out, encoder.encode(decoder.decode(x))))


def _quotient_type(dtype: DType, quantization: Quantization) -> DType:
    """Float32 by float32 divides in float32, as in ONNX. A wider quotient would miss the ties of a requantization."""
    scales = [quantization.scale] if isinstance(quantization.scale, float) else list(quantization.scale)
    return working_type(dtype) if array("f", scales).tolist() == scales else FLOAT64
