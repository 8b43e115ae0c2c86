"""Counts executed instructions under QEMU: ours and the peers' in Arm Pythons, and ours in C."""

from __future__ import annotations

import itertools
import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import check
from edgesoftmax.bench.logits import normal
from edgesoftmax.bench.peers.litert import attention_model
from edgesoftmax.bench.problems import Attention
from edgesoftmax.tflite.builder import softmax_model

from .machines import ROOT, Machine
from .replay import Job, replay

SHAPE = (64, 1000)
HEADS = (2, 128, 64)  # of attention: heads, tokens and depth
COLUMNS = [(dtype, op) for dtype in ("float32", "int8") for op in ("softmax", "log_softmax")]
# The most instructions per element that we allow ourselves in each column.
BUDGETS = {"aarch64": (6.8, 6.8, 2.5, 2.5), "armv7": (9.7, 9.3, 6, 5)}


@cache
def plugin() -> Path:
    source = ROOT / "tools/arm/count_plugin.c"
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", f"{folder}/plugin.so", source], check=True)
        return Path(folder, "plugin.so").replace(ROOT / "build/count_plugin.so")


def sample_job(dtype: str, op: str, shape: tuple[int, ...], axis: int = -1, mode: str = "accurate") -> Job:
    """Normal logits with a deviation of 3, and the default output."""
    x = np.random.default_rng(0).normal(0, 3, shape)
    x = es.quantize(x, dtype, 0.001 if dtype == "int16" else 0.1, 0) if "int" in dtype else x.astype(dtype)
    y = getattr(es, op)(x, axis, backend="reference")
    quantization = (y.scale, y.zero_point) if isinstance(y, es.QTensor) else ()
    return Job(op, x, es.TensorInfo(y.shape, y.dtype, *quantization), axis, mode=mode)


def count_runs(log_of: Callable[[int, Path], str]) -> float:
    """The instructions of one run: five runs less one, over four. `log_of` takes the runs and the plugin."""
    one, five = (counts_in(log_of(runs, plugin()))[-1] for runs in (1, 5))
    return (five - one) / 4


def count_in_c(machine: Machine, job: Job) -> float:
    """The instructions of one `es_run`."""

    def log_of(runs: int, plugin: Path) -> str:
        (outcome,), log = replay(machine, [replace(job, runs=runs)], plugin)
        check(outcome.status)
        return log

    return count_runs(log_of)


def count_in_python(machine: Machine, runtime: str) -> list[float | None]:
    """Instructions per element of a call from Python, for each of COLUMNS that `runtime` has."""
    columns = [column for column in COLUMNS if runtime != "onnxruntime" or column[0] == "float32"]
    with tempfile.TemporaryDirectory() as folder:
        calls = [_write_call(Path(folder, f"{op}_{dtype}"), dtype, op, runtime) for dtype, op in columns]
        counted = dict(zip(columns, _count_calls(machine, runtime, calls) / np.prod(SHAPE)))
    return [counted.get(column) for column in COLUMNS]


def count_attention(machine: Machine, runtime: str, dtypes: Sequence[str]) -> list[float]:
    """Instructions per score of a call from Python. LiteRT gets the better of its two forms."""
    forms = (True,) if runtime == "edgesoftmax" else (True, False)
    with tempfile.TemporaryDirectory() as folder:
        calls = []
        for dtype, transposes in itertools.product(dtypes, forms):
            problem, stem = Attention(HEADS, normal, dtype, dtype), Path(folder, f"{dtype}_{transposes}")
            model, arrays = attention_model(problem, transposes)
            stem.write_bytes(model)
            np.savez(stem, *arrays)
            scale = getattr(problem.values(), "scale", None)
            calls.append({"op": "attention", "model": str(stem), "values": f"{stem}.npz", "scale": scale})
        counts = _count_calls(machine, runtime, calls).reshape(-1, len(forms)).min(axis=1)
    return list(counts / (HEADS[0] * HEADS[1] ** 2))


def _count_calls(machine: Machine, runtime: str, calls: Sequence[dict[str, object]]) -> np.ndarray:
    return np.array([count for count, _ in profile_calls(machine, runtime, calls)])


def profile_calls(machine: Machine, runtime: str, calls: Sequence[dict[str, object]]) -> list[tuple[float, str]]:
    """For each call, its instructions, and the plugin's lines for five of it."""
    log = machine.run_python("tools/arm/count_guest.py", runtime, json.dumps(calls), QEMU_PLUGIN=str(plugin())).stderr
    one, five = np.diff(np.reshape(counts_in(log)[-1 - 3 * len(calls) : -1], (-1, 3))).T
    return list(zip((five - one) / 4, log.split("executed ")[-2 - 3 * len(calls) : -2][2::3]))


def _write_call(stem: Path, dtype: str, op: str, runtime: str) -> dict[str, object]:
    job = sample_job(dtype, op, SHAPE)
    scale = getattr(job.x, "scale", None)
    source = es.TensorInfo(SHAPE, dtype, *((scale, 0) if scale else ()))
    np.savez(stem, job.x.data if scale else job.x)
    stem.write_bytes(
        _onnx_model(op) if runtime == "onnxruntime" else softmax_model(source, job.result, log=op != "softmax")
    )
    return {"op": op, "model": str(stem), "values": f"{stem}.npz", "scale": scale}


def _onnx_model(op: str) -> bytes:
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in "xy")
    node = helper.make_node(op.title().replace("_", ""), ["x"], ["y"])
    graph = helper.make_graph([node], op, [x], [y])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


def counts_in(log: str) -> list[int]:
    return [int(count) for count in re.findall(r"^executed (\d+)$", log, re.MULTILINE)]
