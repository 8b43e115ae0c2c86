"""The GPU's memory, as plans and networks use it."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...core.arrays import HOST, Array, device_of
from ...core.dtypes import DType, as_dtype
from ...core.errors import ArgumentError
from . import dlpack
from .array import DeviceArray, allocate, copier, transfer
from .dlpack import Elements
from .library import current_device
from .memory import LEGACY_STREAM, Memory, Stream, as_stream
from .producers import record_stream

# PyTorch uses these streams again whenever it frees such a tensor, so none may be destroyed.
_announced_streams: dict[int, Stream] = {}


class CudaDevice:
    """The calling thread's current GPU."""

    name = "cuda"

    def empty(self, shape: tuple[int, ...], dtype: DType, stream: Any = None) -> DeviceArray:
        return allocate(tuple(shape), as_dtype(dtype), current_device(), as_stream(stream))

    def view(self, array: Array, stream: Any = None) -> DeviceArray:
        on, index, current = as_stream(stream), int(array.__dlpack_device__()[1]), current_device()
        if index != current:
            raise ArgumentError(
                f"an array is on cuda:{index}, but the current device is cuda:{current}; "
                f"keep a call's arrays on one device, and select it, as with torch.cuda.device({index})"
            )
        if isinstance(array, DeviceArray):
            array._memory.use_on(on)
            return array
        elements, capsule = dlpack.borrow(array, on.handle)
        _announce_use(array, on)
        return DeviceArray(elements, Memory(index, on, capsule))

    def copy(self, source: Array, destination: Array, stream: Any = None) -> None:
        on = as_stream(stream)
        source, destination = (
            array if isinstance(array, DeviceArray) or device_of(array) == HOST else self.view(array, on)
            for array in (source, destination)
        )
        if source.shape != destination.shape or as_dtype(source.dtype) != as_dtype(destination.dtype):
            raise ArgumentError(
                f"cannot copy {source.dtype} {source.shape} to {destination.dtype} {destination.shape}; "
                "give them one shape and type"
            )
        if isinstance(source, DeviceArray) and isinstance(destination, DeviceArray):
            copier(source, destination, on)()
        else:
            transfer(source, destination, on)

    def check_out(self, out: DeviceArray, inputs: Sequence[DeviceArray], mask: DeviceArray | None) -> None:
        written = out._elements
        if written.read_only:
            raise ArgumentError("out is read-only; pass a writable array")
        if 0 in written.shape:
            return
        if any(step == 0 and size > 1 for size, step in zip(written.shape, written.strides)):
            raise ArgumentError("out is a broadcast view whose elements share memory; pass a full array")
        for source in inputs:
            if _places(source._elements) != _places(written) and _overlap(source._elements, written):
                raise ArgumentError("out partly overlaps the input; pass the very same array, or a separate one")
        if mask is not None and _overlap(mask._elements, written):
            raise ArgumentError("out shares memory with another argument; pass a separate array")


def _announce_use(array: Array, stream: Stream) -> None:
    if hasattr(array, "record_stream"):
        import torch  # already loaded

        if not isinstance(stream.owner, int):
            _announced_streams.setdefault(stream.handle, stream)
        is_default = stream.handle == LEGACY_STREAM
        record_stream(array, torch.cuda.default_stream() if is_default else torch.cuda.ExternalStream(stream.handle))


def _places(elements: Elements) -> tuple[Any, ...]:
    steps = [step for size, step in zip(elements.shape, elements.strides) if size > 1]
    return elements.address, elements.dtype.itemsize, elements.shape, steps


def _overlap(first: Elements, second: Elements) -> bool:
    """NumPy decides from addresses and strides, without reading the memory."""
    if 0 in first.shape + second.shape:
        return False
    (start, end), (other_start, other_end) = _span(first), _span(second)
    if end <= other_start or other_end <= start:
        return False
    try:
        # Interleaved views share a range but no element. Proving that can take exponential time.
        return bool(np.shares_memory(_unreadable(first), _unreadable(second), 100_000))  # type: ignore[arg-type]
    except RuntimeError:
        return True


def _span(elements: Elements) -> tuple[int, int]:
    """The first address, and the one past the last."""
    reaches = [(size - 1) * step for size, step in zip(elements.shape, elements.strides)]
    below, above = sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)
    return elements.address + below * elements.dtype.itemsize, elements.address + (above + 1) * elements.dtype.itemsize


def _unreadable(elements: Elements) -> Any:
    size = elements.dtype.itemsize
    interface = {
        "version": 3,
        "data": (elements.address, True),
        "typestr": f"=u{size}",
        "shape": elements.shape,
        "strides": tuple(step * size for step in elements.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
