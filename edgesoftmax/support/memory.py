"""Giving memory back to the system."""

from __future__ import annotations

import ctypes
import gc
import os
import sys

# A collection walks every object of the process, which takes tenths of a second once PyTorch is loaded.
_WORTH_COLLECTING = 8 << 20


def release_garbage_of(path: str | os.PathLike[str]) -> None:
    """Free a large file's contents, where only circles of references hold them.

    glibc would keep those pages, if anything newer lies above them.
    """
    if os.path.getsize(path) < _WORTH_COLLECTING:
        return
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
