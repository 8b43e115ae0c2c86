"""The gradients of softmax and log-softmax."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..core.arguments import as_axes, as_beta
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .base import Descriptor, may_equal
from .operands import Operand, X, reals
from .rows import DenseDescriptor
from .storage import Storage


class GradientRules(Descriptor):
    """What dense and grouped gradients share."""

    operands = (Operand("dy", "gradient", reals), X._replace(may_be_quantized=False))
    optional: ClassVar[tuple[Operand, ...]] = ()
    takes_mask = False
    lead = 1
    in_place = True
    log: bool

    @property
    def name(self) -> str:
        return "log_softmax_grad" if self.log else "softmax_grad"

    def why_not_taken(self, name: str) -> str | None:
        return f"a gradient takes no {name}; put -inf in {self.operands[1].name} to exclude an entry"

    def check_operands(self, inputs: Sequence[TensorInfo]) -> None:
        dy, x = inputs
        if dy.dtype != x.dtype or len(dy.shape) != len(x.shape) or not all(map(may_equal, dy.shape, x.shape)):
            raise ArgumentError(f"dy is {dy}, but {self.operands[1].name} is {x}; give them one shape and type")

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return (Storage(x.dtype),)


@dataclass(frozen=True)
class SoftmaxGradDescriptor(GradientRules, DenseDescriptor):
    """The gradient of softmax or log-softmax. The inputs are the output's gradient and the forward input."""

    log: bool = False

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], axis: Any, log: bool, beta: Any) -> SoftmaxGradDescriptor:
        return cls(as_axes(axis, len(inputs[-1].shape)), as_beta(beta), log)
