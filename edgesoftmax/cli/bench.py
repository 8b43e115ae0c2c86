"""Time edgesoftmax beside whichever of LiteRT, ONNX Runtime and PyTorch are installed."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..bench import memory, plots, report, sweep
from ..bench.classes import CLASSES
from ..bench.contests import Case, Result, run_case
from ..bench.logits import KINDS, Logits, repeating
from ..bench.machine import describe_machine
from ..bench.timing import QUICK, THOROUGH
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from ..support.files import replacing
from ..support.outputs import Kind, check_outputs
from ..support.progress import progress
from . import options

_MAX_RANK = 6  # XNNPACK's
_TIMES = Kind("a benchmark's JSON report", rb'\{\s*"machine":')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="CLASS",
        help=f"run the classes whose names contain these words: {', '.join([*CLASSES, memory.NAME])}. "
        f"With --sweep: {', '.join(sweep.SERIES)}",
    )
    parser.add_argument("--shape", type=options.shape, action="append", help="replace the example shapes; may repeat")
    parser.add_argument("--logits", default="normal", help=f"{', '.join(KINDS)} or a .npy file (default: normal)")
    parser.add_argument("--sweep", action="store_true", help="the cost per element on rows of 1 to 1,000,000")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds; with --sweep, fewer lengths")
    parser.add_argument("--json", type=options.destination, metavar="FILE", help="save every time and error")
    parser.add_argument("--plot", type=options.destination, metavar="FILE", help="save a chart as .png, .svg or .pdf")


def main(args: argparse.Namespace) -> int:
    outputs = [(args.json, _TIMES)] if args.json else []
    if args.plot:
        outputs.append((args.plot, plots.kind_of_chart(args.plot)))
    check_outputs(outputs, [] if args.logits in KINDS else [args.logits])
    if args.sweep and args.shape:
        raise ArgumentError("--sweep chooses its own shapes; drop --shape")
    for shape in args.shape or ():
        if len(shape) > _MAX_RANK:
            raise ArgumentError(f"--shape has {len(shape)} dimensions, but LiteRT takes {_MAX_RANK}; merge some")
        TensorInfo(shape, "float64")  # refuses a size past the limit
    logits = _logits(args.logits)
    names = _select(args.names, list(sweep.SERIES) if args.sweep else [*CLASSES, memory.NAME])
    if args.sweep:
        cases = [case for name in names for case in sweep.cases(name, logits, args.quick)]
    else:
        cases = [case for name in names if name in CLASSES for case in CLASSES[name].cases(args.shape, logits)]
    if args.plot and not cases:
        raise ArgumentError("--plot charts times; choose a class besides memory")

    machine = describe_machine()
    print(report.heading(machine), flush=True)
    results = _run(cases, args.quick)
    footprints = (
        [memory.measure(probe) for probe in progress(memory.probes(args.quick), "measuring memory", "case")]
        if memory.NAME in names
        else []
    )
    print(report.sweep_table(results) if args.sweep else report.tables(results, footprints))

    contents = {}
    if args.json:
        contents[args.json] = json.dumps(report.document(machine, results, footprints), indent=1).encode()
    if args.plot:
        chart = plots.sweep_chart if args.sweep else plots.class_chart
        contents[args.plot] = plots.render(chart(machine, results), args.plot.suffix)
    with ExitStack() as files:  # none is replaced until all are written
        for path, kind in outputs:
            file = files.enter_context(replacing(path, kind))
            file.write(contents[path])
            file.flush()
    return 0


def _run(cases: Sequence[Case], quick: bool) -> list[Result]:
    return [run_case(case, QUICK if quick else THOROUGH) for case in progress(cases, "timing", "case")]


def _logits(name: str) -> Logits:
    if name in KINDS:
        return KINDS[name]
    if not Path(name).exists():
        raise ArgumentError(f"--logits {name!r} is neither a file nor one of {', '.join(KINDS)}")
    return repeating(Path(name))


def _select(words: Sequence[str], names: Sequence[str]) -> list[str]:
    """A whole name selects itself alone; any other word, every name that contains it."""
    chosen: set[str] = set()
    for word in words:
        matches = [word] if word in names else [name for name in names if word in name]
        if not matches:
            raise ArgumentError(f"no class is named like {word!r}; choose from {', '.join(names)}")
        chosen.update(matches)
    return [name for name in names if name in chosen or not words]
