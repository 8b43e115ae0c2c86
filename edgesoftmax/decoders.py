"""Typed decoders and encoders: between stored values and float64 reals, for backends written in NumPy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .core.arrays import HostArray
from .core.dtypes import DType, is_float, name_of
from .core.errors import ArgumentError
from .core.quantization import Quantization, to_stored
from .core.tensor_info import TensorInfo, quantization_of

__all__ = ["Decoder", "Encoder", "decoder_for", "encoder_for"]


class Decoder(ABC):
    """Turns a tensor's stored values into reals."""

    @abstractmethod
    def decode(self, stored: HostArray, origin: Any = 0.0) -> HostArray:
        """The reals less `origin`, as float64.

        The subtraction comes before any rounding, so the differences from a row's
        maximum stay accurate where the reals themselves are too long for a double.
        """


class Encoder(ABC):
    """Turns reals into a tensor's stored values."""

    @abstractmethod
    def encode(self, reals: HostArray) -> HostArray:
        """The nearest stored values. Integers saturate, and hold NaN as their lowest value."""


def decoder_for(info: TensorInfo) -> Decoder:
    """The decoder for tensors that `info` describes."""
    quantization = _quantization(info)
    return _FloatDecoder() if quantization is None else _QuantizedDecoder(quantization)


def encoder_for(info: TensorInfo) -> Encoder:
    """The encoder for tensors that `info` describes."""
    quantization = _quantization(info)
    if quantization is not None:
        return _QuantizedEncoder(info.dtype, quantization)
    return _BFloat16Encoder(info.dtype) if name_of(info.dtype) == "bfloat16" else _FloatEncoder(info.dtype)


def _quantization(info: TensorInfo) -> Quantization | None:
    if info.scale is None and not is_float(info.dtype):
        raise ArgumentError(f"info is {info}; it must be a float type, or have a scale")
    return quantization_of(info)


class _FloatDecoder(Decoder):
    def decode(self, stored: HostArray, origin: Any = 0.0) -> HostArray:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(stored.astype(np.float64) - origin)


class _QuantizedDecoder(Decoder):
    def __init__(self, quantization: Quantization) -> None:
        self._quantization = quantization

    def decode(self, stored: HostArray, origin: Any = 0.0) -> HostArray:
        scale, zero_point = self._quantization.broadcast(stored.ndim)
        steps = stored - zero_point
        # Steps have 17 bits, so their products with a 32-bit head and its tail are exact.
        fraction, exponent = np.frexp(scale)
        head = np.ldexp(np.floor(np.ldexp(fraction, 32)), exponent - 32)
        return np.asarray((steps * head - origin) + steps * (scale - head))


class _FloatEncoder(Encoder):
    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype

    def encode(self, reals: HostArray) -> HostArray:
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(reals).astype(self._dtype)


class _BFloat16Encoder(_FloatEncoder):
    def encode(self, reals: HostArray) -> HostArray:
        # ml_dtypes casts through float32, which would round twice.
        fraction, exponent = np.frexp(reals)
        with np.errstate(over="ignore"):
            return super().encode(np.ldexp(np.rint(np.ldexp(fraction, 8)), exponent - 8))


class _QuantizedEncoder(Encoder):
    def __init__(self, dtype: DType, quantization: Quantization) -> None:
        self._dtype, self._quantization = dtype, quantization

    def encode(self, reals: HostArray) -> HostArray:
        return to_stored(np.asarray(reals), self._dtype, self._quantization)
