"""Workloads that are one call into the C library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...core.arrays import HostArray
from ..protocols import DirectCall, DirectWorkload
from .direct_call import rules_for
from .library import check, ffi, lib, workspace
from .native_plan import OPERAND_SIZE, NativePlan


class NativeWorkload(DirectWorkload):
    def __init__(self, plan: NativePlan, suits_any_shape: bool = True) -> None:
        """`suits_any_shape` says that only its channels, `length` and `inner` tie the plan to its shape."""
        self._plan, self._rules = plan, rules_for(plan, any_shape=False)
        self._direct = None if self._rules is None else self._rules.direct_call()
        self._suits_any_shape = suits_any_shape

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
        if self._direct is not None and self._direct(tuple(inputs), out, mask) is not None:
            return
        # cffi is slower, but it works on any Python, and tells why a run fails.
        plan, descriptor = self._plan, self._plan.operation.descriptor
        shape = inputs[descriptor.lead].shape
        fields = [
            (OPERAND_SIZE, role, ffi.NULL, *_memory(array, form, shape))
            for role, form, array in zip(plan.roles, plan.forms, (*inputs, *outputs))
        ]
        if mask is not None:
            fields.append((OPERAND_SIZE, lib.ES_MASK, ffi.NULL, *_memory(mask, plan.mask_form, shape)))
        operands, scratch = ffi.new("es_operand[]", fields), ffi.from_buffer(workspace(plan.workspace_size))
        if status := lib.es_run_operands(plan.handle, plan.outer_of(shape), operands, len(fields), scratch):
            descriptor.check_values(inputs, mask)  # to name the position, if that is the fault
            check(status)

    def bind(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> Callable[[], object]:
        run = partial(self.run, inputs, outputs, mask)
        return run if self._rules is None else self._rules.bound_call(inputs, outputs, mask, otherwise=run)

    def direct_call(self, any_shape: bool) -> DirectCall | None:
        if not any_shape:
            return self._direct
        operation = self._plan.operation
        has_channels = any(info.channel_axis is not None for info in (*operation.inputs, *operation.outputs))
        rules = rules_for(self._plan, any_shape) if self._suits_any_shape and not has_channels else None
        return None if rules is None else rules.direct_call()


def _memory(array: HostArray, form: int, lead_shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The fields of an `es_operand` from `data` on."""
    if form == lib.ES_IN_C_ORDER:
        return (ffi.from_buffer(array),)
    if form == lib.ES_WITH_SHAPE:
        return ffi.from_buffer(array), array.ndim, ffi.new("size_t[]", array.shape)
    shape = lead_shape if form == lib.ES_BROADCAST else array.shape
    strides = [0 if size == 1 else step for size, step in zip(array.shape, array.strides)]
    data = ffi.cast("void *", array.__array_interface__["data"][0])
    return data, len(shape), ffi.new("size_t[]", shape), ffi.new("ptrdiff_t[]", strides)
