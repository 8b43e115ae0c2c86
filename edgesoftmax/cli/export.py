"""Write an .onnx head as Vespa ranking functions, or as an ONNX file of its own."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..core.errors import ArgumentError
from ..formats.vespa import rank_profile_functions
from ..onnx.heads import export_onnx, import_onnx
from ..support.files import replacing
from ..support.outputs import ONNX, Kind, check_outputs
from . import options
from .cut import add_cut_arguments

_FUNCTIONS = Kind("a file of ranking functions", rb"# \w+ is the (?:in|out)put |function \w+\(")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx file")
    add("--to", required=True, choices=("vespa", "onnx"), help="the format to write")
    add("-o", "--output", type=options.destination, metavar="FILE", help="or - for standard output (default for vespa)")
    add_cut_arguments(parser)


def main(args: argparse.Namespace) -> int:
    if args.model.suffix.lower() != ".onnx":
        raise ArgumentError(f"cannot export {args.model}; give an .onnx file")
    if args.to == "onnx" and args.output is None:
        raise ArgumentError("--to onnx writes a file; name it with -o")
    if args.to == "vespa" and args.output and args.output.suffix.lower() == ".onnx":
        raise ArgumentError(f"--to vespa writes text, but {args.output} names an ONNX file; give -o another name")
    if args.output:
        check_outputs([(args.output, ONNX if args.to == "onnx" else _FUNCTIONS)], [args.model])
    network = import_onnx(args.model, inputs=args.cut_inputs, outputs=args.cut_outputs)
    if args.to == "onnx":
        export_onnx(network, args.output)
        return 0
    text = rank_profile_functions(network)
    if args.output is None:
        print(text)
    else:
        with replacing(args.output, _FUNCTIONS) as file:
            file.write(f"{text}\n".encode())
    return 0
