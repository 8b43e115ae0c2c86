"""A run at the least cost: C itself reads and checks the caller's arrays."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import _edgesoftmax
from numpy import empty, ndarray

from ...core.arrays import HostArray
from ...core.dtypes import BOOL, DType, shared_instance
from ...descriptors.base import Sizes
from ...descriptors.operands import Extent
from ..protocols import DirectCall
from .library import ffi, lib, new_workspace, this_thread, workspace
from .native_plan import NativePlan

Step = Callable[[], object]

_RAN = 1


def _define_try_arrays() -> Any:
    """The builtin function that `native/python/arrays.h` describes; None where it cannot work, as on PyPy."""
    if sys.implementation.name != "cpython":
        return None
    python = ("PyLong_AsVoidPtr", "PyLong_FromSize_t", "PyEval_SaveThread", "PyEval_RestoreThread")
    environment = (
        *(ffi.addressof(lib, name) for name in ("es_create_operands", "es_workspace_size", "es_run_operands")),
        *(ffi.cast("void *", ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value) for name in python),
        *(object.__basicsize__, tuple.__basicsize__, id(ndarray), id(tuple), id(None), id(shared_instance(BOOL))),
    )
    arrays = _edgesoftmax.open_library(ffi, "edgesoftmax_arrays")
    booleans = empty(1, shared_instance(BOOL))
    definition = arrays.es_define_try_arrays(ffi.new("es_environment *", environment), id(booleans))
    define = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
    return define(_address(definition), None, None) if definition else None


def _address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


_try_arrays = _define_try_arrays()


class ArrayRules:
    """What C checks a call's arrays against: the plan's shapes or, with `any_shape`, all of their rank."""

    def __init__(self, plan: NativePlan, any_shape: bool) -> None:
        operation, descriptor = plan.operation, plan.operation.descriptor
        infos, self._plan = (*operation.inputs, *operation.outputs), plan
        # A negative size stands for that of the lead operand along the axis that is its complement.
        shapes = [
            tuple([~axis if any_shape or size is None else size for axis, size in enumerate(info.shape)])
            for info in operation.inputs
        ]
        self._x = shapes[descriptor.lead]
        self._results = descriptor.result_sizes(self._x)
        if plan.mask_form != lib.ES_AS_IT_LIES:
            shapes = [descriptor.operand_sizes(operand, self._x) for operand in operation.operands]
        sizes = [[lib.ES_ANY_SIZE if size is None else size for size in each] for each in (*shapes, *self._results)]
        ranks = list(map(len, sizes))
        for place, operand in enumerate(operation.operands):
            ranks[place] = lib.ES_ANY_RANK if operand.extent is Extent.BROADCAST else ranks[place]
        self._dtypes = [shared_instance(info.dtype) for info in infos]
        fields = (
            *(plan.handle, plan.descriptor, plan.operands, len(operation.inputs), len(operation.outputs)),
            *(descriptor.lead, plan.first_axis, plan.end_axis, plan.mask_form),
            list(zip(map(id, self._dtypes), plan.forms, ranks, sizes)),
        )
        self._struct = ffi.new("es_direct_call *", fields)

    def direct_call(self) -> DirectCall:
        address, lead, dtype = _address(self._struct), self._plan.operation.descriptor.lead, self._dtypes[-1]
        results, dtypes = self._results, self._dtypes[-len(self._results) :]
        allocate = None if results == (self._x,) else _allocator(results, dtypes, len(self._x))

        def call(values: tuple[Any, ...], out: Any, mask: Any) -> Any:
            if out is None:
                try:
                    x = values[lead]
                    if type(x) is not ndarray:
                        return None
                    out = empty(x.shape, dtype) if allocate is None else allocate(x.shape)
                except (IndexError, MemoryError, ValueError):  # the general path says why
                    return None
            outcome = _try_arrays(address, values, out, mask, this_thread.workspace)
            if outcome > _RAN:
                outcome = _try_arrays(address, values, out, mask, workspace(outcome))
            return out if outcome == _RAN else None

        call.keeps_alive = self  # type: ignore[attr-defined]
        return call

    def bound_call(
        self, inputs: Sequence[HostArray], outputs: Sequence[HostArray], mask: HostArray | None, otherwise: Step
    ) -> Step:
        """A run on these arrays, with a workspace of its own. Where C passes them over, it calls `otherwise`."""
        # Views, whose shapes and types stay as they are whatever the caller does to the originals.
        values, outs = tuple(array.view() for array in inputs), tuple(array.view() for array in outputs)
        out, flags = outs if len(outs) > 1 else outs[0], None if mask is None else mask.view()
        address, scratch = _address(self._struct), new_workspace(self._plan.workspace_size)

        def step() -> None:
            if _try_arrays(address, values, out, flags, scratch) != _RAN:
                otherwise()

        step.keeps_alive = self  # type: ignore[attr-defined]
        return step


def rules_for(plan: NativePlan, any_shape: bool) -> ArrayRules | None:
    return None if _try_arrays is None else ArrayRules(plan, any_shape)


def _allocator(results: Sequence[Sizes], dtypes: Sequence[DType], rank: int) -> Callable[[tuple[int, ...]], Any]:
    """What makes the results for a lead operand of a given shape."""
    fixed = tuple(size for sizes in results for size in sizes if size >= 0)

    def picker(sizes: Sizes) -> Callable[[Any], Any]:
        places = [~size if size < 0 else rank + fixed.index(size) for size in sizes]
        return itemgetter(*places) if places else itemgetter(slice(0))

    makers = list(zip(map(picker, results), dtypes))

    def allocate(shape: tuple[int, ...]) -> Any:
        if len(shape) != rank:
            raise ValueError
        made = [empty(pick(shape + fixed), dtype) for pick, dtype in makers]
        return made[0] if len(made) == 1 else tuple(made)

    return allocate
