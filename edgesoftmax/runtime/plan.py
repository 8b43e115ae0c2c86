"""A plan: an operation prepared once on one backend, to run many times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy import ndarray

from ..backends.protocols import DirectCall, why_declined
from ..backends.registry import get_backend
from ..core.arrays import HostArray, to_keep
from ..core.errors import ArgumentError, BackendError
from ..core.qtensor import QTensor, label
from ..core.tensor_info import TensorInfo, quantization_of
from ..descriptors.operation import Operation
from .accepting import accept, as_flags, signature, split_out, stored_info
from .bindings import follow, pins
from .device import steps_on_device
from .direct import direct_call, pass_over
from .host import Step, out_of_memory, steps_on_host
from .overlaps import refuse_overlaps, refuse_reused_quantization


class Container(Protocol):
    """A kind of object, such as a sparse tensor, that holds a plan's one input and gives its result the same form."""

    @property
    def info(self) -> TensorInfo:
        """Of the values as the container holds them."""

    def unpack(self, values: Sequence[Any], mask: Any) -> tuple[HostArray, Callable[[HostArray], Any]]:
        """Check a call's arguments. Returns the input, which may be a new array, and what packs the result."""


class Plan:
    """An operation prepared for one kind of input; `plan` makes it. Immutable, so threads may share it."""

    __slots__ = (
        "_backend",
        "_container",
        "_direct",
        "_operation",
        "_required",
        "_selector",
        "_stream",
        "_twins",
        "_workload",
    )

    def __init__(
        self, operation: Operation, backend: str, stream: Any = None, container: Container | None = None
    ) -> None:
        """Only the named backend is asked. No other stands in for it."""
        self._operation, self._stream, self._container = operation, stream, container
        self._selector, self._backend = backend, get_backend(backend)
        reason = why_declined(self._backend, operation)
        if reason is not None:
            raise BackendError(f"the {self.backend} backend declines this operation: {reason}")
        self._check_stream(stream)
        self._required = len(operation.descriptor.operands)
        self._twins: dict[Any, Plan] = {}
        self._workload = self._backend.create_workload(operation)
        direct = direct_call(operation, self._workload) if stream is None else pass_over
        self._direct = direct if container is None else partial(_call_unpacked, container, direct)

    @property
    def backend(self) -> str:
        """The name of the backend that runs it."""
        return self._backend.name

    @property
    def kernel(self) -> str:
        """The name of its kernel, which ends in the instruction set."""
        return self._workload.kernel

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """What it takes."""
        return self._operation.inputs if self._container is None else (self._container.info,)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """What it gives."""
        return self._operation.outputs

    def __call__(
        self, *values: Any, out: Any = None, mask: Any = None, bias: Any = None, stream: Any = None, **named: Any
    ) -> Any:
        """Run on `values`, and optional operands such as `bias`. The result goes to any `out`, and is returned."""
        if bias is not None or named:
            twin = type(bias) is ndarray and self._twins.get(("bias", bias.dtype))
            if twin and not named and len(values) == self._required:  # the commonest case, at half the cost
                self, values = twin, (*values, bias)
            else:
                self, values = self._with_named(values, {**named, "bias": bias})
        if stream is None and (result := self._direct(values, out, mask)) is not None:
            return result
        if (flags := as_flags(mask)) is not mask:
            return self.__call__(*values, out=out, mask=flags, stream=stream)
        steps, _, result = self._prepare(values, split_out(out, len(self.outputs)), mask, stream, bound=False)
        _run_all(steps)
        return result

    def bind(
        self, *values: Any, out: Any = None, mask: Any = None, stream: Any = None, **named: Any
    ) -> Callable[[], Any]:
        """Fix the buffers, and return the cheapest call: it reads what they hold then, and returns the result.

        The call keeps the buffers alive and has its own workspace, so give each thread its own.
        """
        self, values = self._with_named(values, named)
        outs = list(split_out(out, len(self.outputs)))

        def bind() -> Callable[[], Any]:
            steps, arrays, results = self._prepare(values, outs, mask, stream, bound=True)
            # If an argument moves, the next binding writes to the same results.
            outs[:] = [made if given is None else given for given, made in zip(outs, arrays[-len(outs) :])]
            run = steps[0] if len(steps) == 1 else partial(_run_all, steps)

            def step() -> Any:
                try:
                    run()
                except MemoryError as error:
                    raise out_of_memory(error) from error
                return results

            step.pins = pins(arrays)  # type: ignore[attr-defined]
            return step

        return follow(bind, (*values, *outs, mask))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._stream is not None:
            raise ArgumentError("a plan with a stream cannot leave its process; pass stream to each call instead")
        return Plan, (self._operation, self._selector, None, self._container)

    def __copy__(self) -> Plan:
        return self

    def __deepcopy__(self, memo: Any) -> Plan:
        return self

    def __repr__(self) -> str:
        return f"<Plan {self.kernel} on {self.backend}: {', '.join(map(repr, self.inputs))}>"

    def _with_named(self, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Plan, tuple[Any, ...]]:
        """The plan and the values for a call that brings optional operands by name."""
        if len(values) > self._required:
            for operand in self._operation.operands[: len(values)]:
                if named.get(operand.name) is not None:
                    raise ArgumentError(
                        f"{operand.name} is given both by position and by name; name each optional operand"
                    )
        for name, value in named.items():
            if value is not None:
                self = (type(value) is ndarray and self._twins.get((name, value.dtype))) or self._twin(name, value)
                values += (value,)
        return self, values

    def _twin(self, name: str, value: Any) -> Plan:
        """This plan with that optional operand as its last, and of that type."""
        if self._container is not None:
            raise ArgumentError(f"a sparse operation takes no {name}; add it to the values")
        planned, example = self._operation, signature(value, name)
        descriptor, key = planned.descriptor, (name, example[1])
        descriptor.require_taken(name)
        (operand,) = [each for each in descriptor.optional if each.name == name]
        info = stored_info(operand, example)
        if key not in self._twins:
            infos = {each: its for each, its in zip(planned.operands, planned.inputs) if each != operand}
            optional = [*list(infos)[len(descriptor.operands) :], operand]
            operation = Operation.of(descriptor, [*infos.values(), info], planned.threads, optional)
            self._twins[key] = Plan(operation, self._selector, self._stream)
        return self._twins[key]

    def _check_stream(self, stream: Any) -> None:
        if stream is not None and self._backend.device is None:
            raise ArgumentError(f"stream applies to a GPU; the {self.backend} backend takes none")

    def _prepare(
        self, values: Sequence[Any], outs: Sequence[Any], mask: Any, stream: Any, bound: bool
    ) -> tuple[list[Step], list[Any], Any]:
        """Check a call. Returns the steps that carry it out, its arrays with the outputs last, and what it returns."""
        operation, container, device = self._operation, self._container, self._backend.device
        self._check_stream(stream)
        first_steps: list[Step] = []
        if container is not None:
            unpack = partial(container.unpack, values, mask)
            unpacked, pack = unpack()
            if bound and container.info != operation.inputs[0]:  # so it is a new array, which each run must fill
                first_steps.append(lambda: np.copyto(unpacked, unpack()[0]))
            values = (unpacked,)

        arrays = accept(operation, values, outs, mask)
        refuse_reused_quantization(values, outs, device)
        refuse_overlaps(operation, arrays.inputs, arrays.mask, arrays.outputs)
        if device is None:
            steps, outputs = steps_on_host(operation, self._workload, self.backend, arrays, bound)
        else:
            stream = self._stream if stream is None else stream
            steps, outputs = steps_on_device(operation, self._workload, device, arrays, stream, bound)

        results = tuple(map(_result, outs, outputs, operation.outputs))
        result = results if len(results) > 1 else results[0] if container is None else pack(results[0])
        return first_steps + steps, [*arrays.inputs, arrays.mask, *outputs], result


def _result(given: Any, array: Any, info: TensorInfo) -> Any:
    if isinstance(given, QTensor):
        return given
    return array if info.scale is None else label(to_keep(given, array), quantization_of(info))


def _call_unpacked(container: Container, direct: DirectCall, values: tuple[Any, ...], out: Any, mask: Any) -> Any:
    unpacked, pack = container.unpack(values, mask)
    result = direct((unpacked,), out, None)
    return None if result is None else pack(result)


def _run_all(steps: Sequence[Step]) -> None:
    try:
        for step in steps:
            step()
    except MemoryError as error:
        raise out_of_memory(error) from error
