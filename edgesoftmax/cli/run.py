"""Run an operation on a tensor file, or a .tflite or .onnx model on its inputs."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..core.arguments import as_axis
from ..core.dtypes import STORAGE_NAMES, is_quantized
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..formats.label_files import read_labels
from ..ops import dense
from . import display, options
from .cut import add_cut_arguments
from .messages import printing_beside
from .reading import read_tensor, split_source
from .saving import check_targets, save

_MODEL_SUFFIXES = (".tflite", ".onnx")
_OPS = ("log_softmax", "softmax", "logsumexp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE", help="logits as .npy, .npz, .csv, .json or a raw dump; or a .tflite or .onnx model")
    add("inputs", nargs="*", default=[], metavar="INPUT", help="a model's input files; with several, NAME=FILE each")

    add = parser.add_argument_group("the input").add_argument
    add("--scale", type=float, help="of an int8, uint8 or int16 input; a model knows its own")
    add("--zero-point", type=int, help="of that input (default: 0)")
    add("--shape", type=options.shape, help="of a raw dump, such as 348x32")
    add("--input-dtype", choices=STORAGE_NAMES, metavar="TYPE", help=f"of a dump or text: {', '.join(STORAGE_NAMES)}")

    add = parser.add_argument_group("the operation").add_argument
    add("--op", type=lambda name: name.replace("-", "_"), choices=_OPS, help="(default: log_softmax)")
    add("--axis", type=options.axes, default=-1, help="one, several as 1,2, or all (default: the last)")
    add("--beta", type=float, help="multiplies the logits (default: 1)")
    add("--dtype", choices=STORAGE_NAMES, metavar="TYPE", help="of the result (default: the input's)")
    add("--backend", help="one of those that `edgesoftmax info` lists (default: cpu)")
    add("--int8", action="store_true", help="let a model's linear layers and attention compute in 8 bits")
    add("--threads", type=int, default=1, help="(default: 1)")

    add = parser.add_argument_group("the result").add_argument
    add("--top", type=options.count, metavar="K", help="print the K best classes of each row")
    add("--labels", type=Path, metavar="FILE", help="their names, one a line or in JSON; alone, it means --top 1")
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="OUT",
        help="save it as .npy, .npz, .csv or .json, or to standard output with -; NAME=OUT for several",
    )

    add_cut_arguments(parser)


def main(args: argparse.Namespace) -> int:
    if args.labels and not args.top:
        args.top = 1
    if args.top and not isinstance(args.axis, int):
        raise ArgumentError("--top ranks along one axis; give --axis one number")
    if Path(args.source).suffix.lower() in _MODEL_SUFFIXES:
        from .run_model import run_model  # an operation need not wait for the loaders' imports

        run_model(args)
    else:
        _run_operation(args)
    return 0


def _run_operation(args: argparse.Namespace) -> None:
    op = args.op or "log_softmax"
    if args.inputs:
        raise ArgumentError(f"{args.source} is not a .tflite or .onnx model, so it takes no {args.inputs[0]}")
    if args.cut_inputs or args.cut_outputs:
        raise ArgumentError(f"--from and --until cut an .onnx model, which {args.source} is not")
    if args.int8:
        raise ArgumentError("--int8 applies only to a model; for a result in int8, give --dtype int8")
    if len(args.output) > 1:
        raise ArgumentError("an operation has one result; give -o once")
    if op == "logsumexp":
        options.refuse(args, ("labels", "top", "dtype"), "logsumexp, which gives one float for each row")
    targets = [options.destination(file) for file in args.output]
    check_targets(targets, [split_source(args.source)[0], args.labels])
    x = read_tensor(args.source, args)
    if not isinstance(x, QTensor) and is_quantized(x.dtype):
        raise ArgumentError(f"{args.source} holds {x.dtype} values; give their --scale and --zero-point")
    common = {"beta": 1.0 if args.beta is None else args.beta, "backend": args.backend, "threads": args.threads}

    if args.top:
        length = x.shape[as_axis(args.axis, len(x.shape))]
        labels = read_labels(args.labels, length) if args.labels else {}
        values, indices = dense.top_k(x, min(args.top, length), args.axis, log=op == "log_softmax", **common)
    with printing_beside(targets):
        if targets or not args.top:
            result = getattr(dense, op)(x, args.axis, **common, **({"dtype": args.dtype} if args.dtype else {}))
            if targets:
                save({targets[0]: result})
            else:
                print(display.whole(op, result))
        if args.top:
            heading = "log-probability" if op == "log_softmax" else "probability"
            for line in display.ranking(values, indices, args.axis, heading, labels):
                print(line)
