"""A workload that is one call into the C library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from ...core.arrays import HostArray
from ...core.geometry import element_count
from ...core.tensor_info import Shape
from ..protocols import Workload
from .library import NativePlan, check, ffi, lib, mask_struct, new_workspace, this_thread, workspace

_pointer = ffi.from_buffer
_BYTES = ffi.typeof("char[]")
_NULL = ffi.cast("es_mask *", 0)
_NO_MASK = (_NULL,)


class NativeWorkload(Workload):
    """Calls `entry(plan, outer, *inputs, *outputs, mask, workspace)`, the form of every `es_run` function.

    `outer` is the product of the first `leading_rank` sizes of the last input.
    """

    def __init__(self, plan: NativePlan, entry: Any, leading_rank: int) -> None:
        self._plan, self._entry, self._leading_rank = plan, entry, leading_rank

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
        plan, shape = self._plan, inputs[-1].shape
        masks = _NO_MASK if mask is None else mask_struct(mask, shape)
        status = self._entry(
            plan.handle,
            prod(shape[: self._leading_rank]),
            *map(_pointer, inputs),
            *map(_pointer, outputs),
            masks[0],
            workspace(plan.workspace_size),
        )
        if status:
            check(status)

    def quick_call(self, shape: Shape) -> Callable[[HostArray, HostArray], bool]:
        """`run` for one input of `shape` and one output, at the least cost.

        It returns False for buffers that are strided, read-only or overlapping: cffi and C find that for free.
        """
        entry, handle, needed = self._entry, self._plan.handle, self._plan.workspace_size
        slab = element_count(shape[self._leading_rank :])

        def try_run(x: HostArray, y: HostArray) -> bool:
            size, scratch = this_thread.workspace
            if size < needed:
                scratch = workspace(needed)
            try:
                return not entry(handle, x.size // slab, _pointer(x), _pointer(_BYTES, y, True), _NULL, scratch)
            except (ValueError, BufferError):
                return False

        return try_run

    def bind(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> Callable[[], object]:
        plan, shape = self._plan, inputs[-1].shape
        masks = _NO_MASK if mask is None else mask_struct(mask, shape)
        arguments = (
            plan.handle,
            prod(shape[: self._leading_rank]),
            *map(_pointer, (*inputs, *outputs)),
            masks[0],
            new_workspace(plan.workspace_size),
        )
        if self._entry == lib.es_run:  # cffi's cost is by the argument
            call = partial(lib.es_run_call, ffi.new("es_call *", (ffi.sizeof("es_call"), *arguments)))
        else:
            call = partial(self._entry, *arguments)

        def step() -> None:
            if status := call():
                check(status)

        step.keeps_alive = (arguments, masks)  # type: ignore[attr-defined]
        return step
