"""Progress bars for long work."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO, TypeVar

Item = TypeVar("Item")

_DELAY = 0.3  # seconds: quicker work shows no bar
_terminal: ContextVar[TextIO | None] = ContextVar("terminal", default=None)


def progress(items: Iterable[Item], work: str, unit: str) -> Iterable[Item]:
    """`items`, with a bar if standard error is a terminal and tqdm is installed."""
    stream = _terminal.get() or sys.stderr
    if not getattr(stream, "isatty", bool)() or importlib.util.find_spec("tqdm") is None:
        return items
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(
        items, work, unit=f" {unit}", miniters=1, leave=False, delay=_DELAY, file=stream, dynamic_ncols=True
    )
    return bar


@contextmanager
def drawing_on(descriptor: int) -> Iterator[None]:
    """Meanwhile, bars go to that open file and not to standard error."""
    with open(descriptor, "w", closefd=False) as stream:
        token = _terminal.set(stream if os.isatty(descriptor) else None)
        try:
            yield
        finally:
            _terminal.reset(token)
