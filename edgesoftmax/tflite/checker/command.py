"""Runs a case through the user's own program, which may send it to another machine."""

from __future__ import annotations

import errno
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.arrays import HostArray
from ...core.errors import ArgumentError
from ...support.files import naming_errors
from .judging import Problem
from .processes import Ending, Run, describe_death, describe_hang, kill_group, read_log, start_group

DECLINED_STATUS = 77  # which test harnesses take for "skipped"
STAGE = "running the command"

_FILES = {"{model}": "model.tflite", "{input}": "input.bin", "{output}": "output.bin"}
_FIRST_LINE_BYTES = 256  # as far as Linux reads a #! line
_PLACEHOLDER = re.compile("|".join(map(re.escape, _FILES)))
_SHELL_OPERATOR = re.compile(r"[|&;]|[0-9]?[<>]")
# A shell exits with 128 plus the number of the signal that ended its program, and adb and ssh pass that on.
_FATAL_SIGNALS = {4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}


def split_template(template: str) -> list[str]:
    """The command's words, with their placeholders still in them."""
    source = io.StringIO(template)
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""  # there, a backslash belongs to a path
    try:
        ends = {source.tell(): word for word in lexer}
    except ValueError as error:
        raise ArgumentError(f"cannot split the command into words: {str(error).lower()}") from error
    words = list(ends.values())
    as_typed = (template[start:end].strip() for start, end in zip([0, *ends], ends))  # in quotes, an operator is text
    if operator := next(filter(_SHELL_OPERATOR.match, as_typed), None):
        raise ArgumentError(f"the command has {operator!r}, but no shell runs it; put those steps in a script")
    missing = [placeholder for placeholder in _FILES if not any(placeholder in word for word in words[1:])]
    if missing:
        raise ArgumentError(f"the command lacks {', '.join(missing)}; write it as in './run.sh {' '.join(_FILES)}'")
    return words


def run_command(template: Sequence[str], problem: Problem, folder: Path, timeout: float) -> Run:
    """The output file starts with the problem's filler, so that neither it nor the last case's can pass."""
    paths = {placeholder: folder / name for placeholder, name in _FILES.items()}
    shutil.rmtree(folder, ignore_errors=True)  # with what the last run left, such as a compiled copy of its model
    folder.mkdir(exist_ok=True)
    for path, content in zip(paths.values(), (problem.case.model(), _raw(problem.x), _raw(problem.filler))):
        with naming_errors(path):
            path.write_bytes(content)
    words = [_PLACEHOLDER.sub(lambda match: str(paths[match[0]]), word) for word in template]

    with tempfile.TemporaryFile() as file:  # no pipe, which a server that the command starts would hold open
        start = time.perf_counter()
        status = _exit_status(words, file.fileno(), timeout)
        seconds, log = time.perf_counter() - start, read_log(file)

    if status is None:
        return Run(Ending.HANG, STAGE, message=describe_hang(timeout), log=log)
    if status:
        ending, message = _explain(status)
        return Run(ending, STAGE, message=message, log=log)
    return _read_output(paths["{output}"], problem, seconds, log)


def _raw(values: HostArray) -> bytes:
    return values.astype(values.dtype.newbyteorder("<")).tobytes()


def _exit_status(words: Sequence[str], log: int, timeout: float) -> int | None:
    try:
        process = start_group(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    except OSError as error:
        raise ArgumentError(f"cannot start the command {words[0]}: {_why_not_started(words[0], error)}") from error
    waiter = threading.Thread(target=process.wait, daemon=True)  # wait(timeout) polls, which would add up to 50 ms
    try:
        waiter.start()
        waiter.join(timeout)
        return process.returncode
    finally:
        if process.returncode is None:  # what a finished command leaves, such as a connection, serves the next
            kill_group(process)


def _why_not_started(program: str, error: OSError) -> str:
    path = shutil.which(program)
    if path and error.errno == errno.ENOENT and sys.platform != "win32":  # so what is missing is its interpreter
        with open(path, "rb") as file:
            first_line = file.readline(_FIRST_LINE_BYTES)
        if first_line.endswith(b"\r\n"):
            return "it has Windows's line ends (CRLF); save it with LF"
        return "the interpreter that it names is missing; check its #! line, or the system that it was built for"
    if error.errno == errno.ENOEXEC:
        return "it is no program for this machine; a script must start with a line such as #!/bin/sh, and no BOM"
    return f"{error.strerror}; begin with a program on the PATH, or the path of an executable file, such as ./run.sh"


def _explain(status: int) -> tuple[Ending, str]:
    if status == DECLINED_STATUS:
        return Ending.DECLINED, ""
    if death := describe_death(status):
        return Ending.CRASH, death
    if name := _FATAL_SIGNALS.get(status - 128):
        return Ending.CRASH, f"it exited with status {status}, as a shell does after {name}"
    return Ending.ERROR, f"it exited with status {status}"


def _read_output(path: Path, problem: Problem, seconds: float, log: str) -> Run:
    dtype, count = problem.case.result.dtype, problem.case.size
    size, expected = path.stat().st_size if path.is_file() else 0, count * dtype.itemsize
    if size != expected:
        message = f"it left {size} bytes in {{output}}, not the {expected} of {count} raw {dtype} values"
        return Run(Ending.ERROR, STAGE, message=message, log=log)
    output = np.fromfile(path, dtype.newbyteorder("<")).astype(dtype)
    return Run(Ending.RAN, STAGE, output.reshape(1, *problem.x.shape), seconds, log=log)
