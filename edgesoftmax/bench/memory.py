"""What a call needs beyond its input and output, and what the import costs. Each is measured in a new process."""

from __future__ import annotations

import math
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import BackendError
from ..core.qtensor import QTensor
from ..ops import dense
from ..ops.attention import attention
from .logits import Shape, normal
from .problems import MEAN_GROUP_SIZE

NAME = "memory"

_MIB = 1 << 20
_IMPORT_BUDGET_MS = 50
_TIME_IMPORT = (
    "import numpy, time; t = time.perf_counter(); from edgesoftmax import softmax; print(time.perf_counter() - t)"
)


class Probe(NamedTuple):
    op: str
    dtype: str = "float32"
    shape: Shape = ()
    axis: int = -1


class Footprint(NamedTuple):
    name: str
    used: float
    budget: float | None
    unit: str


def probes(quick: bool) -> list[Probe]:
    """Ten times the example sizes of the timed classes, or with `quick` those sizes. Memory needs Linux's /proc."""
    times = 1 if quick else 10
    calls = [
        Probe("softmax", "float32", (times * 1536, 128)),
        Probe("softmax", "float16", (1, times * 128256)),
        Probe("log_softmax", "int8", (1, times * 128256)),
        Probe("softmax", "int16", (times * 64, 1000)),
        Probe("softmax", "float32", (times * 66049, 21)),
        Probe("softmax", "float32", (1, 3072, times * 1024), axis=1),
        Probe("softmax", "float16", (1, times * 100_000, 4), axis=1),
        Probe("masked", "float32", (times * 8, 512, 512)),
        Probe("top_k", "float32", (1, times * 128256)),
        Probe("attention", "float32", (1, times * 1600, 64)),
        Probe("attention", "int8", (1, times * 1600, 64)),
        Probe("scatter_softmax", "float32", (times * 1_000_000,)),
    ]
    return [*(calls if sys.platform == "linux" else ()), Probe("import")]


def measure(probe: Probe) -> Footprint:
    if probe.op == "import":
        seconds = min(_in_new_process(_TIME_IMPORT) for _ in range(5))
        return Footprint("import edgesoftmax, after NumPy", seconds * 1e3, _IMPORT_BUDGET_MS, "ms")
    used = _in_new_process(f"from {__name__} import Probe, _peak_growth; print(_peak_growth({probe!r}))")
    budget = None if probe.op == "scatter_softmax" else 1 + 4 * probe.shape[probe.axis] / _MIB
    return Footprint(f"{probe.op} {probe.dtype} {'x'.join(map(str, probe.shape))}", used / _MIB, budget, "MiB")


def _in_new_process(script: str) -> float:
    same_modules = f"import sys; sys.path[:] = {sys.path!r}"  # -c would prefer those of the current folder
    done = subprocess.run([sys.executable, "-c", f"{same_modules}; {script}"], capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise BackendError(f"a memory measurement failed: {cause}")
    return float(done.stdout)


def _peak_growth(probe: Probe) -> int:
    """Bytes by which planning and running raise the peak resident size, once a tiny call has loaded the code."""
    _call(probe._replace(shape=tuple(min(size, 64) for size in probe.shape)))()
    call = _call(probe)
    Path("/proc/self/clear_refs").write_text("5")  # makes the current size the peak
    before = _peak_resident_bytes()
    call()
    return _peak_resident_bytes() - before


def _call(probe: Probe) -> Callable[[], object]:
    data = np.resize(normal((4099,)).astype(probe.dtype), probe.shape)
    x: Any = QTensor(data, 0.1) if data.dtype.kind == "i" else data
    out = np.ones_like(data)
    if probe.op == "top_k":
        return lambda: dense.top_k(x, 50)
    if probe.op == "attention":
        return lambda: attention(x, x, x, out=out)
    if probe.op == "masked":
        mask = np.tri(probe.shape[-1], dtype=np.bool_)
        return lambda: dense.softmax(x, mask=mask, out=out)
    if probe.op == "scatter_softmax":
        from ..ops.scatter import scatter_softmax

        index = np.random.default_rng(2).integers(math.ceil(data.size / MEAN_GROUP_SIZE), size=data.size)
        return lambda: scatter_softmax(x, index, out=out)
    return lambda: getattr(dense, probe.op)(x, probe.axis, out=out)


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])
