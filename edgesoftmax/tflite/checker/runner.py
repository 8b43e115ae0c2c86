"""Runs a model on the interpreter in a worker process, and tells how that ended."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import ArgumentError, BackendError
from ...support.files import naming_errors
from ..interpreter import import_interpreter
from . import worker
from .processes import Ending, Run, describe_death, describe_hang, kill_group, read_log, start_group
from .trial import Trial

DEFAULT_TIMEOUT, MAX_TIMEOUT = 10.0, 86400

# Kernels, as the worker is told to find them.
REFERENCE = {"resolver": "BUILTIN_REF"}
DEFAULT = {"resolver": "BUILTIN"}
WITHOUT_XNNPACK = {"resolver": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}

# Windows cannot fork, and macOS's GPU libraries do not work in a fork.
WORKER_FORKS = sys.platform not in ("win32", "darwin")


class Runner:
    """Owns a temporary folder and a worker process until `close`."""

    def __init__(self, timeout: float) -> None:
        if not 0 < timeout <= MAX_TIMEOUT:
            raise ArgumentError(f"timeout must be above 0 and at most {MAX_TIMEOUT} seconds, not {timeout}")
        import_interpreter()  # so that a missing extra is named here, and not in the worker
        self.timeout = timeout
        self._temporary = tempfile.TemporaryDirectory(prefix="edgesoftmax-")
        self._folder = Path(self._temporary.name)
        self.command_folder = self._folder / "command"
        self._written: Trial | None = None
        self._worker: _Worker | None = None

    def run(self, trial: Trial, kernel: Mapping[str, Any], timed: bool = False) -> Run:
        self._write(trial)
        for name in (worker.PROGRESS, worker.LOG):
            (self._folder / name).unlink(missing_ok=True)
            (self._folder / name).touch()
        if self._worker is None:
            self._worker = _Worker(self._folder)
            self._worker.wait_until_ready()
        timeout = self.timeout + trial.extra_seconds
        exit_code = self._worker.do({**kernel, "timed": timed, "mirrored": trial.mirrored, "timeout": timeout})
        if exit_code is None or self._worker.has_ended:
            self._stop()
        return self._read(exit_code, timeout)

    def close(self) -> None:
        self._stop()
        self._temporary.cleanup()

    def _stop(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker = None

    def _write(self, trial: Trial) -> None:
        if trial is not self._written:
            with naming_errors(self._folder):
                (self._folder / worker.MODEL).write_bytes(trial.model)
                worker.save_arrays(self._folder / worker.INPUTS, (each.values for each in trial.inputs))
                worker.save_arrays(self._folder / worker.FILLERS, (each.values for each in trial.outputs))
            self._written = trial

    def _read(self, exit_code: int | None, timeout: float) -> Run:
        facts: dict[str, Any] = {"stage": worker.LOADING}
        for line in (self._folder / worker.PROGRESS).read_bytes().splitlines():
            facts.update(json.loads(line))
        with open(self._folder / worker.LOG, "rb") as file:
            log = read_log(file)
        stage, error = facts["stage"], " ".join(facts.get("error", "").split())
        if exit_code is None:
            ending, message = Ending.HANG, describe_hang(timeout)
        elif death := describe_death(exit_code):
            ending, message = Ending.CRASH, death
        elif "finished" not in facts:
            ending, message = Ending.CRASH, f"the process exited with status {exit_code}"
        elif "error" in facts:
            ending, message = Ending.ERROR, error or "an error with no message"
        elif "ran" in facts:
            invocations = [worker.load_arrays(self._folder / worker.OUTPUTS.format(n)) for n in range(facts["ran"])]
            return Run(Ending.RAN, stage, invocations, facts["seconds"], log=log)
        else:
            ending, message = Ending.DECLINED, ""
        if error and ending is not Ending.ERROR:  # it broke down while cleaning up
            message += f", after the error: {error}"
        return Run(ending, stage, message=message, log=log)


class _Worker:
    """Our end of a process that runs `worker.serve`."""

    def __init__(self, folder: Path) -> None:
        # The worker must find the same packages as this process, and have no threads when it forks.
        # With -u, C's stdout has no buffer either, in which a crash would lose what a delegate printed.
        serve = f"job.serve(sys.argv[1], forks={WORKER_FORKS})"
        start = f"import sys; sys.path[:] = sys.argv[2:]; import {worker.__name__} as job; {serve}"
        self._process = start_group(
            [sys.executable, "-u", "-c", start, str(folder), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()  # Windows cannot read a pipe with a time limit

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    def wait_until_ready(self) -> None:
        if not self._replies.get():
            raise self._lost()

    def do(self, job: Mapping[str, Any]) -> int | None:
        """0 or the exit code of the process that had the job; None if it hangs."""
        assert self._process.stdin
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        try:
            if reply := self._replies.get(timeout=job["timeout"]):
                return int(reply)
            if WORKER_FORKS:
                raise self._lost()
            return self._process.wait(job["timeout"])
        except (queue.Empty, subprocess.TimeoutExpired):
            return None

    def kill(self) -> None:
        assert self._process.stdin
        kill_group(self._process)  # with its job, and whatever a delegate started
        self._process.stdin.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def _lost(self) -> BackendError:
        return BackendError(f"the checker's worker process ended with status {self._process.wait()}")
