"""Measures the .tflite forms that `export_litert` made, and prints their table for docs/whole-models.md.

It needs a quiet machine.
"""

from __future__ import annotations

import functools
import multiprocessing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import engines
from .catalog import LITERT_INPUTS, MODELS, new_parser
from .measure import load_inputs, median_times, peak_megabytes
from .tables import markdown

_FLOAT, _DYNAMIC = "tflite", "tflite_dynamic"
_TITLES = {
    _FLOAT: "float, alone",
    f"{_FLOAT}+exact": "float, with the delegate",
    f"{_FLOAT}+int8": "**float, with `int8`**",
    _DYNAMIC: "dynamic int8, alone",
    f"{_DYNAMIC}+exact": "dynamic int8, with the delegate",
    f"{_DYNAMIC}+int8": "dynamic int8, with `int8`",
}
_HEADER = ("model", "form", "ms", "over float", "over dynamic", "the same on 2 threads", "error", "peak MiB")


def run_alone(name: str, home: Path, form: str) -> tuple[Any, float]:
    """The output, and the peak MiB of this whole process, which must be a new one."""
    return engines.start(MODELS[name], home, form)(load_inputs(home, LITERT_INPUTS[name])), peak_megabytes()


def rows_of(name: str, home: Path, rounds: int) -> Iterator[list[str]]:
    from .errors import relative_error  # SciPy must not count in the new processes' memory

    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = {form: pool.apply(run_alone, (name, home, form)) for form in _TITLES}
    inputs, seconds = load_inputs(home, LITERT_INPUTS[name]), {}
    for threads in 1, 2:
        calls = {form: functools.partial(engines.start(MODELS[name], home, form, threads), inputs) for form in _TITLES}
        seconds[threads] = median_times(calls, rounds)
    for form, (output, peak) in results.items():
        over_float, over_dynamic = (
            [each[peer] / each[form] for each in seconds.values()] for peer in (_FLOAT, _DYNAMIC)
        )
        yield [
            MODELS[name].title,
            _TITLES[form],
            f"{seconds[1][form] * 1e3:.1f}",
            f"{over_float[0]:.2f}",
            f"{over_dynamic[0]:.2f}",
            f"{over_float[1]:.2f}; {over_dynamic[1]:.2f}",
            f"{relative_error(output, results[_FLOAT][0]):.2g}",
            f"{peak:.0f}",
        ]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=LITERT_INPUTS, default=list(LITERT_INPUTS), help="these models")
    parser.add_argument("--rounds", type=int, default=9, help="of timing; the median counts")
    args = parser.parse_args()
    for name in args.only:
        if not (args.folder / name / _DYNAMIC).exists():
            parser.error(f"{args.folder / name} has no {_DYNAMIC}; run tools.whole_models.export_litert first")
    print(markdown(_HEADER, (row for name in args.only for row in rows_of(name, args.folder / name, args.rounds))))


if __name__ == "__main__":
    main()
