"""What the softmax family shares: each of its operations normalises rows of logits, which are its lead operand."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from .base import Descriptor, Sizes
from .operands import BIAS, Extent, Operand


@dataclass(frozen=True)
class RowsDescriptor(Descriptor):
    """Its rows lie within `axes`, which rise and are counted from the front."""

    axes: tuple[int, ...]

    def first_fixed_axis(self, rank: int) -> int:
        return min(self.axes, default=rank)


@dataclass(frozen=True)
class DenseDescriptor(RowsDescriptor):
    """An operation on `z = beta * x + bias`, whose rows span `axes`."""

    beta: float = 1.0

    optional: ClassVar[tuple[Operand, ...]] = (BIAS,)
    takes_mask: ClassVar[bool] = True

    @property
    def summary(self) -> list[str]:
        return [f"axes={self.axes}", f"beta={self.beta:.9g}"]

    def operand_sizes(self, operand: Operand, x: Sizes) -> Sizes:
        if operand.extent is not Extent.DERIVED:
            return x
        return tuple(size for axis, size in enumerate(x) if axis not in self.axes)
