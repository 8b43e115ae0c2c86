"""Memory between pages that fault on any access."""

import ctypes
import mmap

import numpy as np

from .tensors import placed

LIBC = ctypes.CDLL(None)


class Fenced:
    """`size` bytes of 0xff that end, or start, at a page which faults on any access."""

    def __init__(self, size, at_end):
        self._inside = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        self._all = np.frombuffer(mmap.mmap(-1, self._inside + 2 * mmap.PAGESIZE), np.uint8)
        self._all[:] = 0xFF
        self._protect(0, mmap.PAGESIZE, 0)
        self._protect(mmap.PAGESIZE + self._inside, mmap.PAGESIZE, 0)
        self.bytes = self._all[mmap.PAGESIZE + (self._inside - size if at_end else 0) :][:size]

    def make_read_only(self):
        self._protect(mmap.PAGESIZE, self._inside, mmap.PROT_READ)

    def _protect(self, start, size, access):
        address = ctypes.c_void_p(self._all.ctypes.data + start)  # apart, or a failure would print the fences
        assert not size or LIBC.mprotect(address, ctypes.c_size_t(size), access) == 0  # QEMU refuses a size of 0


def read_only_copy(array, at_end):
    fenced = Fenced(array.nbytes, at_end)
    copy = placed(array, fenced.bytes)
    fenced.make_read_only()
    return copy
