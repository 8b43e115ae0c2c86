"""A graph: immutable tensors, each of which knows the layer and the tensors that make it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .layers import Layer
from .planned import Planned, Result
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

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets a new serial, since another process counts from its own start."""
        return Tensor, (self.name, self.type, self.layer, self.sources, self.fused)

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r}: {self.type}>"


def further_results(tensor: Tensor) -> list[Tensor]:
    """New tensors for the other results of the layer that makes `tensor`."""
    layer = tensor.layer
    if not isinstance(layer, Planned) or len(layer.descriptor.results) == 1:
        return []
    types, roles = layer.infer_results(*(source.type for source in tensor.sources)), layer.descriptor.results
    return [Tensor(f"{tensor.name}.{roles[i]}", types[i], Result(i, types[i]), (tensor,)) for i in range(1, len(types))]


class Graph:
    """Inputs and outputs by name, and what lies between them."""

    def __init__(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        # The layers come first, so that pickling meets each tensor after its sources and need not recurse.
        self.layers = _layers_behind(outputs.values())
        """The results of the layers that the outputs need, each after its sources."""
        self.inputs, self.outputs = inputs, outputs
        self.readers = Counter(itertools.chain(outputs.values(), *(tensor.sources for tensor in self.layers)))
        """How many layers and outputs take each tensor."""


def _layers_behind(outputs: Iterable[Tensor]) -> list[Tensor]:
    found: set[Tensor] = set()
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor.layer is not None and tensor not in found:
            found.add(tensor)
            pending += tensor.sources
    return sorted(found, key=lambda tensor: tensor.serial)


@contextmanager
def blaming(kind: str, name: str) -> Iterator[None]:
    """Say which layer, input or node a mistake belongs to."""
    try:
        yield
    except ArgumentError as error:
        raise type(error)(f"{kind} {name!r}: {error}") from error
