"""The processes in which cases run: starting and killing them on any system, and how a run ended."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import IO, Any

from ...core.arrays import HostArray

_LOG_BYTES = 2000  # of the end of what a process printed
_WINDOWS_EXCEPTIONS = range(0xC0000000, 0xD0000000)  # the exit codes of processes that Windows ended


class Ending(Enum):
    RAN = "ran"
    DECLINED = "declined"
    ERROR = "error"
    CRASH = "crash"
    HANG = "hang"


@dataclass(frozen=True)
class Run:
    ending: Ending
    stage: str  # the last that it reached
    # The outputs of each: the first and, but for a command, a later one and any of mirrored rows, mirrored back.
    invocations: Sequence[Sequence[HostArray]] = ()
    seconds: float | None = None
    message: str = ""
    log: str = ""

    @property
    def failure(self) -> str:
        return f"while {self.stage}: {self.message}"


def start_group(words: Sequence[str], **arguments: Any) -> subprocess.Popen[bytes]:
    """A process that Ctrl-C does not reach, and that `kill_group` can end with all that it starts."""
    if sys.platform == "win32":
        return subprocess.Popen(words, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **arguments)
    return subprocess.Popen(words, start_new_session=True, **arguments)


def kill_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # it has ended; macOS says so with the second
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        subprocess.run(["taskkill", "/f", "/t", "/pid", str(process.pid)], capture_output=True)
    process.kill()
    process.wait()


def describe_death(exit_code: int) -> str | None:
    """What ended a process, unless it exited by itself."""
    if exit_code < 0:
        return f"{signal.strsignal(-exit_code)} (signal {-exit_code})"
    return f"Windows exception {exit_code:#x}" if exit_code in _WINDOWS_EXCEPTIONS else None


def describe_hang(timeout: float) -> str:
    return f"no answer in {timeout:g} s"


def read_log(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_BYTES))
    return file.read(_LOG_BYTES).decode(errors="replace").replace("\r\n", "\n").strip()
