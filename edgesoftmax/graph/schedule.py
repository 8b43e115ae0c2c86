"""A placed network made ready for one set of input shapes."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import ArgumentError, OutOfMemoryError
from ..core.qtensor import label
from ..core.tensor_info import Shape, TensorInfo, bytes_held, quantization_of
from ..descriptors.operation import Operation
from ..runtime.plan import Plan
from .amendments import tie_zeros
from .array_layers import ArrayLayer
from .buffers import Buffers
from .conversions import working_type
from .layers import Glue
from .placement import Choice, Route, Value
from .planned import Planned
from .sizes import Symbol
from .structure import Tensor, blaming
from .tensor_type import TensorType


class Action(NamedTuple):
    """One step, with nothing left to look up."""

    step: Value
    call: Callable[..., object] | None  # None for a view
    operands: list[int]  # the sources and then the results
    results: list[tuple[int | None, Shape | None]]  # the buffer of each, and its shape unless the buffer has it
    kernel: str


class Schedule:
    """Immutable, so threads may share it; each brings its own scratch buffers."""

    def __init__(
        self,
        route: Route,
        buffers: Buffers,
        choices: Mapping[Tensor, Choice],
        threads: int,
        symbols: Mapping[Symbol, int],
    ) -> None:
        self._buffers, self._choices, self._threads = buffers, choices, threads
        self._types = {value: value.tensor.type.with_sizes_from(symbols) for value in route.inputs}
        made = [value for step in route.steps for value in step.results]
        places = {value: place for place, value in enumerate((*route.inputs, *made))}
        self.actions: list[Action] = []
        self.bytes_held = 0
        for step in route.steps:
            with blaming("layer", step.tensor.name):
                self._types.update({value: value.tensor.type.with_sizes_from(symbols) for value in step.results})
                call, kernel = self._prepare(step, [self._types[source] for source in step.sources])
            operands = [places[value] for value in (*step.sources, *step.results)]
            self.actions.append(Action(step, call, operands, list(map(self._place_of, step.results)), kernel))
        self._allocators = [self._allocator(value) for value in buffers.first_values]
        self.bytes_held += bytes_held(each.info for each in self._types.values())
        self._outputs = [(name, places[value], value.tensor.type.quantization) for name, value in route.outputs.items()]

    def new_scratch(self) -> list[Array]:
        results = self._buffers.results
        return [None if number in results else self._new(number) for number in range(len(self._allocators))]

    def run(self, inputs: Sequence[Array], scratch: Sequence[Array], ticks: list[int] | None) -> dict[str, Any]:
        """`ticks`, if given, gets the time before the first step and after each."""
        values, memory, outputs = list(inputs), list(scratch), {}
        for number in self._buffers.results:
            memory[number] = self._new(number)
        try:
            if ticks is not None:
                ticks.append(time.perf_counter_ns())
            for step, call, operands, results, _ in self.actions:  # noqa: B007 - an error names the step
                for buffer, shape in results:
                    array = values[operands[0]] if buffer is None else memory[buffer]
                    values.append(array if shape is None else array.reshape(shape))
                if call is not None:
                    call(*map(values.__getitem__, operands))
                if ticks is not None:
                    ticks.append(time.perf_counter_ns())
        except ArgumentError:
            with blaming("layer", step.tensor.name):
                raise
        except MemoryError as error:
            raise OutOfMemoryError(str(error)) from error
        for name, place, quantization in self._outputs:
            outputs[name] = label(values[place], quantization)
        return outputs

    def _new(self, number: int) -> Array:
        try:
            return self._allocators[number]()
        except MemoryError as error:
            raise OutOfMemoryError(str(error)) from error

    def _allocator(self, value: Value) -> Callable[[], Array]:
        info: Any = self._types[value].info
        return partial((value.device or np).empty, info.shape, info.dtype)

    def _place_of(self, value: Value) -> tuple[int | None, Shape | None]:
        number, shape = self._buffers.numbers.get(value), self._types[value].info.shape
        fits = number is not None and self._buffers.first_values[number] is value
        return number, None if fits else shape

    def _prepare(self, step: Value, sources: list[TensorType]) -> tuple[Callable[..., object] | None, str]:
        layer, source, result = step.tensor.layer, sources[0], self._types[step]
        if step.is_copy or layer is None:
            device = step.device or step.sources[0].device
            return _copy if device is None else device.copy, "copy"
        if isinstance(layer, Planned):
            return self._prepare_planned(step.tensor, layer, sources)
        if isinstance(layer, ArrayLayer):
            return partial(_run_array_layer, layer), "numpy"
        if source.count != result.count:
            raise ArgumentError(f"shape {result.info.shape} does not hold the elements of x, {source}")
        return (layer.prepare(source.info), "numpy") if isinstance(layer, Glue) else (None, "view")

    def _prepare_planned(
        self, tensor: Tensor, layer: Planned, sources: list[TensorType]
    ) -> tuple[Callable[..., object], str]:
        layer.infer(*sources)  # the sizes that vary are known only now
        choice, infos = self._choices[tensor], [source.info for source in sources]
        replan = partial(layer.plan, infos, backend=choice.backend, threads=self._threads)
        plan = choice.plan
        if set(layer.planned) & set(layer.names):
            return _caller(layer, infos, replan), plan.kernel
        if plan.inputs[layer.descriptor.lead] not in (infos[0], tensor.sources[0].info):
            plan = replan({})
            self.bytes_held += plan._operation.bytes_held
        if layer.fill is not None:
            return _filling_caller(layer, infos, plan), plan.kernel
        return _caller(layer, infos, lambda values: plan), plan.kernel


def _copy(source: Array, destination: Array) -> None:
    np.copyto(destination, source)


def _run_array_layer(layer: ArrayLayer, *arrays: Array) -> None:
    try:
        with np.errstate(all="ignore"):
            layer.compute(arrays[:-1], arrays[-1])
    except (ValueError, IndexError) as error:
        raise ArgumentError(f"its inputs do not fit together: {error}") from error


def _caller(
    layer: Planned, sources: Sequence[TensorInfo], plan_for: Callable[[Mapping[str, Array]], Plan]
) -> Callable[..., None]:
    """What runs the layer on its sources and results."""
    core: Any = layer.core
    names, quantizations = layer.names, list(map(quantization_of, sources))
    operands = [operand.name for operand in layer.operands_of_plan]

    def call(*arrays: Array) -> None:
        values = dict(zip(names, map(label, arrays, quantizations)), **layer.constants)
        outs = arrays[len(names) :]
        plan_for(values).__call__(
            *[values[name] for name in operands], out=outs if len(outs) > 1 else outs[0], mask=values.get("mask")
        )
        if layer.ties_zeros:
            tie_zeros(outs[0], outs[1], core.axes[0])

    return call


def _filling_caller(layer: Planned, sources: Sequence[TensorInfo], plan: Plan) -> Callable[..., None]:
    """Runs with the mask where that gives the same results, and otherwise on logits that are filled first."""
    core: Any = layer.core
    fill, info = layer.fill, sources[0]
    assert fill is not None
    wide = TensorInfo(info.shape, working_type(info.dtype, plan.outputs[0].dtype))

    @cache
    def plain_plan() -> Plan:
        return Plan(Operation.of(replace(core, beta=1.0), [wide], plan._operation.threads), plan._selector)

    def call(*arrays: Array) -> None:
        values = dict(zip(layer.names, arrays), **layer.constants)
        x, kept, bias = arrays[0], fill.kept(values["mask"], len(info.shape)), values.get("bias")
        outs = arrays[len(layer.names) :]
        out = outs if len(outs) > 1 else outs[0]
        if fill.only_excludes(core, info, x, kept, bias):
            plan.__call__(label(x, quantization_of(info)), *(() if bias is None else (bias,)), out=out, mask=kept)
        else:
            plain_plan().__call__(fill.logits(core.beta, info, x, kept, bias, wide.dtype), out=out)
        if layer.ties_zeros:
            tie_zeros(outs[0], outs[1], core.axes[0])

    return call
