"""The one type of layer that a backend runs. Its descriptor says all that differs between operations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.arrays import HostArray
from ..core.dtypes import as_dtype
from ..core.tensor_info import TensorInfo, quantization_of
from ..descriptors.base import Descriptor
from ..descriptors.operands import MASK, Extent, Operand
from ..descriptors.operation import Operation
from ..descriptors.scatter import ScatterDescriptor
from ..runtime.accepting import stored_info
from ..runtime.plan import Plan
from .amendments import Fill
from .layers import Layer, require_real
from .tensor_type import TensorType


@dataclass(frozen=True, eq=False)
class Planned(Layer):
    """Each operand, and a mask, is a source or a constant. It makes the first result; `Result` gives the rest."""

    descriptor: Descriptor
    names: tuple[str, ...]
    """The operand that each source is. The first is the lead."""
    constants: Mapping[str, HostArray]
    fill: Fill | None = None
    ties_zeros: bool = False
    """Only the optimiser sets these two: see `amendments`. Such a layer runs on the host."""

    @property
    def kind(self) -> str:
        return self.descriptor.name

    @property
    def in_place(self) -> bool:
        return self.descriptor.in_place

    @property
    def planned(self) -> list[str]:
        """The names of the operands whose values go into the plan."""
        return [operand.name for operand in self.descriptor.operands if operand.extent is Extent.PLANNED]

    @property
    def takes_only_lead(self) -> bool:
        return len(self.names) == 1 and not self.constants

    def with_operand(self, name: str, constant: HostArray | None) -> Planned:
        """With one more: a constant, or else the last source."""
        if constant is None:
            return replace(self, names=(*self.names, name))
        return replace(self, constants={**self.constants, name: constant})

    def takes(self, name: str) -> bool:
        return name in self.names or name in self.constants

    @property
    def core(self) -> Descriptor:
        """The operation that it applies, to groups if it has an index."""
        return self.descriptor.base if isinstance(self.descriptor, ScatterDescriptor) else self.descriptor

    def changed(self, **attributes: Any) -> Planned:
        """With other attributes for its core."""
        core: Any = replace(self.core, **attributes)
        descriptor = replace(self.descriptor, base=core) if isinstance(self.descriptor, ScatterDescriptor) else core
        return replace(self, descriptor=descriptor)

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return self.infer_results(x, *others)[0]

    def infer_results(self, x: TensorType, *others: TensorType) -> list[TensorType]:
        require_real(x)
        descriptor, infos = self.descriptor, self._infos([each.info for each in (x, *others)])
        optional = self.optional + [MASK] * self.takes(MASK.name)
        descriptor.check_inputs(
            [_stored(each, infos[each.name]) for each in (*descriptor.operands, *optional)], optional
        )
        sizes, storages = descriptor.result_sizes(x.sizes), descriptor.result_storages(x.info)
        return [TensorType(each, *storage) for each, storage in zip(sizes, storages)]

    def plan(
        self, sources: Sequence[TensorInfo], values: Mapping[str, HostArray] | None, backend: str, threads: int
    ) -> Plan:
        """`values` has those of the sources that go into the plan. Without it, a plan to choose a backend by."""
        known = {name: array for name, array in {**self.constants, **(values or {})}.items() if name in self.planned}
        x = sources[0]
        if values is None:
            lowered, x = self.descriptor.stand_in(x, known)
        else:
            lowered = self.descriptor.lowered(x, known)
        infos = self._infos([x, *sources[1:]])
        inputs = [_stored(operand, infos[operand.name]) for operand in self.operands_of_plan]
        return Plan(Operation.of(lowered, inputs, threads, self.optional), backend)

    @property
    def optional(self) -> list[Operand]:
        """The optional operands that it has."""
        return [operand for operand in self.descriptor.optional if self.takes(operand.name)]

    @property
    def operands_of_plan(self) -> list[Operand]:
        return [operand for operand in self.descriptor.operands if operand.extent is not Extent.PLANNED] + self.optional

    def _infos(self, sources: Sequence[TensorInfo]) -> dict[str, TensorInfo]:
        constants = {name: TensorInfo(array.shape, as_dtype(array.dtype)) for name, array in self.constants.items()}
        return {**constants, **dict(zip(self.names, sources))}


@dataclass(frozen=True)
class Result(Layer):
    """A further result of the layer that makes its source."""

    index: int
    type: TensorType

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return self.type


def _stored(operand: Operand, info: TensorInfo) -> TensorInfo:
    if info.scale is not None and operand.may_be_quantized:
        return info
    return stored_info(operand, (info.shape, info.dtype, quantization_of(info), ""))
