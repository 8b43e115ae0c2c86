"""Time the cuda backend beside a device copy, PyTorch and torch.compile, and hold it to its targets."""

from __future__ import annotations

import argparse
import gc
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import edgesoftmax as es
from edgesoftmax.backends import get_backend

from .contests import SHORT_WIDTHS, WIDTHS, Call, Job, calls_for, jobs

TARGET_WIDTHS, TARGET_SHARE = range(128, 32769), 0.85
GROUPED_SPEED = 2  # of scatter and segment softmax, as a multiple of PyTorch's recipe
HOST_TIME = 3  # of a small unbound call, as a multiple of torch.softmax's
NOISE = 0.02  # two kernels at the memory's limit differ by about this from run to run
TENSOR_BYTES = 512 << 20  # ten times an H100's L2 cache
ROUNDS, SAMPLE_SECONDS, MAX_REPEATS = 7, 1e-3, 100


@dataclass(frozen=True)
class Result:
    job: Job
    kernel: str
    seconds: dict[str, float]  # of "ours", "copy" and the peers

    def speed(self, other: str) -> float:
        """Ours, as a multiple of the other's."""
        return self.seconds.get(other, math.nan) / self.seconds["ours"]

    def misses(self) -> list[str]:
        job = self.job
        if job.form == "host":
            return [f"over {HOST_TIME} times the host's time of torch"] * (self.speed("torch") < 1 / HOST_TIME)
        missed = [f"loses to {peer}" for peer in ("torch", "compiled") if self.speed(peer) < 1 - NOISE]
        if job.is_plain and job.row_shape[0] in TARGET_WIDTHS and self.speed("copy") < TARGET_SHARE:
            missed.append(f"under {TARGET_SHARE:.0%} of the copy")
        if job.is_grouped and job.op.endswith("softmax") and self.speed("torch") < GROUPED_SPEED:
            missed.append(f"under {GROUPED_SPEED} times torch")
        return missed

    def __str__(self) -> str:
        ratios = "".join(f"{self.speed(other):9.2f}" for other in ("copy", "torch", "compiled")).replace("nan", "  -")
        return f"{self.kernel:46}{self.job!s:20}{self.seconds['ours'] * 1e6:9.1f}{ratios}  {', '.join(self.misses())}"


def timer(call: Call, form: str) -> Callable[[], float]:
    """What takes one sample of a call's seconds. Calls are replayed from a graph, which leaves out the host's time."""
    import torch

    clock = host_seconds if form == "host" else device_seconds
    call()  # compiles and loads what a capture may not
    repeats = min(math.ceil(SAMPLE_SECONDS / clock(call)), MAX_REPEATS)

    def repeat() -> None:
        for _ in range(repeats):
            call()

    if form in ("host", "unbound"):
        return lambda: clock(repeat) / repeats
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        repeat()
    return lambda: clock(graph.replay) / repeats


def device_seconds(call: Call) -> float:
    import torch

    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    call()  # keeps the device busy while the rest is queued
    start.record()
    call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def host_seconds(call: Call) -> float:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(job: Job, tensor_bytes: int, compiles: bool) -> Result:
    """The calls take turns, so that a drifting clock affects all alike."""
    import torch

    if job.form == "host":
        x = torch.randn(job.batch, *job.row_shape, device="cuda")
        kernel, calls = es.plan(es.softmax, x).kernel, {"ours": lambda: es.softmax(x), "torch": lambda: x.softmax(-1)}
    else:
        kernel, calls = calls_for(job, tensor_bytes, "cuda", compiles)
    gc.collect()  # results must not be freed during a capture
    timers = {name: timer(call, job.form) for name, call in calls.items()}
    rounds = [{name: sample() for name, sample in timers.items()} for _ in range(ROUNDS)]
    return Result(job, kernel, {name: statistics.median(each[name] for each in rounds) for name in timers})


def main() -> int:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=SHORT_WIDTHS + WIDTHS)
    parser.add_argument("--ops", nargs="+", help="time only these, such as softmax top_k")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too, which takes minutes")
    parser.add_argument("--json", type=Path, help="also write every time here")
    args = parser.parse_args()

    tensor_bytes = min(TENSOR_BYTES, torch.cuda.mem_get_info()[0] // 24)  # each peer's graph keeps its temporaries
    setting = f"{get_backend('cuda').describe()}; PyTorch {torch.__version__}; tensors of {tensor_bytes >> 20} MiB"
    print(f"{setting}\nThe last three columns are our speed as a multiple of theirs.")
    print(f"{'kernel':46}{'shape':20}{'us':>9}{'copy':>9}{'torch':>9}{'compiled':>9}")
    results = []
    with torch.cuda.stream(torch.cuda.Stream()):  # the default stream cannot capture
        for job in [*jobs(args.widths), Job("softmax", "float32", (12,), form="host", batch=1)]:
            if not args.ops or job.op in args.ops:
                results.append(measure(job, tensor_bytes, args.compile))
                print(results[-1])
                gc.collect()
                torch.cuda.empty_cache()  # our own results come from another pool
                gc.freeze()  # or each collection would walk all of PyTorch
    if args.json:
        args.json.write_text(json.dumps({"setting": setting, "results": list(map(asdict, results))}), encoding="utf-8")
    missed = [result for result in results if result.misses()]
    print(*missed, f"{len(missed)} of {len(results)} miss a target", sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
