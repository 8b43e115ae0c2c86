"""Values that several subcommands take."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import ArgumentError
from ..support.outputs import STANDARD_OUTPUT, refuse_folder


def shape(text: str) -> tuple[int, ...]:
    """Sizes written as 64x1000 or 64,1000."""
    if not re.fullmatch(r"[1-9][0-9]*([x,][1-9][0-9]*)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape; write sizes above 0, such as 64x1000")
    return tuple(map(int, re.split("[x,]", text)))


def axes(text: str) -> int | tuple[int, ...] | None:
    """One axis, several as 1,2, or "all"."""
    if text == "all":
        return None
    if not re.fullmatch(r"-?[0-9]+(,-?[0-9]+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an axis; write one number, several as 1,2, or all")
    return tuple(map(int, text.split(","))) if "," in text else int(text)


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count; write a whole number above 0")
    return int(text)


def destination(text: str) -> Path:
    """A file to write, or - for standard output."""
    if text == "-":
        return STANDARD_OUTPUT
    refuse_folder(text)
    return Path(text)


def refuse(args: argparse.Namespace, names: Sequence[str], situation: str) -> None:
    for name in names:
        if getattr(args, name) is not None:
            raise ArgumentError(f"--{name.replace('_', '-')} does not apply to {situation}")
