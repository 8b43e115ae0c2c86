"""Running a subcommand, and reporting its errors. Each is a module with `add_arguments(parser)` and `main(args)`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from ..core.errors import ArgumentError, Error
from ..core.version import __version__
from ..support.files import removing_drafts_on
from .messages import complain, naming_standard_output, printing_beside

_COMMANDS = ("accelerate", "run", "info", "bench", "check-delegate", "inspect", "export")

_MISUSE, _PIPE_CLOSED = 2, 141

if sys.platform == "win32":
    _ENDING_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
else:
    _ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}; see {self.prog} --help")


def run_command(words: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a board's console may be ASCII, and labels are not
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _keeping_interrupts(), naming_standard_output():
            status = _run(words)
            print(end="", flush=True)  # unlike sys.stdout.flush(), this suits a service that has no standard output
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return _PIPE_CLOSED
    except (Error, OSError, MemoryError) as error:
        complain(_one_line(error))
        return _MISUSE
    finally:
        _drop_unwritable_output()


@contextmanager
def _keeping_interrupts() -> Iterator[None]:
    """Ctrl-C ends this block as a KeyboardInterrupt, though a library that is being imported makes another of it."""
    received = []

    def interrupt(number: int, _frame: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt

    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if received:
            raise KeyboardInterrupt


def _run(words: Sequence[str]) -> int:
    """Only the chosen subcommand is imported. Its options may stand anywhere among its files."""
    if not words or words[0] not in _COMMANDS:
        _explain(words)
    module = _module(words[0])
    parser = _Parser(f"edgesoftmax {words[0]}", description=module.__doc__, allow_abbrev=False)
    module.add_arguments(parser)
    args = parser.parse_intermixed_args(words[1:])
    files = [value for value in vars(args).values() if isinstance(value, Path)]
    with removing_drafts_on(*_ENDING_SIGNALS), printing_beside(files):
        status: int = module.main(args)
    return status


def _explain(words: Sequence[str]) -> NoReturn:
    """Answer --help or --version, or say that a subcommand is missing."""
    parser = _Parser("edgesoftmax", description="A quantized, embedded inference runtime for the softmax family.")
    parser.add_argument("--version", action="version", version=f"edgesoftmax {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name in _COMMANDS:
        subparsers.add_parser(name, help=_module(name).__doc__)
    parser.parse_args(words[:1])
    parser.error(f"give one of the commands {', '.join(_COMMANDS)}")


def _module(command: str) -> ModuleType:
    return importlib.import_module(f".{command.replace('-', '_')}", __package__)


def _drop_unwritable_output() -> None:
    """Python would otherwise fail on it once more as it exits, and change the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or "out of memory"
