"""The command line. A subcommand is a module here with `add_arguments(parser)` and `main(args)`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..core.errors import ArgumentError, Error
from ..core.version import __version__

_COMMANDS = ("run", "info", "bench", "check-delegate", "inspect", "export")

_MISUSE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a board's console may be ASCII, and labels are not
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parser(words[0] if words else None).parse_args(words)
        status: int = args.subcommand_main(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return _PIPE_CLOSED
    except (Error, OSError, MemoryError) as error:
        print(f"edgesoftmax: {_one_line(error)}", file=sys.stderr)
        return _MISUSE
    except KeyboardInterrupt:
        print("edgesoftmax: interrupted", file=sys.stderr)
        return _INTERRUPTED
    finally:
        _drop_unwritable_output()


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """A parser that has imported only the chosen subcommand, or all of them when it must list them."""
    parser = _Parser(prog="edgesoftmax", description="A quantized, embedded inference runtime for the softmax family.")
    parser.add_argument("--version", action="version", version=f"edgesoftmax {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
        summary = (module.__doc__ or "").partition("\n")[0]
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        module.add_arguments(subparser)
        subparser.set_defaults(subcommand_main=module.main)
    return parser


def _drop_unwritable_output() -> None:
    """Python would otherwise fail on it once more as it exits, and say so at length."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or "out of memory"
