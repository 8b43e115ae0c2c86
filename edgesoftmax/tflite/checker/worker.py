"""The worker process, which the runner starts and gives a folder for the files of a job.

It imports the interpreter once and runs jobs in a fork, which it replaces after every job for a delegate.
So a job starts in milliseconds, and nothing that a delegate does, from a stray write to an abort, reaches the next.
Where it cannot fork, it runs the jobs itself, and the runner replaces it.
"""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np

from ...core.arrays import HostArray
from ..interpreter import import_interpreter, list_nodes

# The files of a job. The runner writes the first three.
MODEL, INPUTS, FILLERS = "model.tflite", "inputs.arrays", "fillers.arrays"
PROGRESS, OUTPUTS, LOG = "progress.jsonl", "outputs{}.arrays", "log.txt"

LOADING, PREPARING, RUNNING, CLOSING = "loading", "preparing", "running", "closing"

_ORPHAN_SECONDS = 5  # after its time limit, a hung job whose runner was killed ends by itself
_TIMED_RUNS = 15
_TIMING_SECONDS = 0.002


def serve(folder: str, forks: bool) -> None:
    """Answer each line of JSON, which describes a job, with 0 or the exit code of the fork that had it."""
    _die_quietly()
    jobs, replies = open(os.dup(0), "rb"), os.dup(1)  # noqa: SIM115 - for the life of the process
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tflite = import_interpreter()
    os.write(replies, b"0\n")  # ready
    if sys.platform != "win32":
        while forks and (child := os.fork()):
            os.write(replies, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    _take_jobs(tflite, Path(folder), jobs, replies)


def save_arrays(path: Path, arrays: Iterable[HostArray]) -> None:
    """As .npy files, one after another."""
    with open(path, "wb") as file:
        for array in arrays:
            np.save(file, array)


def load_arrays(path: Path) -> list[HostArray]:
    arrays, size = [], path.stat().st_size
    with open(path, "rb") as file:
        while file.tell() < size:
            arrays.append(np.load(file))
    return arrays


def _die_quietly() -> None:
    """With no core file, dialog box or traceback."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # once the runner has gone, the next reply ends this process


def _take_jobs(tflite: Any, folder: Path, jobs: BinaryIO, replies: int) -> NoReturn:
    try:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for job in map(json.loads, jobs):
            # This timer works on every system, and while a delegate holds Python's lock.
            faulthandler.dump_traceback_later(job["timeout"] + _ORPHAN_SECONDS, file=nowhere, exit=True)
            with open(folder / LOG, "ab") as log:
                _print_to(log.fileno())
            _work(tflite, folder, job)
            if "under_test" in job:
                break
            _print_to(nowhere)  # Windows cannot remove a log that is open
            faulthandler.cancel_dump_traceback_later()
            os.write(replies, b"0\n")
    finally:
        os._exit(0)


def _print_to(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _work(tflite: Any, folder: Path, job: dict[str, Any]) -> None:
    with open(folder / PROGRESS, "w", buffering=1) as progress:

        def note(**facts: Any) -> None:
            print(json.dumps(facts), file=progress)

        try:
            _run_model(tflite, folder, job, note)
        except Exception as error:
            note(error=str(error))
        note(finished=True)


def _run_model(tflite: Any, folder: Path, job: dict[str, Any], note: Any) -> None:
    note(stage=LOADING)
    delegates = [tflite.load_delegate(job["library"], job["options"])] if "library" in job else []
    must_be_delegated = "under_test" in job

    note(stage=PREPARING)
    interpreter = tflite.Interpreter(
        model_content=(folder / MODEL).read_bytes(),
        experimental_delegates=delegates,
        experimental_op_resolver_type=tflite.OpResolverType[job["resolver"]],
        experimental_preserve_all_tensors="keep" in job,
    )
    interpreter.allocate_tensors()

    if not must_be_delegated or _delegated_outputs(interpreter):
        note(stage=RUNNING)
        facts = _keep_tensors(interpreter, folder, job["keep"]) if "keep" in job else _try(interpreter, folder, job)
        # A delegate that fails at run time may be undone, which leaves the node to TFLite after all.
        if not must_be_delegated or _delegated_outputs(interpreter):
            note(**facts)

    note(stage=CLOSING)
    del interpreter
    delegates.clear()


def _delegated_outputs(interpreter: Any) -> set[int]:
    """Only one delegate is applied, so these are the tensors that its kernels write."""
    return {index for node in list_nodes(interpreter) if node.operator == "DELEGATE" for index in node.outputs}


def _keep_tensors(interpreter: Any, folder: Path, indices: Sequence[int]) -> dict[str, Any]:
    """One invocation, with these tensors in place of the outputs."""
    _invoke(interpreter, load_arrays(folder / INPUTS))
    save_arrays(folder / OUTPUTS.format(0), (_read(interpreter, index) for index in indices))
    return {"ran": 1, "seconds": None}


def _try(interpreter: Any, folder: Path, job: dict[str, Any]) -> dict[str, Any]:
    inputs, fillers = load_arrays(folder / INPUTS), load_arrays(folder / FILLERS)
    save_arrays(folder / OUTPUTS.format(0), _outputs(interpreter, inputs, fillers))
    seconds = _time(interpreter) if job["timed"] else None
    save_arrays(folder / OUTPUTS.format(1), _outputs(interpreter, inputs, fillers))
    if job["mirrored"]:
        save_arrays(folder / OUTPUTS.format(2), _mirror(_outputs(interpreter, _mirror(inputs), _mirror(fillers))))
    return {"ran": 3 if job["mirrored"] else 2, "seconds": seconds}


def _mirror(arrays: Sequence[HostArray]) -> list[HostArray]:
    return [array[..., ::-1].copy() for array in arrays]


def _outputs(interpreter: Any, inputs: Sequence[HostArray], fillers: Sequence[HostArray]) -> list[HostArray]:
    """Only a delegate's outputs start as fillers, since TFLite's own kernels write a constant one just once."""
    indices, delegated = [each["index"] for each in interpreter.get_output_details()], _delegated_outputs(interpreter)
    for index, filler in zip(indices, fillers):
        if index in delegated:
            with suppress(ValueError):  # an output that the delegate made dynamic has no memory yet
                interpreter.tensor(index)()[...] = filler
    _invoke(interpreter, inputs)
    outputs = [_read(interpreter, index) for index in indices]
    for output, filler in zip(outputs, fillers):
        if output.shape != filler.shape:
            raise ValueError(f"the output has the shape {output.shape}, not {filler.shape}")
    return outputs


def _read(interpreter: Any, index: int) -> HostArray:
    try:
        return np.asarray(interpreter.get_tensor(index))
    except ValueError:  # it refuses a dynamic tensor with no elements, such as a list of no detections
        for details in interpreter.get_tensor_details():
            if details["index"] == index and 0 in details["shape"]:
                return np.empty(details["shape"], details["dtype"])
        raise


def _invoke(interpreter: Any, inputs: Sequence[HostArray]) -> None:
    for details, values in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()


def _time(interpreter: Any) -> float:
    times: list[float] = []
    while len(times) < _TIMED_RUNS and (len(times) < 3 or sum(times) < _TIMING_SECONDS):
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
