"""Which backend runs each layer, and the copies that this takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..backends.protocols import Device
from ..backends.registry import get_backend, why_unavailable
from ..core.errors import ArgumentError, BackendError, OutOfMemoryError
from ..runtime.plan import Plan
from .layers import View
from .planned import Planned, Result
from .structure import Graph, Tensor, blaming, further_results


@dataclass(frozen=True)
class Choice:
    """The first backend that took a layer, and why those before it did not."""

    backend: str
    plan: Plan
    device: Device | None
    declined: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in one memory: the host's, or a device's. Making it is one step of a run."""

    tensor: Tensor
    device: Device | None
    sources: tuple[Value, ...] = ()
    is_copy: bool = False
    further: tuple[Value, ...] = ()
    """The step's other results. They are no steps of their own."""

    @property
    def results(self) -> tuple[Value, ...]:
        return self, *self.further

    @property
    def is_view(self) -> bool:
        return not self.is_copy and isinstance(self.tensor.layer, View)

    @property
    def owner(self) -> Value:
        """The value whose memory this is."""
        value = self
        while value.is_view:
            value = value.sources[0]
        return value


@dataclass(frozen=True)
class Route:
    inputs: tuple[Value, ...]
    steps: tuple[Value, ...]
    outputs: Mapping[str, Value]


def sort_backends(names: Any) -> tuple[list[str], list[str]]:
    """The backends that can run here, in order, and a line on each of the others."""
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, (list, tuple)) or not names:
        raise ArgumentError(f'backends must be a list of names, such as ["cuda", "cpu"], not {names!r}')
    reasons = [(name, why_unavailable(name)) for name in names]
    usable = [name for name, reason in reasons if reason is None]
    skipped = [f"{name}: {reason}" for name, reason in reasons if reason is not None]
    if not usable:
        raise BackendError(f"none of the backends can run here. {'; '.join(skipped)}")
    return usable, skipped


def choose(graph: Graph, backends: Sequence[str], threads: int) -> dict[Tensor, Choice]:
    return {
        tensor: _choose(tensor, tensor.layer, backends, threads)
        for tensor in graph.layers
        if isinstance(tensor.layer, Planned)
    }


def _choose(tensor: Tensor, layer: Planned, backends: Sequence[str], threads: int) -> Choice:
    sources = [source.info for source in tensor.sources]
    declined: list[str] = []
    for name in backends:
        if (layer.fill or layer.ties_zeros) and get_backend(name).device is not None:
            declined.append(f"the {name} backend cannot finish the steps that were fused into it")
            continue
        try:
            with blaming("layer", tensor.name):
                plan = layer.plan(sources, None, name, threads)
        except OutOfMemoryError:
            raise
        except BackendError as error:
            declined.append(str(error))
        else:
            return Choice(name, plan, get_backend(name).device, tuple(declined))
    advice = "Add another to backends"
    if tensor.fused:
        advice += f", or load with optimize=False, which leaves {list(tensor.fused)} out of it"
    raise BackendError(f"no backend takes layer {tensor.name!r}: {'; '.join(declined)}. {advice}")


def route(graph: Graph, choices: Mapping[Tensor, Choice], home: Device | None) -> Route:
    """The steps of a run whose inputs and results are in `home`. A tensor is copied to each memory once."""
    inputs = tuple(Value(tensor, home) for tensor in graph.inputs.values())
    places = {value.tensor: [value] for value in inputs}
    steps: list[Value] = []

    def add(value: Value) -> Value:
        steps.append(value)
        places.setdefault(value.tensor, []).append(value)
        return value

    def find(tensor: Tensor, device: Device | None) -> Value | None:
        return next((value for value in places[tensor] if value.device is device), None)

    # It must not call itself: that circle would keep a dropped model's weights until the next collection.
    def fetch(tensor: Tensor, device: Device | None) -> Value:
        value = find(tensor, device)
        if value is None:
            value = places[tensor][0]
            for stop in (None, device):  # two devices meet through the host
                value = find(tensor, stop) or add(Value(tensor, stop, (value,), is_copy=True))
        return value

    for tensor in graph.layers:
        if isinstance(tensor.layer, Result):
            places[tensor] = [places[tensor.sources[0]][0].results[tensor.layer.index]]
            continue
        if isinstance(tensor.layer, View):
            device = places[tensor.sources[0]][0].device
        else:
            device = choices[tensor].device if tensor in choices else None
        first, *others = tensor.sources
        # Integers wait on the host: an index is organised there, and a plan copies any others by itself.
        sources = fetch(first, device), *(fetch(other, device if other.type.is_real else None) for other in others)
        add(Value(tensor, device, sources, further=tuple(Value(each, device) for each in further_results(tensor))))

    outputs = {}
    taken = set(inputs)
    for name, tensor in graph.outputs.items():
        value = fetch(tensor, home)
        if value.owner in taken:  # a result shares memory with no input and no other result
            value = add(Value(tensor, home, (value,), is_copy=True))
        taken.add(value.owner)
        outputs[name] = value
    return Route(inputs, tuple(steps), outputs)
