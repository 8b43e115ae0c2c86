"""Runs a case through the user's own program, which may send it to another machine."""

from __future__ import annotations

import errno
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import ArgumentError
from ...support.files import naming_errors
from .processes import Ending, Run, describe_death, describe_hang, kill_group, read_log, start_group
from .trial import Tensor, Trial

DECLINED_STATUS = 77  # which test harnesses take for "skipped"
STAGE = "running the command"

_NEEDED_FILES = {"{model}": "model.tflite", "{input}": "input.bin", "{output}": "output.bin"}
_FILES = {**_NEEDED_FILES, "{description}": "description.json"}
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
    missing = [placeholder for placeholder in _NEEDED_FILES if not any(placeholder in word for word in words[1:])]
    if missing:
        example = f"./run.sh {' '.join(_NEEDED_FILES)}"
        raise ArgumentError(f"the command lacks {', '.join(missing)}; write it as in '{example}'")
    return words


def run_command(template: Sequence[str], trial: Trial, folder: Path, timeout: float) -> Run:
    """The output file starts with the trial's wrong values, so that neither it nor the last case's can pass."""
    paths = {placeholder: folder / name for placeholder, name in _FILES.items()}
    shutil.rmtree(folder, ignore_errors=True)  # with what the last run left, such as a compiled copy of its model
    folder.mkdir(exist_ok=True)
    description = json.dumps({"inputs": _describe(trial.inputs), "outputs": _describe(trial.outputs)}, indent=1)
    contents = trial.model, _raw(trial.inputs), _raw(trial.outputs), f"{description}\n".encode()
    for path, content in zip(paths.values(), contents):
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
    return _read_outputs(paths["{output}"], trial.outputs, seconds, log)


def _raw(tensors: Sequence[Tensor]) -> bytes:
    return b"".join(each.values.astype(each.values.dtype.newbyteorder("<")).tobytes() for each in tensors)


def _describe(tensors: Sequence[Tensor]) -> list[dict[str, Any]]:
    def one_or_all(values: Sequence[float]) -> Any:
        return list(values) if len(values) > 1 else next(iter(values), None)

    return [
        {
            "name": tensor.name,
            "dtype": tensor.values.dtype.name,
            "shape": tensor.values.shape,
            "scale": one_or_all(tensor.scales),
            "zero_point": one_or_all(tensor.zero_points),
            "channel_axis": tensor.channel_axis if len(tensor.scales) > 1 else None,
            "offset": offset,
            "bytes": tensor.values.nbytes,
        }
        for tensor, offset in zip(tensors, _offsets(tensors))
    ]


def _offsets(tensors: Sequence[Tensor]) -> list[int]:
    """Where each starts in its file, and then where the last ends."""
    return list(accumulate((each.values.nbytes for each in tensors), initial=0))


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


def _read_outputs(path: Path, tensors: Sequence[Tensor], seconds: float, log: str) -> Run:
    *offsets, expected = _offsets(tensors)
    size, fillers = path.stat().st_size if path.is_file() else 0, [each.values for each in tensors]
    if size != expected:
        values = " and ".join(f"{each.size} raw {each.dtype} values" for each in fillers)
        message = f"it left {size} bytes in {{output}}, not the {expected} of {values}"
        return Run(Ending.ERROR, STAGE, message=message, log=log)
    outputs = [
        np.fromfile(path, each.dtype.newbyteorder("<"), each.size, offset=offset).astype(each.dtype).reshape(each.shape)
        for each, offset in zip(fillers, offsets)
    ]
    return Run(Ending.RAN, STAGE, [outputs], seconds, log=log)
