"""Our TFLite delegate: where it is, and what it has done."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

from ..support.extras import library_path


class Counters(NamedTuple):
    """Totals over every interpreter of this process: the nodes claimed, and the times that one was run."""

    taken: int
    run: int


def delegate_path() -> str:
    """The delegate's shared library, for the interpreter's `load_delegate`."""
    return library_path("edgesoftmax_delegate", "the delegate is not built")


def counters() -> Counters:
    """What the delegate has done so far. Subtract two readings to learn about one interpreter."""
    library = ctypes.CDLL(delegate_path())
    taken, run = library.es_delegate_nodes_taken, library.es_delegate_nodes_run
    taken.restype = run.restype = ctypes.c_uint64
    return Counters(taken(), run())
