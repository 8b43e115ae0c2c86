"""What every description of an operation says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from ..core.arrays import HostArray
from ..core.errors import ArgumentError
from ..core.tensor_info import Shape, TensorInfo
from .operands import MASK, Extent, Operand, X
from .storage import Storage, wide_float

Sizes = tuple[Any, ...]
"""A shape. Its sizes may be symbols, so a rule may move them about but not compute with them."""


def result_field(default: Any) -> Any:
    """An attribute that only shapes the results. Backends read those from TensorInfos, so equality ignores it."""
    return field(default=default, compare=False, repr=False)


@dataclass(frozen=True)
class Descriptor:
    """An operation: operands, attributes and results. The fields are the attributes, frozen and hashable.

    The rest of the class is all that plans and networks know of the operation. The defaults are those of one that works
    along the last axis of one tensor, and gives a float for each element. Below, `x` is the lead operand.
    """

    operands: ClassVar[tuple[Operand, ...]] = (X,)
    optional: ClassVar[tuple[Operand, ...]] = ()
    """Further operands, which a call may leave out. A backend gets one only if it has the capability of that name."""
    takes_mask: ClassVar[bool] = False
    lead: ClassVar[int] = 0
    """The place among the operands of the one whose shape the results' shapes follow."""
    results: ClassVar[tuple[str, ...]] = ("output",)
    """Their roles in C."""
    in_place: ClassVar[bool] = False
    """Whether the result may overwrite an operand of its own shape."""
    empty_result: ClassVar[float] = 0.0
    """What fills a result that has entries where the lead operand has none."""

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], *arguments: Any, **named: Any) -> Descriptor:
        """From a caller's operands and arguments, which it checks. They have the names of the function's own."""
        raise NotImplementedError

    @classmethod
    def key_of(cls, others: Sequence[Any]) -> tuple[Any, ...]:
        """What the cache must know of a caller's operands after the first, to find a direct call."""
        return tuple([getattr(value, "dtype", None) for value in others])

    @property
    def name(self) -> str:
        """Such as "log_softmax"."""
        raise NotImplementedError

    @property
    def summary(self) -> list[str]:
        """The attributes that `explain` shows."""
        return []

    @property
    def capabilities(self) -> frozenset[str]:
        """Those that a backend needs for these attributes. A backend that is older than one can never ignore it."""
        return frozenset()

    def why_not_taken(self, name: str) -> str | None:
        """Why it takes no mask, or no optional operand of that name; None if it does."""
        is_taken = self.takes_mask if name == MASK.name else any(name == each.name for each in self.optional)
        return None if is_taken else f"{self.name} takes no {name}"

    # Shapes and types.

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        return (x,)

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return (wide_float(x),)

    def operand_sizes(self, operand: Operand, x: Sizes) -> Sizes:
        return self.result_sizes(x)[0] if operand.extent is Extent.RESULT else x

    def full_shape(self, shapes: Sequence[Shape]) -> Shape:
        """What operands broadcast to, from the operands' shapes."""
        return shapes[self.lead]

    def first_fixed_axis(self, rank: int) -> int:
        """The sizes of `x` may vary between a plan's calls only before this axis."""
        return max(rank - 1, 0)

    # Each check raises an ArgumentError.

    def check_operands(self, inputs: Sequence[TensorInfo]) -> None:
        """Whether the required operands suit each other, beyond `check_shapes`. Their shapes may hold None."""

    def check_shapes(self, shapes: Sequence[Shape]) -> None:
        """Of the required operands. Each call repeats this, since a plan's sizes may vary."""
        for place, operand in enumerate(self.operands):
            if place != self.lead:
                self.check_shape(operand, shapes[place], shapes[self.lead])

    def check_values(self, inputs: Sequence[HostArray], mask: HostArray | None = None) -> None:
        """Names the first bad entry, if any. A backend calls it, or checks faster."""

    # For an operation with an operand whose values go into the plan.

    def check_planned(self, planned: Mapping[str, HostArray]) -> None:
        """Check such values of planned operands as are known before the shapes are."""

    def lowered(self, x: TensorInfo, planned: Mapping[str, HostArray]) -> Descriptor:
        """What a backend sees, once the values of the planned operands are known."""
        return self

    def stand_in(self, x: TensorInfo, planned: Mapping[str, HostArray]) -> tuple[Descriptor, TensorInfo]:
        """A lowered descriptor and its `x`, to choose a backend by while some sizes or values are not known."""
        first = self.first_fixed_axis_of([x])
        shape = [self.stand_in_size if size is None and axis >= first else size for axis, size in enumerate(x.shape)]
        return self, x if tuple(shape) == x.shape else replace(x, shape=tuple(shape))

    @property
    def stand_in_size(self) -> int:
        return 1

    @property
    def bytes_held(self) -> int:
        """A bound on the memory that a plan needs for the attributes."""
        return 0

    def detached(self) -> Descriptor:
        """A copy that holds none of the caller's arrays."""
        return self

    # No operation overrides the rest.

    def require_taken(self, name: str) -> None:
        reason = self.why_not_taken(name)
        if reason is not None:
            raise ArgumentError(reason)

    def check_inputs(self, inputs: Sequence[TensorInfo], optional: Sequence[Operand] = ()) -> None:
        """All that can be checked without values. `inputs` has the required operands, and then those of `optional`."""
        for operand in optional:
            self.require_taken(operand.name)
        self.check_operands(inputs[: len(self.operands)])
        self.check_input_shapes([info.shape for info in inputs], optional)

    def check_input_shapes(self, shapes: Sequence[Shape], optional: Sequence[Operand]) -> None:
        count = len(self.operands)
        self.check_shapes(shapes[:count])
        for operand, shape in zip(optional, shapes[count:]):
            self.check_shape(operand, shape, self.full_shape(shapes))

    def check_shape(self, operand: Operand, shape: Shape, x: Shape) -> None:
        expected = self.operand_sizes(operand, x)
        if shape == expected or operand.extent is Extent.PLANNED:
            return
        if operand.extent is Extent.BROADCAST:
            pairs = zip(shape[::-1], x[::-1])
            if len(shape) > len(x) or not all(size == 1 or may_equal(size, full) for size, full in pairs):
                raise ArgumentError(f"{operand.name} has shape {shape}, which does not broadcast to {x}")
        elif len(shape) != len(expected) or not all(map(may_equal, shape, expected)):
            lead = self.operands[self.lead].name
            raise ArgumentError(f"{operand.name} has shape {shape}, but {lead} of shape {x} calls for {expected}")

    def first_fixed_axis_of(self, infos: Sequence[TensorInfo]) -> int:
        """A plan also fixes the channels of each of `infos`, the first of which is `x`."""
        channel_axes = [info.channel_axis for info in infos if info.channel_axis is not None]
        return min([self.first_fixed_axis(len(infos[0].shape)), *channel_axes])


def may_equal(left: int | None, right: int | None) -> bool:
    return left is None or right is None or left == right
