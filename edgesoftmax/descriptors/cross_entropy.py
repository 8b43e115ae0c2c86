"""The loss of each row for its target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arguments import as_axis, as_beta, as_int
from ..core.arrays import HostArray
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .base import Sizes
from .operands import Extent, Operand, X, integers
from .rows import DenseDescriptor

TARGETS = Operand("targets", "targets", integers, Extent.DERIVED)


@dataclass(frozen=True)
class CrossEntropyDescriptor(DenseDescriptor):
    """`-log_softmax(z)[target]` along one axis, or 0 for a target of `ignore_index`."""

    ignore_index: int = -100

    name = "cross_entropy"
    operands = (X, TARGETS)

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], axis: Any, ignore_index: Any, beta: Any) -> CrossEntropyDescriptor:
        ignored = as_int(ignore_index, "ignore_index")
        if not -(2**63) <= ignored < 2**63:
            raise ArgumentError(f"ignore_index must fit in an int64, not {ignored}")
        return cls((as_axis(axis, len(inputs[0].shape)),), as_beta(beta), ignored)

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        return (self.operand_sizes(TARGETS, x),)

    def check_values(self, inputs: Sequence[HostArray], mask: HostArray | None = None) -> None:
        length, targets = inputs[0].shape[self.axes[0]], inputs[1]
        wrong = ((targets < 0) | (targets >= length)) & (targets != self.ignore_index)
        if wrong.any():
            where = np.unravel_index(wrong.argmax(), wrong.shape)
            raise ArgumentError(
                f"targets[{', '.join(map(str, where))}] is {targets[where]}; it must be at least 0 and below "
                f"{length}, or be ignore_index, which is {self.ignore_index}"
            )
