"""A graph: immutable tensors, each of which knows the layer and the tensors that make it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .layers import Layer
from .tensor_type import TensorType

_serials = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """An input of a network, or the result of one of its layers."""

    name: str
    type: TensorType
    layer: Layer | None = None
    sources: tuple[Tensor, ...] = ()
    fused: tuple[str, ...] = ()
    """The names of the layers that the optimiser merged into this one."""
    serial: int = field(default_factory=_serials.__next__, init=False)

    @classmethod
    def made_by(cls, layer: Layer, sources: tuple[Tensor, ...], name: str, fused: tuple[str, ...] = ()) -> Tensor:
        return cls(name, layer.infer(*(source.type for source in sources)), layer, sources, fused)

    @property
    def info(self) -> TensorInfo:
        """Its inferred shape, type and quantization."""
        return self.type.info

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r}: {self.type}>"


@dataclass(frozen=True)
class Graph:
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]

    @cached_property
    def layers(self) -> list[Tensor]:
        """The results of the layers that the outputs need, each after its sources."""
        found: set[Tensor] = set()
        pending = list(self.outputs.values())
        while pending:
            tensor = pending.pop()
            if tensor.layer is not None and tensor not in found:
                found.add(tensor)
                pending += tensor.sources
        return sorted(found, key=lambda tensor: tensor.serial)

    @cached_property
    def readers(self) -> Counter[Tensor]:
        """How many layers and outputs take each tensor."""
        return Counter(itertools.chain(self.outputs.values(), *(tensor.sources for tensor in self.layers)))


@contextmanager
def blaming(kind: str, name: str) -> Iterator[None]:
    """Say which layer, input or node a mistake belongs to."""
    try:
        yield
    except ArgumentError as error:
        raise ArgumentError(f"{kind} {name!r}: {error}") from error
