"""The linear layer: rows of floats times packed weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import ArgumentError
from ..core.packed import PackedWeights
from ..core.tensor_info import Shape, TensorInfo
from .base import Descriptor, Sizes, may_equal
from .operands import Extent, Operand, float32s

ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")


@dataclass(frozen=True)
class LinearDescriptor(Descriptor):
    """`activation(x @ weights.T + bias) + residual`, along the last axis."""

    weights: PackedWeights
    activation: str | None = None

    name = "linear"
    operands = (Operand("x", "input", float32s),)
    optional = (
        Operand("bias", "bias", float32s, Extent.DERIVED),
        Operand("residual", "residual", float32s, Extent.RESULT),
    )
    in_place = True

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], w: Any, activation: Any) -> LinearDescriptor:
        if activation is not None and not (isinstance(activation, str) and activation in ACTIVATIONS):
            raise ArgumentError(f"activation must be None or one of {', '.join(ACTIVATIONS)}, not {activation!r}")
        return cls(w, activation)

    @property
    def summary(self) -> list[str]:
        return ["weights={}x{}".format(*self.weights.shape), *filter(None, [self.activation])]

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        return ((*x[:-1], self.weights.shape[0]),)

    def operand_sizes(self, operand: Operand, x: Sizes) -> Sizes:
        return self.weights.shape[:1] if operand.name == "bias" else super().operand_sizes(operand, x)

    @property
    def stand_in_size(self) -> int:
        return self.weights.shape[1]

    def check_shapes(self, shapes: Sequence[Shape]) -> None:
        (x,), (outputs, inputs) = shapes, self.weights.shape
        if not x or not may_equal(x[-1], inputs):
            turned = "; the matrix is outputs x inputs, so pack its transpose" if x[-1:] == (outputs,) else ""
            raise ArgumentError(
                f"x has shape {x}, but w of shape {self.weights.shape} needs a last axis of {inputs}{turned}"
            )
