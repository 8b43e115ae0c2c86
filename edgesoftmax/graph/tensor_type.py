"""What inference knows of a tensor."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.dtypes import DType, is_float
from ..core.errors import SizeLimitError
from ..core.quantization import Quantization
from ..core.tensor_info import TensorInfo, quantization_of
from .sizes import MAX_ELEMENTS, Size, Symbol, Varying, evaluate, fixed, product


@dataclass(frozen=True)
class TensorType:
    """A TensorInfo that also knows where each varying size comes from."""

    sizes: tuple[Size, ...]
    dtype: DType
    quantization: Quantization | None = None
    info: TensorInfo = field(init=False, compare=False)

    def __post_init__(self) -> None:
        shape = [fixed(size) for size in self.sizes]
        if math.prod(size for size in shape if size) > MAX_ELEMENTS:
            raise SizeLimitError(f"shape {tuple(shape)} is past the limit of {MAX_ELEMENTS} elements")
        vars(self)["info"] = TensorInfo(shape, self.dtype, *(self.quantization or ()))

    @classmethod
    def of_input(cls, name: str, info: TensorInfo) -> TensorType:
        sizes = [Varying.of((name, axis)) if size is None else size for axis, size in enumerate(info.shape)]
        return cls(tuple(sizes), info.dtype, quantization_of(info))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def count(self) -> Size:
        return product(self.sizes)

    @property
    def channel_axis(self) -> int | None:
        return self.info.channel_axis

    @property
    def is_real(self) -> bool:
        """Whether its values stand for real numbers. Integers without a scale do not."""
        return self.quantization is not None or is_float(self.dtype)

    def stored_as(self, dtype: DType, quantization: Quantization | None = None) -> TensorType:
        return TensorType(self.sizes, dtype, quantization)

    def laid_out(self, sizes: tuple[Size, ...], channel_axis: int | None) -> TensorType:
        quantization = self.quantization and self.quantization._replace(channel_axis=channel_axis)
        return TensorType(sizes, self.dtype, quantization)

    def with_sizes_from(self, symbols: Mapping[Symbol, int]) -> TensorType:
        return replace(self, sizes=tuple(evaluate(size, symbols) for size in self.sizes))

    def __str__(self) -> str:
        info = self.info
        text = f"{info.dtype.name}[{', '.join('?' if size is None else str(size) for size in info.shape)}]"
        if info.channel_axis is not None:
            return f"{text} with a scale for each index of axis {info.channel_axis}"
        return text if info.scale is None else f"{text} at scale {info.scale:.9g}, zero point {info.zero_point}"


def same_steps(given: Quantization, expected: Quantization | None) -> bool:
    """Model files round their scales to float32, so 0.1 must pass for 0.100000001."""
    if expected is None or given[1:] != expected[1:]:
        return False
    return given.scale == expected.scale or bool(np.allclose(given.scale, expected.scale, rtol=2.0**-24, atol=0))
