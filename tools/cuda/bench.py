"""Time the cuda backend beside a device copy, torch.softmax and torch.compile, and hold it to its targets."""

from __future__ import annotations

import argparse
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import edgesoftmax as es
from edgesoftmax.backends import get_backend

WIDTHS = (128, 197, 256, 512, 1000, 1024, 2048, 4096, 8192, 16384, 32000, 32768, 50257, 65536, 131072, 262144)
TYPES = ("float32", "float16", "bfloat16", "int8")
COMPILED_TYPES = ("float32", "bfloat16")  # each shape takes seconds to compile
TARGET_WIDTHS, TARGET_SHARE = range(128, 32769), 0.85
NOISE = 0.02  # two kernels at the memory's limit differ by about this from run to run
TENSOR_BYTES = 512 << 20  # ten times an H100's L2 cache
INPUT_SCALE = 0.1


@dataclass(frozen=True)
class Job:
    op: str
    dtype: str
    row_shape: tuple[int, ...]  # all but the batch
    axis: int = -1
    causal: bool = False

    @property
    def is_plain(self) -> bool:
        return len(self.row_shape) == 1


@dataclass(frozen=True)
class Result:
    job: Job
    kernel: str
    seconds: dict[str, float]  # of "ours", "copy" and the peers

    def speed(self, other: str) -> float:
        """Ours, as a multiple of the other's."""
        return self.seconds.get(other, math.nan) / self.seconds["ours"]

    def misses(self) -> list[str]:
        missed = [f"loses to {peer}" for peer in ("torch", "compiled") if self.speed(peer) < 1 - NOISE]
        if self.job.is_plain and self.job.row_shape[0] in TARGET_WIDTHS and self.speed("copy") < TARGET_SHARE:
            missed.append(f"under {TARGET_SHARE:.0%} of the copy")
        return missed

    def __str__(self) -> str:
        shape = "x".join(map(str, self.job.row_shape)) + " causal" * self.job.causal
        ratios = "".join(f"{self.speed(other):9.2f}" for other in ("copy", "torch", "compiled")).replace("nan", "  -")
        return f"{self.kernel:44}{shape:>18}{self.seconds['ours'] * 1e6:9.1f}{ratios}  {', '.join(self.misses())}"


def jobs(widths: list[int]) -> Iterator[Job]:
    for dtype in TYPES:
        for op in ("softmax", "log_softmax"):
            yield from (Job(op, dtype, (width,)) for width in widths)
        yield Job("softmax", dtype, (1024, 1024), causal=True)
        yield Job("softmax", dtype, (21, 65536), axis=1)
        yield Job("softmax", dtype, (1000, 1024), axis=1)


def median_seconds(calls: dict[str, Callable[[], object]], rounds: int = 7, repeats: int = 10) -> dict[str, float]:
    """Device time for a call. The calls take turns, so that a drifting clock affects all alike."""
    import torch

    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            call()  # warms up, and keeps the device busy while the rest are queued
            start.record()
            for _ in range(repeats):
                call()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) / 1e3 / repeats)
    return {name: statistics.median(times) for name, times in samples.items()}


def measure(job: Job, tensor_bytes: int, device: str = "cuda") -> Result:
    import torch

    dtype, quantized = getattr(torch, job.dtype), job.dtype == "int8"
    batch = max(1, tensor_bytes // (math.prod(job.row_shape) * dtype.itemsize))
    shape = (batch, *job.row_shape)
    if quantized:
        x = torch.randint(-128, 128, shape, dtype=dtype, device=device)
    else:
        x = torch.randn(shape, dtype=dtype, device=device).mul_(3)
    y = torch.empty_like(x)
    mask = torch.ones(job.row_shape, dtype=torch.bool, device=device).tril() if job.causal else None

    def peer(values: Any) -> Any:
        return getattr(torch, job.op)(values if mask is None else values.masked_fill(~mask, -math.inf), job.axis)

    source = es.QTensor(x, INPUT_SCALE) if quantized else x
    plan = es.plan(getattr(es, job.op), source, job.axis)
    calls = {"ours": plan.bind(source, out=y, mask=mask), "copy": lambda: y.copy_(x)}

    result = calls["ours"]()
    exact = peer(x[-1:].double() * (INPUT_SCALE if quantized else 1))
    if quantized:
        steps = (exact / result.scale + result.zero_point).clamp(-128, 127)
        torch.testing.assert_close(y[-1:].double(), steps, rtol=0, atol=0.51)
    else:
        torch.testing.assert_close(y[-1:], exact.to(dtype))
        calls["torch"] = lambda: peer(x)
    if job.op == "softmax" and job.dtype in COMPILED_TYPES:
        torch.compiler.reset()
        compiled = torch.compile(peer, dynamic=False)
        calls["compiled"] = lambda: compiled(x)
    return Result(job, plan.kernel, median_seconds(calls))


def main() -> int:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--json", type=Path, help="also write every time here")
    args = parser.parse_args()

    tensor_bytes = min(TENSOR_BYTES, torch.cuda.mem_get_info()[0] // 8)
    setting = f"{get_backend('cuda').describe()}; PyTorch {torch.__version__}; tensors of {tensor_bytes >> 20} MiB"
    print(f"{setting}\nThe last three columns are our speed as a multiple of theirs.")
    print(f"{'kernel':44}{'row':>18}{'us':>9}{'copy':>9}{'torch':>9}{'compiled':>9}")
    results = []
    for job in jobs(args.widths):
        results.append(measure(job, tensor_bytes))
        print(results[-1])
    if args.json:
        args.json.write_text(json.dumps({"setting": setting, "results": list(map(asdict, results))}), encoding="utf-8")
    missed = [result for result in results if result.misses()]
    print(*missed, f"{len(missed)} of {len(results)} miss a target", sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
