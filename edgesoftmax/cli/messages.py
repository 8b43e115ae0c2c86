"""What a command says beside its results."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from ..core.errors import ArgumentError
from ..support.files import naming_errors
from ..support.outputs import is_standard_output


def complain(message: str) -> None:
    if sys.stderr is not None:  # or print would choose standard output, where a file may be going
        with suppress(OSError):  # the log may be on the disk that is full
            print(f"edgesoftmax: {message}", file=sys.stderr)


def warn(message: str) -> None:
    complain(f"warning: {message}")


def naming_standard_output() -> AbstractContextManager[object]:
    """Meanwhile, a failure to print says that standard output is what failed."""
    return redirect_stdout(cast(TextIO, _NamedOutput(sys.stdout))) if sys.stdout else nullcontext()


class _NamedOutput:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with naming_errors("standard output"):
            return self._stream.write(text)

    def flush(self) -> None:
        with naming_errors("standard output"):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def printing_beside(files: Iterable[Path]) -> AbstractContextManager[object]:
    """If one of the files is standard output, what is printed goes to standard error."""
    count = sum(map(is_standard_output, files))
    if count > 1:
        raise ArgumentError("two outputs go to standard output; give one of them a file")
    return redirect_stdout(sys.stderr) if count else nullcontext()
