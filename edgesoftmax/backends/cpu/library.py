"""The C library: loading it, its statuses, and its structs made from Python's descriptions."""

from __future__ import annotations

import os
import threading
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import name_of
from ...core.errors import ArgumentError, BackendError, Error, OutOfMemoryError
from ...core.geometry import element_count
from ...core.tensor_info import TensorInfo

try:
    import _edgesoftmax
    from _edgesoftmax.cpu_ffi import ffi
except ImportError as error:
    raise BackendError(
        f"the cpu backend is not built ({error}); in the edgesoftmax checkout, run: pip install ."
    ) from error

__all__ = ["NativePlan", "check", "ffi", "lib", "mask_struct", "selected_isa", "supported_isas", "workspace"]

# Never unloaded: at exit, a plan may be collected after this module.
lib: Any = ffi.dlopen(_edgesoftmax.library_path("edgesoftmax"), ffi.RTLD_NOW | ffi.RTLD_NODELETE)

# Larger workspaces are not kept between calls, so one huge row does not pin its memory for good.
_KEPT_WORKSPACE_BYTES = 8 << 20


def check(status: int) -> None:
    if status == lib.ES_OK:
        return
    kinds: dict[int, type[Error]] = {
        lib.ES_ERROR_MEMORY: OutOfMemoryError,
        lib.ES_ERROR_UNSUPPORTED: BackendError,
        lib.ES_ERROR_ISA: BackendError,
    }
    raise kinds.get(status, ArgumentError)(_text(lib.es_status_message(status)))


def supported_isas() -> list[str]:
    return [_text(lib.es_isa_name(isa)) for isa in range(1, lib.ES_ISA_NEON + 1) if lib.es_isa_supported(isa)]


def selected_isa() -> str:
    isa = ffi.new("es_isa *")
    if lib.es_isa_default(isa) != lib.ES_OK:
        raise BackendError(
            f"EDGESOFTMAX_ISA is {os.environ.get('EDGESOFTMAX_ISA')!r}, which this CPU or build lacks; "
            f"unset it, or use one of {', '.join(supported_isas())}"
        )
    return _text(lib.es_isa_name(isa[0]))


class NativePlan:
    """Owns an `es_plan`. `fields` are those of `es_descriptor`."""

    def __init__(self, source: TensorInfo, result: TensorInfo, **fields: Any) -> None:
        descriptor = ffi.new("es_descriptor *", {"size": ffi.sizeof("es_descriptor"), **fields})
        tables: list[Any] = []
        created = ffi.new("es_plan **")
        check(
            lib.es_create(descriptor, _info_struct(source, tables), _info_struct(result, tables), ffi.NULL, 0, created)
        )
        self.handle = ffi.gc(created[0], lib.es_destroy)
        self.kernel = _text(lib.es_kernel_name(self.handle))
        self.workspace_size: int = lib.es_workspace_size(self.handle)


def mask_struct(mask: HostArray, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """An `es_mask` that broadcasts `mask` to `shape`, followed by all that it points into."""
    sizes = ffi.new("size_t[]", shape)
    strides = ffi.new("ptrdiff_t[]", [0 if size == 1 else step for size, step in zip(mask.shape, mask.strides)])
    data = ffi.cast("uint8_t *", mask.__array_interface__["data"][0])
    return ffi.new("es_mask *", (ffi.sizeof("es_mask"), data, len(shape), sizes, strides)), sizes, strides, mask


def new_workspace(size: int) -> Any:
    try:
        return ffi.from_buffer(np.empty(size, np.uint8))
    except MemoryError as error:
        raise OutOfMemoryError(f"no memory for a workspace of {size} bytes") from error


class _ThisThread(threading.local):
    workspace: tuple[int, Any] = (0, ffi.NULL)  # its size, and itself


this_thread = _ThisThread()


def workspace(size: int) -> Any:
    """At least `size` bytes that only the calling thread uses."""
    if size > this_thread.workspace[0]:
        if size > _KEPT_WORKSPACE_BYTES:
            return new_workspace(size)
        this_thread.workspace = size, new_workspace(size)
    return this_thread.workspace[1]


def _info_struct(info: TensorInfo, tables: list[Any]) -> Any:
    """An `es_tensor_info`. The arrays that it points into are added to `tables`, to outlive it."""
    fields = {"size": ffi.sizeof("es_tensor_info"), "type": getattr(lib, f"ES_{name_of(info.dtype).upper()}")}
    if info.channel_axis is not None and 0 in info.shape:
        fields.update(scale=1.0)  # never read, and C cannot describe channels that hold nothing
    elif info.channel_axis is not None:
        scales, zero_points = ffi.new("double[]", info.scale), ffi.new("int32_t[]", info.zero_point)
        tables += [scales, zero_points]
        stride = element_count(info.shape[info.channel_axis + 1 :])
        fields.update(channels=len(scales), channel_stride=stride, scales=scales, zero_points=zero_points)
    elif info.scale is not None:
        fields.update(scale=info.scale, zero_point=info.zero_point)
    return ffi.new("es_tensor_info *", fields)


def _text(pointer: Any) -> str:
    return str(ffi.string(pointer).decode())
