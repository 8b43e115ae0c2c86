"""Layer normalization, and its form without a mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.arguments import as_real
from ..core.errors import ArgumentError
from ..core.tensor_info import Shape, TensorInfo
from .base import Descriptor, Sizes
from .operands import Extent, Operand, float32s

MAX_EPSILON = 1e30

_WEIGHT = Operand("weight", "factors", float32s, Extent.DERIVED)


@dataclass(frozen=True)
class NormDescriptor(Descriptor):
    """What both norms share. They work along the last axis."""

    epsilon: float

    operands = (Operand("x", "input", float32s),)
    in_place = True

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], epsilon: Any) -> NormDescriptor:
        number = as_real(epsilon)
        if number is None or not 0 <= number <= MAX_EPSILON:
            raise ArgumentError(f"epsilon must be a number from 0 to {MAX_EPSILON:g}, not {epsilon!r}")
        return cls(float(number))

    @property
    def summary(self) -> list[str]:
        return [f"epsilon={self.epsilon:.9g}"]

    def operand_sizes(self, operand: Operand, x: Sizes) -> Sizes:
        return x[-1:] if operand.extent is Extent.DERIVED else x

    def check_shapes(self, shapes: Sequence[Shape]) -> None:
        if not shapes[0]:
            raise ArgumentError("x is a scalar, which has no axis to normalize; give it a dimension")


@dataclass(frozen=True)
class LayerNormDescriptor(NormDescriptor):
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`."""

    name = "layer_norm"
    optional = (_WEIGHT, Operand("bias", "bias", float32s, Extent.DERIVED))


@dataclass(frozen=True)
class RmsNormDescriptor(NormDescriptor):
    """`x / sqrt(mean(x * x) + epsilon) * weight`."""

    name = "rms_norm"
    optional = (_WEIGHT,)
