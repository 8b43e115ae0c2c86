"""The options that cut a head out of an ONNX model."""

from __future__ import annotations

import argparse


def add_cut_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("cutting a head out of an .onnx model").add_argument
    add("--from", dest="cut_inputs", action="append", metavar="TENSOR", help="start at this tensor; repeat for several")
    add("--until", dest="cut_outputs", action="append", metavar="TENSOR", help="end at this tensor; repeat for several")
