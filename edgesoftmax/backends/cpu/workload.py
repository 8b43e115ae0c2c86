"""Workloads that are one call into the C library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.errors import ArgumentError
from ...core.geometry import span_of
from ...descriptors.base import Operation
from ..protocols import DirectCall, DirectWorkload, Workload
from .direct_call import rules_for
from .library import check, ffi, lib, struct, workspace
from .native_plan import OPERAND_SIZE, NativePlan
from .transposed import TransposedWorkload

Fields = Callable[[Any], dict[str, Any]]

_STRIDED = (lib.ES_MASK, lib.ES_BIAS)


def dense_workload(fields: Fields, operation: Operation) -> Workload:
    descriptor = operation.descriptor
    span = span_of(operation.inputs[descriptor.logits].shape, descriptor.row_axes)
    if span is None:
        return TransposedWorkload(operation, partial(dense_workload, fields))
    return NativeWorkload(NativePlan(operation, *span, **fields(descriptor.core)))


def grouped_workload(fields: Fields, operation: Operation) -> Workload:
    descriptor: Any = operation.descriptor
    groups = descriptor.groups
    # The library checks the entries; a uint64 that turns negative here is refused as one.
    entries = np.ascontiguousarray(groups.array, np.int32 if np.can_cast(groups.array.dtype, np.int32) else np.int64)
    given = struct(
        "es_groups",
        kind=lib.ES_GROUP_OFFSETS if groups.are_offsets else lib.ES_GROUP_INDEX,
        entry_size=entries.itemsize,
        entries=ffi.from_buffer(entries),
        count=groups.count,
        **fields(descriptor),
    )
    try:
        return NativeWorkload(NativePlan(operation, descriptor.axes[0], descriptor.axes[-1] + 1, groups=given))
    except ArgumentError as error:
        refusal = error
    groups.check()  # only now is it worth a second pass, to name the position
    raise refusal


class NativeWorkload(DirectWorkload):
    def __init__(self, plan: NativePlan) -> None:
        self._plan, self._rules = plan, rules_for(plan, any_shape=False)
        self._direct = None if self._rules is None else self._rules.direct_call()

    @property
    def kernel(self) -> str:
        return self._plan.kernel

    def run(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> None:
        out = outputs[0] if len(outputs) == 1 else tuple(outputs)
        if self._direct is None or self._direct(tuple(inputs), out, mask) is None:
            self._run_through_cffi(inputs, outputs, mask)

    def bind(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> Callable[[], object]:
        otherwise = partial(self._run_through_cffi, inputs, outputs, mask)
        return otherwise if self._rules is None else self._rules.bound_call(inputs, outputs, mask, otherwise)

    def direct_call(self, any_shape: bool) -> DirectCall | None:
        if not any_shape:
            return self._direct
        rules = rules_for(self._plan, any_shape)
        return None if rules is None else rules.direct_call()

    def _run_through_cffi(
        self, inputs: Sequence[HostArray], outputs: Sequence[HostArray], mask: HostArray | None
    ) -> None:
        """Slower than a direct call, but it works on any Python, and tells why a run fails."""
        plan, descriptor = self._plan, self._plan.operation.descriptor
        shape = inputs[descriptor.logits].shape

        def memory(role: int, array: HostArray) -> tuple[Any, ...]:
            if descriptor.has_own_shapes:
                return _strided(array, array.shape)
            if role == lib.ES_PREVIOUS:
                return ffi.from_buffer(array), array.ndim, ffi.new("size_t[]", array.shape)
            return _strided(array, shape) if role in _STRIDED else (ffi.from_buffer(array),)

        arrays = [*inputs, *outputs] if mask is None else [*inputs, *outputs, mask]
        fields = [
            (OPERAND_SIZE, role, ffi.NULL, *memory(role, array))
            for role, array in zip((*plan.roles, lib.ES_MASK), arrays)
        ]
        operands, scratch = ffi.new("es_operand[]", fields), ffi.from_buffer(workspace(plan.workspace_size))
        if status := lib.es_run_operands(plan.handle, plan.outer_of(shape), operands, len(fields), scratch):
            descriptor.check_values(inputs)  # to name the position, if that is the fault
            descriptor.core.check_rows(inputs[0], mask, dict(zip(plan.roles, inputs)).get(lib.ES_BIAS))
            check(status)


def _strided(array: HostArray, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The fields of an `es_operand` from `data` on, which broadcast `array` to `shape`."""
    strides = [0 if size == 1 else step for size, step in zip(array.shape, array.strides)]
    data = ffi.cast("void *", array.__array_interface__["data"][0])
    return data, len(shape), ffi.new("size_t[]", shape), ffi.new("ptrdiff_t[]", strides)
