"""A loaded network."""

from __future__ import annotations

import copy
import threading
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..backends.protocols import Device, DirectCall
from ..core.arguments import as_threads
from ..core.arrays import HOST, Array, device_of
from ..core.dtypes import as_dtype
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor, label, unlabel
from ..core.tensor_info import TensorInfo, shape_fits
from ..models.inputs import name_inputs
from ..models.profile import LayerTime, Profile, Profiler
from ..support.cache import Cache
from . import passes
from .buffers import Buffers, plan_buffers
from .explain import explain, where
from .network import Network, graph_of
from .placement import Choice, Route, choose, route, sort_backends
from .planned import Planned
from .schedule import Schedule
from .structure import Graph, Tensor, blaming
from .tensor_type import TensorType, same_steps

MAX_CACHED_SCHEDULES, MAX_CACHED_BYTES = 32, 64 << 20

Shapes = tuple[tuple[int, ...], ...]
Expected = list[tuple[str, TensorType, tuple[int, ...]]]


class _Ready(NamedTuple):
    """What a thread keeps from its last run. It is one value, so that an interrupt cannot leave half of it."""

    expected: Expected | None  # the name, type and shape of each input, if they were on the host
    schedule: Schedule
    scratch: list[Array]


class NetworkModel:
    """A network that is optimised and placed. Several threads may run it at once."""

    def __init__(
        self, network: Network, backends: Any = None, *, threads: int = 1, optimize: bool = True, profile: bool = False
    ) -> None:
        graph = graph_of(network)
        self._load(passes.optimize(graph) if optimize else graph, backends, threads, profile)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._graph, self._backends, self._threads, self._profiler is not None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """A copy is placed anew, on the backends that its own machine has."""
        self._load(*state)

    def _load(self, graph: Graph, backends: Any, threads: int, profile: bool) -> None:
        self._graph, self._threads = graph, as_threads(threads)
        self._inputs, self._outputs = (
            MappingProxyType({name: tensor.info for name, tensor in side.items()})
            for side in (graph.inputs, graph.outputs)
        )
        self._backends = ["cpu"] if backends is None else copy.copy(backends)
        usable, self._skipped = sort_backends(self._backends)
        self._choices = choose(graph, usable, self._threads)
        self._devices = {choice.device.name: choice.device for choice in self._choices.values() if choice.device}
        self._layouts = {
            home: _lay_out(graph, self._choices, self._devices.get(home)) for home in (HOST, *self._devices)
        }
        self._schedules: Cache[Schedule] = Cache(MAX_CACHED_SCHEDULES, MAX_CACHED_BYTES)
        self._thread = threading.local()
        self._latest: tuple[Any, Schedule | None] = (HOST, None), None
        self._profiler = Profiler() if profile else None
        self._head = None if profile else _as_head(self._layouts[HOST][0], self._choices)

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return self._inputs

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return self._outputs

    def run(self, inputs: Any) -> dict[str, Any]:
        """Map input names to values, or pass the one value of a one-input model. Returns new arrays by name.

        A quantized input is a QTensor or its bare integers. Results are in the memory that the inputs are in.
        """
        if self._head is not None:
            name, quantization, direct, output = self._head
            x: Any = inputs.get(name) if type(inputs) is dict and len(inputs) == 1 else inputs
            x = label(x, quantization) if quantization is not None and type(x) is np.ndarray else x
            if (result := direct((x,), None, None)) is not None:
                return {output: result}
        ready: _Ready | None = getattr(self._thread, "ready", None)
        if ready is None or (arrays := _as_before(inputs, ready.expected)) is None:
            ready, arrays = self._get_ready(inputs, ready)
        if self._profiler is None:
            return ready.schedule.run(arrays, ready.scratch, None)
        return self._run_timed(self._profiler, ready.schedule, arrays, ready.scratch)

    def explain(self) -> str:
        """Each layer's backend, kernel and buffer, what was fused into it, and why earlier backends declined."""
        (home, _), schedule = self._latest
        kernels = {action.step: action.kernel for action in schedule.actions} if schedule else {}
        return explain(*self._layouts[home], self._choices, kernels, self._skipped)

    def profile(self) -> Profile:
        """The time of each step over all the runs so far. `str` of it is a table, and it has `to_json`."""
        if self._profiler is None:
            raise ArgumentError("this model keeps no times; load it with profile=True")
        return self._profiler.report()

    def _get_ready(self, inputs: Any, last: _Ready | None) -> tuple[_Ready, list[Array]]:
        """Check the inputs, and give this thread their schedule and its buffers."""
        given, wanted = name_inputs(inputs, self._inputs), self._graph.inputs.items()
        arrays = [_accept(name, given[name], tensor.type) for name, tensor in wanted]
        home = self._home(arrays)
        if home != HOST:
            arrays = [self._devices[home].view(array) for array in arrays]
        shapes = tuple(tuple(array.shape) for array in arrays)
        schedule = self._schedule(home, shapes)
        scratch = last.scratch if last and last.schedule is schedule else schedule.new_scratch()
        expected = [(name, tensor.type, shape) for (name, tensor), shape in zip(wanted, shapes)]
        self._thread.ready = ready = _Ready(expected if home == HOST else None, schedule, scratch)
        return ready, arrays

    def _run_timed(
        self, profiler: Profiler, schedule: Schedule, arrays: list[Array], scratch: list[Array]
    ) -> dict[str, Any]:
        ticks: list[int] = []
        results = schedule.run(arrays, scratch, ticks)
        steps = [
            ((each.step, each.kernel), LayerTime(each.step.tensor.name, where(each.step, self._choices), each.kernel))
            for each in schedule.actions
        ]
        profiler.add(steps, ticks)
        return results

    def _schedule(self, home: str, shapes: Shapes) -> Schedule:
        key, (latest_key, latest) = (home, shapes), self._latest
        schedule = latest if key == latest_key else self._schedules.get(key)  # the latest may be too large to cache
        if schedule is None:
            steps, buffers = self._layouts[home]
            symbols = {
                (value.tensor.name, axis): size
                for value, shape in zip(steps.inputs, shapes)
                for axis, size in enumerate(shape)
            }
            schedule = Schedule(steps, buffers, self._choices, self._threads, symbols)
            self._schedules.put(key, schedule, schedule.bytes_held)
        self._latest = key, schedule
        return schedule

    def _home(self, arrays: list[Array]) -> str:
        home, *others = {device_of(array) for array in arrays}
        if others:
            raise ArgumentError(f"the inputs are in both {home} and {others[0]} memory; move them to one")
        if home not in self._layouts:
            raise ArgumentError(
                f'the inputs are in {home} memory, where no layer runs; copy them, or load with backends=["{home}"]'
            )
        return home


