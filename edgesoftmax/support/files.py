"""Writing a file whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NoReturn

from ..core.errors import ArgumentError
from .outputs import FileName, Kind, check_outputs, is_standard_output, is_stream

_drafts: set[Path] = set()
_cleanup_signals: ContextVar[tuple[int, ...]] = ContextVar("cleanup_signals", default=())


@contextmanager
def replacing(path: FileName, kind: Kind) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error. What is there must be of `kind`."""
    check_outputs([(path, kind)])
    with naming_errors(path), _open_stream(path) if is_stream(Path(path)) else _drafting(path) as file:
        yield file


@contextmanager
def replacing_folder(path: FileName) -> Iterator[Path]:
    """An empty folder that takes the place of `path`, and of all in it, once the block ends without an error."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, f"there is no folder {Path(path).parent}", os.fspath(path))
    if target.is_dir() and (os.path.ismount(target) or Path.cwd().is_relative_to(target)):
        raise ArgumentError(f"{path} is in use, and cannot be replaced as a whole; name a new folder inside it")
    with _draft_beside(target) as draft, _draft_beside(target) as old:
        try:
            draft.mkdir()
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
                target.rename(old)
            draft.rename(target)
        except OSError as error:
            if isinstance(error.filename, (str, Path)):
                error.filename = str(error.filename).replace(str(draft), os.fspath(path))
            raise
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@contextmanager
def naming_errors(path: FileName) -> Iterator[None]:
    """Python names the file when opening it fails, but not when writing does, as on a full disk."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            error.strerror, error.filename = error.strerror or str(error), os.fspath(path)
        raise


@contextmanager
def removing_drafts_on(*signals: int) -> Iterator[None]:
    """Let these signals leave no draft behind. Handlers belong to the whole process, so only commands use this."""
    token = _cleanup_signals.set(signals if threading.current_thread() is threading.main_thread() else ())
    try:
        yield
    finally:
        _cleanup_signals.reset(token)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """The signals of `removing_drafts_on` first unwind this block, so that it removes its files and processes."""
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the unwinding short
            sys.exit(128 + number)

    try:
        with _handling_signals(unwind):
            yield
    finally:
        if received:
            _remove_drafts_and_exit(received[0], None)


@contextmanager
def _handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    signals = [number for number in _cleanup_signals.get() if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in signals:
            signal.signal(number, handler)
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)


def _open_stream(path: FileName) -> BinaryIO:
    if not is_standard_output(path):
        return open(path, "wb")
    if sys.__stdout__ is None:  # its descriptor may be another file's by now
        raise OSError(errno.EBADF, "it is closed", os.fspath(path))
    sys.__stdout__.flush()
    return open(sys.__stdout__.fileno(), "wb", closefd=False)  # opening it by name would undo a shell's >>


@contextmanager
def _drafting(path: FileName) -> Iterator[BinaryIO]:
    target = Path(path).resolve()
    with _draft_beside(target) as draft:
        try:
            with open(draft, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
        except OSError as error:
            if error.filename == str(draft):
                error.filename = os.fspath(path)
            raise


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    """A free name, which is free again afterwards.

    Signals are handled only meanwhile: a Python handler would otherwise have to wait for a long call into C.
    """
    draft = target.with_name(f".edgesoftmax-{os.urandom(6).hex()}")
    with _handling_signals(_remove_drafts_and_exit):
        try:
            _drafts.add(draft)
            yield draft
        finally:
            _remove(draft)


def _remove_drafts_and_exit(number: int, _frame: object) -> NoReturn:
    for draft in list(_drafts):
        _remove(draft)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)  # a container's first process outlives the signal


def _remove(draft: Path) -> None:
    with suppress(OSError):  # it is gone, or was never made and the first error says why
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
    _drafts.discard(draft)
