"""Values that several subcommands take."""

from __future__ import annotations

import argparse
import re


def shape(text: str) -> tuple[int, ...]:
    """Sizes written as 64x1000 or 64,1000."""
    if not re.fullmatch(r"[1-9][0-9]*([x,][1-9][0-9]*)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape; write sizes above 0, such as 64x1000")
    return tuple(map(int, re.split("[x,]", text)))
