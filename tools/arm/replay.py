"""Runs dense jobs on a machine with no Python, through native/programs/replay.c."""

from __future__ import annotations

import io
import math
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import lib

from .machines import Machine

JOB = struct.Struct("<3d7i9I")
REPORT = struct.Struct("<2i3I48s")


@dataclass(frozen=True)
class Job:
    op: str  # an es_op, such as "log_top_k"
    x: Any  # an array, or a QTensor with one scale
    result: es.TensorInfo
    axis: int = -1
    beta: float = 1.0
    mask: Any = None
    mode: str = "accurate"
    runs: int = 1

    @property
    def is_top_k(self) -> bool:
        return self.op.endswith("top_k")


@dataclass(frozen=True)
class Outcome:
    status: int
    overran: bool  # whether it wrote beyond a buffer
    plan_bytes: int
    workspace_bytes: int
    stack_bytes: int
    kernel: str
    result: Any  # as the Python function gives it


def replay(machine: Machine, jobs: Sequence[Job], plugin: Path | None = None) -> tuple[list[Outcome], str]:
    """Each job's outcome, and QEMU's log."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs").write_bytes(b"".join(map(_pack, jobs)))
        done = machine.run_program(machine.replayer, Path(folder), plugin)
        results = io.BytesIO(Path(folder, "results").read_bytes())
    return [_unpack(job, results) for job in jobs], done.stderr


def _constant(name: str) -> int:
    return int(getattr(lib, f"ES_{name.upper()}"))


def _output_bytes(job: Job) -> tuple[int, int]:
    count = int(np.prod(job.result.shape))
    return count * job.result.dtype.itemsize, count * 8 * job.is_top_k


def _pack(job: Job) -> bytes:
    x, y = job.x, job.result
    data, scale, zero_point = (x.data, x.scale, x.zero_point) if isinstance(x, es.QTensor) else (x, 1, 0)
    axis = job.axis % len(x.shape)
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if not inner:  # C takes an empty tensor as an `outer` of 0
        outer, inner = 0, 1
    mask = b"" if job.mask is None else np.broadcast_to(job.mask, x.shape).tobytes()
    header = JOB.pack(
        *(job.beta, scale, y.scale or 1),
        *(_constant(job.op), _constant(f"mode_{job.mode}"), lib.ES_ISA_DEFAULT),
        *(_constant(x.dtype.name), zero_point, _constant(y.dtype.name), y.zero_point or 0),
        *(outer, x.shape[axis], inner, y.shape[job.axis] if job.is_top_k else 0),
        *(job.runs, data.nbytes, len(mask), *_output_bytes(job)),
    )
    return header + data.tobytes() + mask


def _unpack(job: Job, results: io.BytesIO) -> Outcome:
    *numbers, kernel = REPORT.unpack(results.read(REPORT.size))
    values, indices = map(results.read, _output_bytes(job))
    result = np.frombuffer(values, job.result.dtype).reshape(job.result.shape)
    if job.result.scale is not None:
        result = es.QTensor(result, job.result.scale, job.result.zero_point)
    if job.is_top_k:
        result = result, np.frombuffer(indices, np.int64).reshape(job.result.shape)
    return Outcome(*numbers, kernel.rstrip(b"\0").decode(), result)
