"""Show a model's inputs and outputs, and what would run each layer."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..loading import load
from ..support.quiet import stderr_discarded
from .cut import add_cut_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx or .tflite file")
    add("--backend", action="append", help="repeat for several, in order of preference (default: cpu)")
    add("--no-optimize", action="store_true", help="show an .onnx model's layers as they are in the file")
    add_cut_arguments(parser)


def main(args: argparse.Namespace) -> int:
    cut = {"inputs": args.cut_inputs, "outputs": args.cut_outputs}
    with stderr_discarded():
        model = load(args.model, args.backend, optimize=not args.no_optimize, **cut)
    print(model.explain())
    return 0
