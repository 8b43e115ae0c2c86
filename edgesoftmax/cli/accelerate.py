"""Make a whole .onnx or .tflite model faster, and prove the result on samples."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..accelerating import MAX_ERROR, accelerate, check_paths
from ..accelerating.checking import time_on
from ..accelerating.settings import Sample, as_settings
from ..core.dtypes import is_float
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from ..formats.tensor_files import names_in_npz
from ..models.report import Report
from ..support.outputs import ONNX, STANDARD_OUTPUT, check_outputs, is_standard_output, is_stream
from ..support.quiet import stderr_discarded
from . import advice
from .reading import TENSOR_SUFFIXES, find_inputs, read_tensor, split_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="MODEL", help="an .onnx or .tflite file, or an ONNX export's folder; it is never changed")
    add("target", nargs="?", type=_target, metavar="TARGET", help="the .onnx file or the folder to write")
    add("--int8", action="store_true", help="let linear layers and attention compute in 8 bits")
    add(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="FILE",
        help="a sample to compare and time both models on: each .npz is one, as is NAME=FILE for each input",
    )
    add(
        "--max-error",
        type=float,
        metavar="ERROR",
        help="with --int8, layers stay in float until the samples' relative error is within it; "
        f"a .tflite model gets a warning instead (default: {MAX_ERROR})",
    )
    add("--threads", type=int, default=1, help="for the timing (default: 1)")
    add("-v", "--verbose", action="store_true", help="list every output and every layer")
    parser.set_defaults(scale=None, zero_point=None, shape=None, input_dtype=None)


def main(args: argparse.Namespace) -> int:
    _refuse_sample_as_target(args.source, args.target)
    check_paths(args.source, args.target)
    if args.max_error is not None and not args.input:
        raise ArgumentError("--max-error needs samples to measure the error on; give one with --input")
    max_error = MAX_ERROR if args.max_error is None else args.max_error
    as_settings(args.int8, None, max_error, args.threads)
    with stderr_discarded():
        samples = _read_samples(args) if args.input else None
        report = accelerate(
            args.source, args.target, int8=args.int8, samples=samples, max_error=max_error, threads=args.threads
        )
    print(report.describe(args.verbose), flush=True)
    with stderr_discarded():
        paragraphs = list(_closing(args, report))
    for heading, lines in paragraphs:
        print("", heading, *(f"    {line}" for line in lines), sep="\n")
    return 0


def _target(text: str) -> str | Path:
    """It stays text, since `Path` would drop the slash that ends a folder's name."""
    return STANDARD_OUTPUT if text == "-" or is_standard_output(text) else text


def _refuse_sample_as_target(source: str, target: str | Path | None) -> None:
    """`run` takes a sample in the place where this command takes its target."""
    if target and split_source(str(target))[0].suffix.lower() in TENSOR_SUFFIXES:
        fast = (
            f"{os.path.abspath(source)}_fast" if os.path.isdir(source) else f"{os.path.splitext(source)[0]}_fast.onnx"
        )
        rewritten = [] if source.lower().endswith(".tflite") else [fast]
        command = shlex.join(["edgesoftmax", "accelerate", source, *rewritten, "--input", str(target)])
        raise ArgumentError(f"{target} names a sample, not a model to write; to time with it, run: {command}")


def _read_samples(args: argparse.Namespace) -> list[Sample]:
    """Each file is one sample, and all the words of the form NAME=FILE together are one more."""
    models = _models(args)
    every = {name: info for model in models.values() for name, info in model.inputs.items()}
    taker: Any = next(iter(models.values())) if len(models) == 1 else SimpleNamespace(inputs=every)
    named = [word for word in args.input if "=" in word and not os.path.exists(split_source(word)[0])]
    groups = [[word] for word in args.input if word not in named] + ([named] if named else [])
    samples: list[Sample] = []
    for words in groups:
        if len(models) > 1 and words is not named and words[0].lower().endswith(".npz"):
            sources: Mapping[str, str] = {
                name: f"{words[0]}:{name}" for name in names_in_npz(Path(words[0])) if name in every
            }
            infos: Mapping[str, TensorInfo] = every
        else:
            sources, infos = find_inputs(words, taker)
        if args.target and not os.path.isdir(args.source):
            check_outputs([(args.target, ONNX)], [split_source(source)[0] for source in sources.values()])
        samples.append({name: read_tensor(source, args, infos.get(name)) for name, source in sources.items()})
    return samples


def _models(args: argparse.Namespace) -> dict[str, Any]:
    """Something with the `inputs` of each model of the source."""
    if args.target is None:
        from ..tflite.model import InterpreterAlone

        return {args.source: InterpreterAlone(args.source, threads=args.threads)}
    from ..accelerating.folders import inputs_in
    from ..onnx.model import inputs_of

    found = inputs_in(Path(args.source)) if os.path.isdir(args.source) else {args.source: inputs_of(args.source)}
    return {name: SimpleNamespace(inputs=inputs) for name, inputs in found.items()}


def _closing(args: argparse.Namespace, report: Report) -> Iterator[tuple[str, list[str]]]:
    """Headings, each with its lines of code."""
    reports = report.files or {args.source: report}
    unchecked = [name for name, each in reports.items() if each.is_changed and each.check is None]
    if unchecked and args.target is None:
        yield _time_on_made_up_input(args.source, args.int8, args.threads), []
    if unchecked:
        models = _models(args)
        for name in unchecked if args.verbose else unchecked[:1]:
            what = name if len(reports) > 1 else "it"
            heading = f"To check {what}, save real input like this, and run the command again with -i sample.npz:"
            yield heading, advice.making_a_sample(models[name].inputs, args.verbose)
    if args.target is None:
        if report.is_changed:
            yield "Load it with:", advice.loading_with_the_delegate(args.source, args.int8)
    elif report.files:
        yield f"Wrote {args.target}. Load it with:", advice.loading_a_folder(args.target, list(report.files))
    elif not is_stream(Path(args.target)):
        yield f"Wrote {args.target}. Load it with:", advice.loading_a_file(args.target)


def _time_on_made_up_input(source: str, int8: bool, threads: int) -> str:
    from ..accelerating.tflite_file import load_both

    before, after = load_both(source, int8, threads)
    times = time_on({name: _made_up(info) for name, info in before.inputs.items()}, before, after)
    return f"threads={threads}, made-up input: {times}"


def _made_up(info: TensorInfo) -> Any:
    """Integers are 0, which is an index that any table has."""
    shape = [size if size is not None else 1 for size in info.shape]
    is_real = is_float(info.dtype) or info.scale is not None
    return np.random.default_rng(0).normal(size=shape) if is_real else np.zeros(shape, info.dtype)
