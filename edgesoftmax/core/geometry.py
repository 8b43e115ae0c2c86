"""The dense geometry: a C-ordered tensor seen as outer x length x inner."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .tensor_info import Shape


@dataclass(frozen=True)
class DenseGeometry:
    """Rows of `length` elements that lie `inner` apart. The outer count comes with each call."""

    leading_rank: int
    length: int
    inner: int

    @classmethod
    def of(cls, shape: Shape, axes: tuple[int, ...]) -> DenseGeometry | None:
        """The geometry of rows that span `axes`, or None where other axes lie between those."""
        first = axes[0] if axes else len(shape)
        end = axes[-1] + 1 if axes else len(shape)
        if any(shape[axis] != 1 for axis in range(first, end) if axis not in axes):
            return None
        return cls(first, element_count(shape[first:end]), element_count(shape[end:]))

    def outer(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape[: self.leading_rank])


def element_count(shape: Shape) -> int:
    """The product of the fixed sizes."""
    return math.prod(size for size in shape if size is not None)
