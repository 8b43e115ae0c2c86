"""The tables of docs/whole-models.md. A figure that has not been measured shows as "nan"."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .catalog import PEERS_INPUT, Model, ways

OURS = "float+int8"
ON_TWO_THREADS = f"{OURS} on two threads"

_COMPARED = ("float", "dynamic", OURS)
_TITLES = {
    "float": "float",
    "dynamic": "dynamic int8",
    "optimized": "the optimizer's float",
    "optimized_dynamic": "the optimizer's dynamic int8",
    "nbits": "8-bit `MatMulNBits`",
    "xenova": "Xenova's float",
    "xenova_dynamic": "Xenova's dynamic int8",
    "qdq_uint8": "QDQ, uint8",
    "qdq_int8": "QDQ, int8",
    "tflite": "LiteRT, float",
    "tflite_int8": "LiteRT, static int8",
    "openvino": "OpenVINO",
    "openvino_int8": "OpenVINO, int8 weights",
    "ctranslate2": "CTranslate2, int8",
    OURS: "**edgesoftmax**",
}


class Case:
    """One model on one input."""

    def __init__(self, model: Model, home: Path, name: str) -> None:
        self.model, self.name, self.title = model, name, name.replace("_", " ")
        self._seconds, self._checks = (_read(home / f"{step}.json").get(name, {}) for step in ("time", "check"))

    def seconds(self, form: str) -> float:
        return self._seconds.get(form, math.nan)

    def gain(self, form: str, over: str) -> float:
        return self.seconds(over) / self.seconds(form)

    def checked(self, form: str, figure: str) -> float:
        return self._checks.get(form, {}).get(figure, math.nan)


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{1 if seconds < 0.1 else 0}f}"


def _error(cases: Sequence[Case], form: str) -> str:
    """The worst."""
    error = max(case.checked(form, "error") for case in cases)
    digits = f"{error:.0e}" if 0 < abs(error) < 1e-4 else f"{error:#.2g}" if error else "0"
    return f"KL {digits}" if cases[0].model.kind == "decoder" else digits


def _gains(cases: Sequence[Case]) -> list[str]:
    pairs = ((OURS, "float"), (OURS, "dynamic"), (ON_TWO_THREADS, OURS))
    over_float, over_dynamic, threads = (geometric_mean(case.gain(*pair) for case in cases) for pair in pairs)
    errors = [_error(cases, form) for form in (OURS, "dynamic")]
    return [f"**{over_float:.2f}**", f"**{over_dynamic:.2f}**", f"{threads:.2f}", *errors]


_GAINS = ("over float", "over dynamic", "2 threads over 1", "our error", "dynamic's error")


def _summary(models: Mapping[Model, list[Case]]) -> str:
    groups = {model.title: cases for model, cases in models.items() if model.kind != "decoder"}
    groups |= {
        f"{model.title}, {case.title}": [case]
        for model, cases in models.items()
        if model.kind == "decoder"
        for case in cases
    }
    encoders = [case for model, cases in models.items() if model.kind == "text" and not model.only for case in cases]
    if encoders:
        groups["text encoders at all their lengths"] = encoders
    return markdown(("model", *_GAINS), ([title, *_gains(cases)] for title, cases in groups.items()))


def _each_input(models: Mapping[Model, list[Case]]) -> str:
    rows = (
        [model.title, case.title, *(_milliseconds(case.seconds(form)) for form in _COMPARED), *_gains([case])]
        for model, cases in models.items()
        for case in cases
    )
    return markdown(("model", "input", "float ms", "dynamic ms", "our ms", *_GAINS), rows)


def _memory(models: Mapping[Model, list[Case]]) -> str:
    def cell(case: Case, figure: str) -> str:
        return " / ".join(f"{case.checked(form, figure):,.0f}" for form in _COMPARED)

    rows = (
        [model.title, cell(cases[0], "size"), cell(cases[0], "peak"), cell(cases[-1], "peak")]
        for model, cases in models.items()
    )
    return markdown(("MiB: float / dynamic / ours", "file", "peak, smallest input", "peak, all inputs"), rows)


def _peers(models: Mapping[Model, list[Case]]) -> str:
    rows = (
        [
            model.title,
            _TITLES[form],
            _milliseconds(case.seconds(form)),
            f"{case.gain(form, 'float'):.2f}",
            _error([case], form),
        ]
        for model, cases in models.items()
        for case in cases
        if model.peers and case.name == PEERS_INPUT
        for form in ("float", "dynamic", *model.peers, OURS)
    )
    return markdown(("model", "form", "ms", "over float", "error"), rows)


def _sources(models: Mapping[Model, list[Case]]) -> str:
    def cells(cases: Sequence[Case], source: str) -> Iterator[str]:
        yield _error(cases, source)
        for way in ("exact", "int8"):
            if way in ways(source):
                gains = [case.gain(f"{source}+{way}", source) for case in cases]
                least = f" ({min(gains):.2f})" if len(gains) > 1 else ""
                yield from (f"{geometric_mean(gains):.2f}{least}", _error(cases, f"{source}+{way}"))
            else:
                yield from ("", "")

    rows = (
        [model.title, _TITLES[source], *cells(cases, source)]
        for model, cases in models.items()
        for source in ("float", *model.sources)
    )
    return markdown(("model", "source", "its error", "gain (least)", "error", "gain with `int8`", "error"), rows)


def describe(homes: Mapping[Model, Path]) -> str:
    models = {model: [Case(model, home, name) for name in model.inputs] for model, home in homes.items()}
    return "\n\n".join(table(models) for table in (_summary, _each_input, _memory, _peers, _sources))
