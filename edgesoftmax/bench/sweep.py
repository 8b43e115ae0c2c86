"""The cost per element over row lengths, which shows a cliff where one kernel hands over to the next."""

from __future__ import annotations

import importlib.util
from dataclasses import replace
from functools import partial

from ..core.dtypes import FLOAT_NAMES, STORAGE_NAMES
from . import contests, ours
from .contests import Case, Contest
from .logits import Logits, denormal, negative
from .problems import Dense

ELEMENTS = 1 << 17

QUICK_LENGTHS = (1, 2, 5, 16, 33, 128, 1000, 10_000, 100_000, 1_000_000)
LENGTHS = (
    *(1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 21, 24, 31, 32, 33, 48, 63, 64, 65, 96, 128, 129, 192, 256, 257),
    *(512, 1000, 1025, 2048, 4096, 4097, 8192, 16384, 32000, 65537, 128256, 262144, 500_000, 1_000_000),
)

SERIES = {
    f"{dtype}-{op}": (dtype, op == "log-softmax")
    for dtype in STORAGE_NAMES
    if dtype != "bfloat16" or importlib.util.find_spec("ml_dtypes")
    for op in ("softmax", "log-softmax")
}


def cases(name: str, logits: Logits, quick: bool) -> list[Case]:
    """Each length beside the peers, then alone on the logits that slow down careless code."""
    dtype, log = SERIES[name]
    awkward = (negative, denormal) if dtype in FLOAT_NAMES else (negative,)
    found = []
    for length in QUICK_LENGTHS if quick else LENGTHS:
        problem = Dense((max(1, ELEMENTS // length), length), logits, dtype, log)
        found.append(Case(name, problem, partial(contests.against_peers, problem)))
        for kind in awkward:
            changed = replace(problem, logits=kind)
            found.append(Case(name, changed, partial(_alone, changed), kind.__name__))
    return found


def _alone(problem: Dense) -> Contest:
    return Contest(*ours.solve(problem), {})
