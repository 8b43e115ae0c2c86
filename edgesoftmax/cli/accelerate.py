"""Make a whole .onnx or .tflite model faster, and say what was fused and what that gains."""

from __future__ import annotations

import argparse
import os
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..accelerating import accelerate, check_paths
from ..core.arguments import as_threads
from ..core.dtypes import is_float
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from ..models.protocol import Model
from ..support.outputs import ONNX, check_outputs, is_stream
from ..support.quiet import stderr_discarded
from . import options
from .comparing import describe_differences, time_in_turns
from .reading import TENSOR_SUFFIXES, find_inputs, read_tensor, split_source

_SECONDS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="MODEL", help="an .onnx or .tflite file, which is never changed")
    add("target", nargs="?", type=options.destination, metavar="TARGET", help="the .onnx file to write")
    add(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="FILE",
        help="a sample to time and compare both models on; for several inputs, NAME=FILE each, or one .npz",
    )
    add("--int8", action="store_true", help="let linear layers and attention compute in 8 bits")
    add("--threads", type=int, default=1, help="for the timing (default: 1)")
    parser.set_defaults(scale=None, zero_point=None, shape=None, input_dtype=None)


def main(args: argparse.Namespace) -> int:
    _refuse_sample_as_target(args.source, args.target)
    check_paths(args.source, args.target)
    threads = as_threads(args.threads)
    if args.target and args.input and is_stream(args.target):
        raise ArgumentError("--input needs to load the target; give it a file's name")

    with stderr_discarded():
        baseline = _run_alone(args, threads) if args.input else None  # first, so that a bad sample leaves no target
        report = accelerate(args.source, args.target, int8=args.int8)
    print(report, flush=True)
    if not (report.fused or report.replaced or report.taken):
        print("Nothing was taken, so there is no gain to time.")
        return 0
    if args.target and not args.input:
        print("To time it and compare its outputs, give a sample with --input.")
        return 0

    with stderr_discarded():
        before, inputs, expected = baseline or _run_alone(args, threads)
        after = _load(args.target or args.source, threads, with_us=True)
        results = after.run(inputs)
    times = time_in_turns(partial(before.run, inputs), partial(after.run, inputs), _SECONDS)
    print(f"threads={threads}{'' if args.input else ', made-up input'}: {times}")
    if args.input:
        print(*describe_differences(expected, results), sep="\n")
    return 0


def _refuse_sample_as_target(source: str, target: Path | None) -> None:
    """`run` takes a sample in the place where this command takes its target."""
    if target and split_source(str(target))[0].suffix.lower() in TENSOR_SUFFIXES:
        rewritten = [] if source.lower().endswith(".tflite") else [f"{os.path.splitext(source)[0]}_fast.onnx"]
        command = shlex.join(["edgesoftmax", "accelerate", source, *rewritten, "--input", str(target)])
        raise ArgumentError(f"{target} names a sample, not a model to write; to time with it, run: {command}")


def _run_alone(args: argparse.Namespace, threads: int) -> tuple[Model, dict[str, Any], dict[str, Any]]:
    """The source on its engine alone, the inputs to time, and its outputs for them."""
    model = _load(args.source, threads, with_us=False)
    sources, infos = find_inputs(args.input, model)
    if args.target:
        check_outputs([(args.target, ONNX)], [split_source(source)[0] for source in sources.values()])
    inputs = {name: read_tensor(source, args, infos.get(name)) for name, source in sources.items()}
    inputs = inputs or {name: _made_up(info) for name, info in model.inputs.items()}
    return model, inputs, model.run(inputs)


def _load(path: str | Path, threads: int, *, with_us: bool) -> Model:
    if Path(path).suffix.lower() == ".tflite":
        from ..tflite.model import InterpreterAlone, TfliteModel

        return (TfliteModel if with_us else InterpreterAlone)(path, threads=threads)
    from ..onnx.model import OnnxModel

    return OnnxModel(path, threads=threads, optimize=False)


def _made_up(info: TensorInfo) -> Any:
    """Integers are 0, which is an index that any table has."""
    shape = [size if size is not None else 1 for size in info.shape]
    is_real = is_float(info.dtype) or info.scale is not None
    return np.random.default_rng(0).normal(size=shape) if is_real else np.zeros(shape, info.dtype)
