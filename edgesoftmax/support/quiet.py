"""Quieting a native library. It affects the whole process, so only commands use it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .progress import drawing_on

_STDERR = 2


@contextmanager
def stderr_discarded() -> Iterator[None]:
    """Drop what is written to standard error, such as the banner that XNNPACK prints from C++.

    Progress bars still reach a terminal.
    """
    saved = os.dup(_STDERR)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
        with drawing_on(saved):
            yield
    finally:
        os.dup2(saved, _STDERR)
        os.close(saved)
