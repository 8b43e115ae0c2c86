"""The library's plans, each made once for a device and then found, and their launches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Optional

from ...core.dtypes import name_of
from ...core.tensor_info import TensorInfo
from .dlpack import Elements
from .library import check, ffi, lib, text

MAX_CACHED_PLANS = 1024  # of about 2 KiB each, on the host


class Stored(NamedTuple):
    role: int
    type: int
    scale: float
    zero_point: int

    @classmethod
    def of(cls, role: str, info: TensorInfo) -> Stored:
        scale: Any = info.scale or 0
        zero_point: Any = info.zero_point or 0
        return cls(constant(role), constant(name_of(info.dtype)), scale, zero_point)


class Job(NamedTuple):
    """All that a plan depends on. It holds neither the batch's size nor the groups themselves."""

    op: int
    operands: tuple[Stored, ...]
    length: int
    inner: int
    beta: float
    group_count: Optional[int] = None  # noqa: UP045 - NamedTuple evaluates this on Python 3.9
    epsilon: float = 0.0
    k: int = 0
    ignore_index: int = 0


class NativePlan(NamedTuple):
    handle: Any
    family: str


def constant(name: str) -> int:
    return int(getattr(lib, f"ES_{name.upper()}"))


def struct(name: str, **fields: Any) -> Any:
    return ffi.new(f"{name} *", {"size": ffi.sizeof(name), **fields})


@lru_cache(maxsize=MAX_CACHED_PLANS)
def native_plan(device: int, job: Job) -> NativePlan:
    groups = ffi.NULL if job.group_count is None else struct("es_groups", count=job.group_count, epsilon=job.epsilon)
    descriptor = struct(
        "es_descriptor",
        op=job.op,
        length=job.length,
        inner=job.inner,
        beta=job.beta,
        k=job.k,
        groups=groups,
        has_ignore_index=True,
        ignore_index=job.ignore_index,
    )
    infos = [
        struct("es_tensor_info", type=each.type, scale=each.scale, zero_point=each.zero_point) for each in job.operands
    ]
    operands = ffi.new(
        "es_operand[]", [(ffi.sizeof("es_operand"), each.role, info) for each, info in zip(job.operands, infos)]
    )
    made = ffi.new("es_cuda_plan **")
    check(lib.es_cuda_create(device, descriptor, operands, len(operands), made), "to load its kernels for this device")
    return NativePlan(ffi.gc(made[0], lib.es_cuda_destroy), text(lib.es_cuda_family(made[0])))


class Launch:
    """A plan's run on arrays of some shapes and strides, wherever they lie."""

    def __init__(
        self, device: int, job: Job, outer: int, shape: tuple[int, ...], arrays: Sequence[Elements], groups: Any
    ) -> None:
        """`shape` is that of the logits. `arrays` has the job's operands, and then any mask."""
        roles = [*(stored.role for stored in job.operands), lib.ES_MASK]
        self._fields = [_operand(role, array, shape) for role, array in zip(roles, arrays)]
        self._operands = ffi.new("es_operand[]", self._fields)
        self._call = ffi.new("es_cuda_call *", (outer, self._operands, len(arrays), groups))
        self._plan = native_plan(device, job).handle
        self.workspace_size: int = lib.es_cuda_workspace_size(self._plan, self._call)

    def queue(self, stream: int, addresses: Sequence[int], workspace: int) -> None:
        if status := lib.es_cuda_run(self._plan, stream, self._call, addresses, workspace):
            check(status, "to launch a kernel")


def broadcast_strides(array: Elements) -> tuple[int, ...]:
    return tuple(0 if size == 1 else step for size, step in zip(array.shape, array.strides))


def _operand(role: int, array: Elements, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The fields of an `es_operand`. A mask or a bias is broadcast to `shape`."""
    fields = ffi.sizeof("es_operand"), role, ffi.NULL, ffi.NULL
    if role not in (lib.ES_MASK, lib.ES_BIAS):
        return fields
    strides = [step * array.dtype.itemsize for step in broadcast_strides(array)]
    return *fields, len(shape), ffi.new("size_t[]", shape), ffi.new("ptrdiff_t[]", strides)
