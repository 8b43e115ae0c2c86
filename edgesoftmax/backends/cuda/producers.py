"""What PyTorch and CuPy tell of their arrays more quickly than through DLPack."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Optional

from .memory import LEGACY_STREAM, PER_THREAD_STREAM, Stream

Found = Optional[tuple[int, Stream, list[int], tuple[Any, ...]]]
"""The current device and stream, the arrays' addresses, and their types and shapes.

None unless every array is the library's own plain kind, contiguous, and on that device.
"""


@lru_cache
def producer_of(kind: Any) -> Callable[[Sequence[Any]], Found] | None:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and kind is torch.Tensor:
        return partial(_find_tensors, torch)
    if cupy is not None and kind is cupy.ndarray:
        return partial(_find_arrays, cupy)
    return None


def _find_tensors(torch: Any, tensors: Sequence[Any]) -> Found:
    if not tensors[0].is_cuda:
        return None
    device, addresses, kinds = torch.cuda.current_device(), [], []
    try:
        for tensor in tensors:
            if type(tensor) is not torch.Tensor or not tensor.is_cuda or tensor.get_device() != device:
                return None
            address, dtype = tensor.data_ptr(), tensor.dtype
            if not address or address % tensor.element_size():
                return None
            if tensor.requires_grad or tensor.is_neg() or not tensor.is_contiguous():
                return None
            addresses.append(address)
            kinds.append((dtype, tensor.shape))
    except RuntimeError:  # it has no memory of its own, as a sparse tensor
        return None
    # Triton asks in the same way: torch.cuda.current_stream takes as long as torch.softmax.
    ours, theirs = _current_streams(device, torch._C._cuda_getCurrentRawStream(device))
    for tensor in tensors:
        record_stream(tensor, theirs)
    return device, ours, addresses, tuple(kinds)


@lru_cache
def _current_streams(device: int, handle: int) -> tuple[Stream, Any]:
    """The current stream, which has that handle, as we and PyTorch hold it. PyTorch never destroys one."""
    return Stream(handle or LEGACY_STREAM), sys.modules["torch"].cuda.current_stream(device)


def record_stream(tensor: Any, stream: Any) -> None:
    """PyTorch reuses a dropped tensor's memory at once, unless it knows of work on another stream.

    It can resize only the memory that it allocated, and one of its allocators asserts if it hears of any other.
    """
    if tensor.untyped_storage().resizable():
        tensor.record_stream(stream)


def _find_arrays(cupy: Any, arrays: Sequence[Any]) -> Found:
    device, stream = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream()
    for array in arrays:
        if type(array) is not cupy.ndarray or array.data.device_id != device:
            return None
        if array.data.ptr % array.itemsize or not array.flags.c_contiguous:
            return None
    # CUDA itself orders the per-thread default stream with the legacy one.
    handle = LEGACY_STREAM if stream.ptr in (0, PER_THREAD_STREAM) else stream.ptr
    kinds = tuple([(array.dtype, array.shape) for array in arrays])
    return device, Stream(handle, stream), [array.data.ptr for array in arrays], kinds
