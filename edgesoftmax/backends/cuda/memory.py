"""Streams, and device memory that knows which stream used it last."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.errors import ArgumentError
from .library import check, ffi, lib

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # CUDA's handles, and DLPack's numbers too
_LOWEST_POINTER = 4096
_ADDRESS = ffi.typeof("uintptr_t *")


class Stream(NamedTuple):
    handle: int
    owner: object = None  # kept alive, since CuPy destroys a stream with its object


_DEFAULT_STREAM = Stream(LEGACY_STREAM)


def as_stream(stream: Any) -> Stream:
    """Read None, a handle, or a stream of PyTorch, CuPy or any library with `__cuda_stream__`."""
    if stream is None:
        return _DEFAULT_STREAM
    if isinstance(stream, Stream):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif _is_generic_torch_stream(stream):
        fields = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
        handle = sys.modules["torch"].cuda.Stream(**fields).cuda_stream
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is int and handle == PER_THREAD_STREAM:
        raise ArgumentError("stream is the per-thread default stream, which results outlive; create a stream")
    if type(handle) is not int or not (handle in (0, LEGACY_STREAM) or _LOWEST_POINTER <= handle < 2**64):
        raise ArgumentError(f"stream must be a PyTorch or CuPy stream, or a cudaStream_t as an int, not {stream!r}")
    return Stream(handle or LEGACY_STREAM, stream)


def _is_generic_torch_stream(stream: Any) -> bool:
    return type(stream) is getattr(sys.modules.get("torch"), "Stream", None) and stream.device.type == "cuda"


def is_capturing(device: int, stream: Stream) -> bool:
    answer = ffi.new("int *")
    check(lib.es_cuda_is_capturing(device, stream.handle, answer), "to ask about a stream")
    return bool(answer[0])


def refuse_capture(device: int, stream: Stream, waiting: str, remedy: str) -> None:
    """CUDA's own error would spoil the capture, and name no cause."""
    if is_capturing(device, stream):
        raise ArgumentError(f"{waiting} waits for the device, which a CUDA graph cannot capture; {remedy}")


class Memory:
    """Memory that `keeper` keeps valid. Each use is ordered after the one before, whatever its stream."""

    __slots__ = ("_keeper", "_passed_over", "device", "shared", "stream")

    def __init__(self, device: int, stream: Stream, keeper: object = None) -> None:
        self.device, self.stream, self._keeper = device, stream, keeper
        self.shared = False  # between streams
        self._passed_over: tuple[Stream, ...] = ()  # by a capture, so the next use must still wait for them

    def use_on(self, stream: Stream) -> None:
        if stream.handle != self.stream.handle or self._passed_over:
            self._passed_over, self.stream = self.show_to(stream), stream

    def show_to(self, stream: Stream) -> tuple[Stream, ...]:
        """Make `stream` wait for the work so far. It is not remembered, so it may be destroyed.

        A graph cannot wait for work outside its capture. Returns the streams that were passed over for that reason.
        """
        others = [each for each in (self.stream, *self._passed_over) if each.handle != stream.handle]
        captures = bool(others) and is_capturing(self.device, stream)
        outside = tuple(each for each in others if captures and not is_capturing(self.device, each))
        for each in others:
            self.shared = True
            if each not in outside:
                check(lib.es_cuda_wait(self.device, stream.handle, each.handle), "to order two streams")
        return outside


class Allocation(Memory):
    """Our own memory. Freeing it waits for the device only if several streams have seen it."""

    __slots__ = ("address",)

    def __init__(self, device: int, stream: Stream, size: int) -> None:
        self.address = 0
        Memory.__init__(self, device, stream)
        if size:
            address = ffi.new(_ADDRESS)
            if status := lib.es_cuda_allocate(device, stream.handle, size, address):
                check(status, f"to allocate {size} bytes")
            self.address = address[0]

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.address and not exiting():
            check(lib.es_cuda_free(self.device, self.stream.handle, self.address, self.shared), "to free memory")
