"""Calls whose descriptor holds an index or offsets.

They plan each time, since telling that such an array is unchanged would cost as much as planning again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any

from ..backends.registry import get_backend
from ..core.arrays import HOST, device_of
from ..core.dtypes import as_dtype
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..core.tensor_info import TensorInfo
from ..descriptors.base import Descriptor
from ..descriptors.grouped import GroupedDescriptor
from ..descriptors.operands import Operand
from ..descriptors.operation import Operation
from .accepting import signature, stored_info
from .calls import backend_for
from .device import current_stream
from .plan import Container, Plan
from .planning import Function, planned_by


@dataclass
class GroupedCall:
    descriptor: Descriptor
    values: tuple[Any, ...]
    inputs: Sequence[TensorInfo]
    out: Any
    backend: str | None
    threads: int
    stream: Any

    def run(self) -> Any:
        return self._plan(self._on_device(), None, None).__call__(*self.values, out=self.out, stream=self.stream)

    def plan(self, container: Container | None = None) -> Plan:
        # A plan without a stream keeps its groups on the host, so that it pickles.
        descriptor = self.descriptor if self.stream is None else self._on_device()
        return self._plan(descriptor.detached(), self.stream, container)

    def _plan(self, descriptor: Descriptor, stream: Any, container: Container | None) -> Plan:
        descriptor.check_inputs(self.inputs)
        return Plan(Operation.of(descriptor, self.inputs, self.threads), self._backend(), stream, container)

    def _backend(self) -> str:
        return backend_for(signature(self.values[self.descriptor.lead], "")[3], self.backend)

    def _on_device(self) -> Descriptor:
        """A backend that arranges groups on its device does so on the call's stream, which no workload is told."""
        descriptor, stream = self.descriptor, self.stream
        place = getattr(get_backend(self._backend()), "groups_on_device", None)
        if place is None or not isinstance(descriptor, GroupedDescriptor):
            return descriptor
        if stream is None:
            arrays = [each.data if isinstance(each, QTensor) else each for each in (*self.values, self.out)]
            stream = current_stream([array for array in arrays if device_of(array) != HOST])
        return replace(descriptor, groups=place(descriptor.groups, stream))


def grouped(describe: Function) -> Function:
    """The public function for one that returns a GroupedCall: calling it runs that, and `plan` plans it."""

    @planned_by(lambda **named: describe(**named).plan())
    @wraps(describe)
    def function(*args: Any, **kwargs: Any) -> Any:
        return describe(*args, **kwargs).run()

    return function  # type: ignore[return-value]


def grouped_info(operand: Operand, value: Any) -> TensorInfo:
    """An index and its values are easy to swap, so integers are never taken for floats here."""
    example = _, dtype, quantization, _ = signature(value, operand.name)
    if quantization is None and as_dtype(dtype).kind in "iu":
        raise ArgumentError(f"{operand.name} is bare {dtype}; pass floats, or a QTensor with its scale")
    return stored_info(operand, example)


def device_reader(method: str, entries: Any, src: Any, backend: str | None, stream: Any) -> Callable[..., Any] | None:
    """That method of the backend, which arranges `entries`, if the call goes to the device that holds them."""
    device = device_of(entries, "index")
    if device == HOST or device != (signature(src, "src")[3] if backend is None else backend):
        return None
    return partial(getattr(get_backend(device), method), stream=current_stream([entries]) if stream is None else stream)
