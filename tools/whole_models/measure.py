"""Measures the models that convert.py made, in their engine alone and with us: time, peak memory and error.

It prints the table of docs/whole-models.md.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import edgesoftmax as es
from edgesoftmax.models.timing import time_in_turns
from edgesoftmax.onnx.session import new_session
from edgesoftmax.support.quiet import stderr_discarded
from edgesoftmax.tflite.interpreter import import_interpreter

Run = Callable[[], Any]


def start(model: Path, rewritten: Path | None, with_us: bool, threads: int) -> Run:
    """The engine as its own users call it. A run returns the first output, as reals."""
    inputs = dict(np.load(f"{model}.npz"))
    if rewritten:
        session = new_session(str(rewritten if with_us else model), threads)
        return lambda: session.run(None, inputs)[0]

    tflite = import_interpreter()
    delegates = [tflite.load_delegate(es.delegate_path())] if with_us else []
    interpreter = tflite.Interpreter(str(model), experimental_delegates=delegates, num_threads=threads)
    with stderr_discarded():
        interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    x = (
        es.quantize(inputs["x"], source["dtype"], *source["quantization"]).data
        if source["quantization"][0]
        else inputs["x"]
    )
    scale, zero_point = result["quantization"]

    def run() -> Any:
        interpreter.set_tensor(source["index"], x)
        interpreter.invoke()
        return (interpreter.get_tensor(result["index"]).astype(np.float32) - zero_point) * (scale or 1)

    return run


def peak_megabytes(model: Path, rewritten: Path | None, with_us: bool) -> float:
    """Of this whole process, which must be a new one."""
    run = start(model, rewritten, with_us, 1)
    run(), run()
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(model: Path, folder: Path, seconds: float) -> list[str]:
    rewritten = folder / "fast.onnx" if model.suffix == ".onnx" else None
    fused = len(es.accelerate(model, rewritten).fused)
    one, two = (
        time_in_turns(*(start(model, rewritten, with_us, threads) for with_us in (False, True)), seconds)
        for threads in (1, 2)
    )
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        peaks = [pool.apply(peak_megabytes, (model, rewritten, with_us)) for with_us in (False, True)]
    truth = start(model.with_name(f"{model.name.partition('_')[0]}_float{model.suffix}"), rewritten, False, 1)()
    errors = [
        np.linalg.norm(start(model, rewritten, with_us, 1)() - truth) / np.linalg.norm(truth)
        for with_us in (False, True)
    ]
    return [
        f"`{model.name}`",
        str(fused),
        f"{one.before * 1e3:,.0f} → {one.after * 1e3:,.0f}",
        f"**{one.gain:.2f}**",
        f"{two.gain:.2f}",
        " → ".join(f"{peak:,.0f}" for peak in peaks),
        " → ".join(f"{error:.3g}" if error > 1e-3 else f"{error:.0g}" for error in errors),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="MODEL")
    parser.add_argument("--seconds", type=float, default=6, help="for each timing")
    args = parser.parse_args()
    print("| model | chains | ms | gain | gain, 2 threads | peak MiB | error |\n|---|---|---|---|---|---|---|")
    for name in args.only or sorted(path.stem for path in args.folder.glob("*.npz")):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {' | '.join(measure(args.folder / name, Path(folder), args.seconds))} |", flush=True)


if __name__ == "__main__":
    main()
