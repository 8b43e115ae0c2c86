"""State that a forked child must replace: it has none of the threads that held its locks."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any, Protocol


class Renewable(Protocol):
    def renew(self) -> None:
        """Replace what another thread may have been using. It runs in every child, so it must be quick."""


_renewables: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_after_fork(renewable: Renewable) -> None:
    """Call `renewable.renew()` in each forked child, for as long as it lives."""
    _renewables.add(renewable)


def _renew_all() -> None:
    for renewable in list(_renewables):
        renewable.renew()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_renew_all)


def leak_if_forked(engine: Any, process: int) -> None:
    """In a child, even at its exit, an engine's destructor would join workers that are gone, and may wait for ever."""
    if os.getpid() != process:
        import ctypes  # slow to import, and rarely needed

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))


class Lock:
    """A reentrant lock that is free in a forked child, unless the thread that forked holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        renew_after_fork(self)

    def renew(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: Any) -> None:
        self._lock.release()
