"""An index or offsets in a GPU's memory, which its backend checks and arranges there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..backends.registry import get_backend
from ..core.arrays import HOST, device_of
from .calls import Planning
from .device import current_stream
from .operands import signature


def device_reader(method: str, entries: Any, src: Any, backend: str | None, stream: Any) -> Callable[..., Any] | None:
    """That method of the backend, if the call goes to the device that holds `entries`."""
    device = device_of(entries, "index")
    if device == HOST or device != (signature(src, "src")[3] if backend is None else backend):
        return None
    stream = stream.stream if type(stream) is Planning else stream
    return partial(getattr(get_backend(device), method), stream=current_stream([entries]) if stream is None else stream)