def _lay_out(graph: Graph, choices: Mapping[Tensor, Choice], home: Device | None) -> tuple[Route, Buffers]:
    steps = route(graph, choices, home)
    return steps, plan_buffers(steps)


def _as_head(steps: Route, choices: Mapping[Tensor, Choice]) -> tuple[str, Any, DirectCall, str] | None:
    """A network that is one plan from one input to one output needs no schedule, where its direct call takes them."""
    if len(steps.inputs) != 1 or len(steps.steps) != 1 or steps.steps[0].further:
        return None
    source, tensor = steps.inputs[0].tensor, steps.steps[0].tensor
    if not isinstance(tensor.layer, Planned) or len(tensor.sources) != 1 or "mask" in tensor.layer.constants:
        return None
    plan, (output,) = choices[tensor].plan, steps.outputs
    return (source.name, source.type.quantization, plan._direct, output) if plan.inputs == (source.info,) else None


def _as_before(inputs: Any, expected: Expected | None) -> list[Array] | None:
    """The inputs' arrays, if they are plain and just like this thread's last ones. They then need no other check."""
    named = type(inputs) is dict
    if expected is None or len(expected) != (len(inputs) if named else 1):
        return None
    arrays = []
    for name, wanted, shape in expected:
        x = inputs.get(name) if named else inputs
        if type(x) is QTensor and x._quantization == wanted.quantization:
            x = x._data
        if type(x) is not np.ndarray or x.shape != shape or x.dtype != wanted.dtype:
            return None
        arrays.append(x)
    return arrays


def _accept(name: str, value: Any, expected: TensorType) -> Array:
    with blaming("input", name):
        array, quantization = unlabel(value, "it")
        dtype, shape = as_dtype(array.dtype), tuple(array.shape)
        fits = dtype == expected.dtype and shape_fits(shape, expected.info.shape)
        if not fits or not (quantization is None or same_steps(quantization, expected.quantization)):
            raise ArgumentError(f"it is {TensorType(shape, dtype, quantization)}, but the model takes {expected}")
    return array
