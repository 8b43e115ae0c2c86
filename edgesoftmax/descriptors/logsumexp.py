"""`log(sum(exp(z)))` of each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.arguments import as_axes, as_beta
from ..core.tensor_info import TensorInfo
from .base import Sizes, result_field
from .rows import DenseDescriptor


@dataclass(frozen=True)
class LogSumExpDescriptor(DenseDescriptor):
    """One value for each row. The output's TensorInfo shows whether the axes are kept."""

    keepdims: bool = result_field(False)

    name = "logsumexp"
    empty_result = -math.inf

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], axis: Any, beta: Any, keepdims: Any) -> LogSumExpDescriptor:
        return cls(as_axes(axis, len(inputs[0].shape)), as_beta(beta), bool(keepdims))

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        kept = [axis for axis in range(len(x)) if self.keepdims or axis not in self.axes]
        return (tuple(1 if axis in self.axes else x[axis] for axis in kept),)
