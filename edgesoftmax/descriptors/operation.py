"""The job that a backend is offered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.arguments import as_threads
from ..core.tensor_info import TensorInfo, bytes_held, quantization_of, require_fixed
from .base import Descriptor
from .operands import Extent, Operand


@dataclass(frozen=True)
class Operation:
    """All that a backend needs to decide on a job and prepare it. Only leading dimensions may be None."""

    descriptor: Descriptor
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    threads: int = 1
    optional: tuple[Operand, ...] = ()
    """The optional operands that it has. Their inputs come last."""

    @classmethod
    def of(
        cls, descriptor: Descriptor, inputs: Sequence[TensorInfo], threads: Any = 1, optional: Sequence[Operand] = ()
    ) -> Operation:
        """Each input gives its storage. The lead gives the shapes, except to operands that have their own."""
        x, shape = inputs[descriptor.lead], descriptor.full_shape([info.shape for info in inputs])
        full = [
            info
            if info is x or operand.extent is Extent.OWN
            else TensorInfo(descriptor.operand_sizes(operand, shape), info.dtype)
            for operand, info in zip((*descriptor.operands, *optional), inputs)
        ]
        like_x = x.shape, (x.dtype, quantization_of(x))
        results = zip(descriptor.result_sizes(x.shape), descriptor.result_storages(x))
        outputs = tuple([x if (sizes, storage) == like_x else storage.info(sizes) for sizes, storage in results])
        if None in x.shape:
            name = descriptor.operands[descriptor.lead].name
            require_fixed(name, x.shape, descriptor.first_fixed_axis_of((x, *outputs)))
        return cls(descriptor, tuple(full), outputs, as_threads(threads), tuple(optional))

    @property
    def operands(self) -> tuple[Operand, ...]:
        """What each input is."""
        return self.descriptor.operands + self.optional

    @property
    def lead(self) -> TensorInfo:
        return self.inputs[self.descriptor.lead]

    @property
    def capabilities(self) -> frozenset[str]:
        """Those that a backend must have to be offered it."""
        return self.descriptor.capabilities.union([operand.name for operand in self.optional])

    @property
    def bytes_held(self) -> int:
        """A bound on the memory of a plan for it."""
        return bytes_held((*self.inputs, *self.outputs)) + self.descriptor.bytes_held
