"""The operations whose rows are groups of positions, as backends see them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from ..core.groups import Groups, refuse_too_many
from ..core.tensor_info import TensorInfo
from .base import Descriptor, Sizes, result_field
from .gradient import GradientRules
from .operands import SRC, Operand, reals
from .rows import RowsDescriptor
from .storage import Storage, softmax_storage


def why_groups_take_no(name: str) -> str:
    return f"a grouped operation takes no {name}; put -inf in the values to exclude an entry"


@dataclass(frozen=True)
class GroupedDescriptor(RowsDescriptor):
    """An operation on `z = beta * x` whose rows are `groups` of the positions that adjacent `axes` span."""

    groups: Groups
    beta: float = 1.0

    operands: ClassVar[tuple[Operand, ...]] = (SRC,)

    def __post_init__(self) -> None:
        refuse_too_many(self.groups.length)

    @property
    def bytes_held(self) -> int:
        return 48 * self.groups.length  # the index, and a backend's arrangement of it

    def why_not_taken(self, name: str) -> str | None:
        return why_groups_take_no(name)

    def detached(self) -> Descriptor:
        return replace(self, groups=replace(self.groups, array=self.groups.array.copy()))


@dataclass(frozen=True)
class GroupedSoftmaxDescriptor(GroupedDescriptor):
    """Softmax, with `epsilon` added to each sum of `exp(z - max z)`, or with `log` log-softmax."""

    log: bool = False
    epsilon: float = 0.0
    storage: Storage | None = result_field(None)

    in_place = True

    @property
    def name(self) -> str:
        return "log_softmax" if self.log else "softmax"

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return (self.storage or softmax_storage(x, self.log),)


@dataclass(frozen=True)
class GroupedLogSumExpDescriptor(GroupedDescriptor):
    """One value for each group: the output's `axes` span `groups.count` positions."""

    reduced: tuple[int, int] = result_field((0, 0))
    """The axis whose size changes in the output, and that size."""

    name = "logsumexp"
    empty_result = -math.inf

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        axis, size = self.reduced
        return ((*x[:axis], size, *x[axis + 1 :]),)


@dataclass(frozen=True)
class GroupedSoftmaxGradDescriptor(GradientRules, GroupedDescriptor):
    """The gradient of grouped softmax or log-softmax, from the output's gradient and the forward input."""

    log: bool = False

    operands = (Operand("dy", "gradient", reals), SRC._replace(may_be_quantized=False))
