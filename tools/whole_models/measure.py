"""Measures the models that `export` made, in four steps.

accelerate  writes our forms of each model, and forgets its figures
check       finds each form's error, size and peak memory
time        times the forms in turns; only this step needs a quiet machine
tables      prints the tables of docs/whole-models.md, from what `check` and `time` left in the folder
"""

from __future__ import annotations

import functools
import json
import math
import multiprocessing
import re
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np

import edgesoftmax as es

from . import engines, tables
from .catalog import MODELS, Model, add_models_option, making, new_parser

# By input, then by form.
Figures = dict[str, dict[str, Any]]

_SECONDS_PER_BATCH = 0.05


def accelerate(model: Model, home: Path) -> None:
    for stale in home.glob("*.json"):
        stale.unlink()
    for form in model.all_forms:
        source, _, way = form.partition("+")
        if way and not source.startswith("tflite"):
            with making(home / form) as target:
                report = es.accelerate(home / source / model.file, target / model.file, int8=way == "int8")
                (target / "report.txt").write_text(f"{report}\n")


def load_inputs(home: Path, name: str) -> dict[str, Any]:
    return dict(np.load(home / f"{name}.npz"))


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def run_alone(model: Model, home: Path, form: str) -> dict[str, tuple[Any, float]]:
    """Each input's output, and the peak MiB so far of this whole process, which must be a new one."""
    run, results = engines.start(model, home, form), {}
    for name in model.inputs:
        if form in model.forms(name):
            inputs = load_inputs(home, name)
            run(inputs)  # ONNX Runtime plans its memory from the first run
            output = run(inputs)
            if model.kind == "text" and output.ndim == 3:
                output = output[inputs["attention_mask"] == 1]
            results[name] = output, peak_megabytes()
    return results


def check(model: Model, home: Path) -> Figures:
    from .errors import mean_divergence, relative_error  # SciPy must not count in the new processes' memory

    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = {form: pool.apply(run_alone, (model, home, form)) for form in model.all_forms}
    distance = mean_divergence if model.kind == "decoder" else relative_error
    figures: Figures = {name: {} for name in model.inputs}
    for form, by_input in results.items():
        size = _megabytes(model, home, form)
        for name, (output, peak) in by_input.items():
            figures[name][form] = {"error": distance(output, results["float"][name][0]), "peak": peak, "size": size}
    return figures


def _megabytes(model: Model, home: Path, form: str) -> float:
    folder = home / (form.partition("+")[0] if form.startswith("tflite") else form)
    files = list(folder.glob(f"{model.file}*")) or folder.iterdir()
    return sum(file.stat().st_size for file in files) / 2**20


def time(model: Model, home: Path, rounds: int) -> Figures:
    """Seconds. A peer has the time of its quickest setting."""
    runs = {form: engines.start_each_way(model, home, form) for form in model.all_forms}
    runs[tables.ON_TWO_THREADS] = [engines.start(model, home, "float+int8", threads=2)]
    figures: Figures = {}
    for name in model.inputs:
        inputs, forms = load_inputs(home, name), [*model.forms(name), tables.ON_TWO_THREADS]
        calls = {(form, run): functools.partial(run, inputs) for form in forms for run in runs[form]}
        seconds = median_times(calls, rounds)
        figures[name] = {form: min(seconds[form, run] for run in runs[form]) for form in forms}
    return figures


def median_times(calls: Mapping[Any, Callable[[], object]], rounds: int) -> dict[Any, float]:
    """A whole model runs too long for any round to escape the machine's drift, so the best one would be luck."""
    counts = {name: math.ceil(_SECONDS_PER_BATCH / timeit(call, number=1)) for name, call in calls.items()}
    seconds: dict[Any, list[float]] = {name: [] for name in calls}
    for number in range(rounds):
        for name, call in list(calls.items())[:: -1 if number % 2 else 1]:
            if counts[name] > 1:
                call()  # a short run would feel the caches that another left
            seconds[name].append(timeit(call, number=counts[name]) / counts[name])
    return {name: statistics.median(each) for name, each in seconds.items()}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("steps", nargs="+", choices=("accelerate", "check", "time", "tables"))
    add_models_option(parser)
    parser.add_argument("--rounds", type=int, default=9, help="of timing; the median counts")
    args = parser.parse_args()
    homes = {MODELS[name]: args.folder / name for name in args.only}
    for model, home in homes.items():
        if not (home / "float").exists():
            parser.error(f"{home} has no model; run tools.whole_models.export first, or leave {model.name} out")
    measures = {"check": check, "time": functools.partial(time, rounds=args.rounds)}
    for step in args.steps:
        if step == "tables":
            print(tables.describe(homes))
            continue
        for model, home in homes.items():
            if step == "accelerate":
                accelerate(model, home)
            else:
                print(f"{step}: {model.name}", flush=True)
                (home / f"{step}.json").write_text(json.dumps(measures[step](model, home), indent=1))


if __name__ == "__main__":
    main()
