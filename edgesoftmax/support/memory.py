"""Giving memory back to the system."""

import ctypes
import gc
import sys


def release_garbage() -> None:
    """Free what only circles of references hold. glibc would keep those pages, if anything newer lies above them."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
