"""The words and figures that the reports on layers share."""

from __future__ import annotations

import math

import numpy as np

from ...layers.errors import RELATIVE, STEPS, Error, distances
from ...layers.results import Example, LayerReport, Outcome
from ...results import Verdict
from ..wording import NOTHING, counted, printable, settings_of, time_text

COLUMNS = {
    "": ["layer", "verdict"],
    "error": ["found", "allowed"],
    "time": ["delegate", "default", "speed-up"],
}

_NOTES = (
    "Each layer runs alone, on the reference kernels' tensors. The whole model is judged by its own layers, chained.",
    "Errors are in steps for quantized outputs. For floats they are relative to the layer's largest value.",
    "Default is what TFLite runs without the delegate.",
)
_COMMAND_NOTE = "The delegate's time is the whole command's, copying included. Default ran on this host."
_NAMED_OPERATORS = 8


def settings(report: LayerReport) -> dict[str, str]:
    return {"model": one_line(report.model), **settings_of(report, "layer")}


def notes(report: LayerReport) -> list[str]:
    return [*_NOTES, _COMMAND_NOTE] if report.of_command else list(_NOTES)


def one_line(name: str) -> str:
    """A name from the model, which must not pass for a line of the report."""
    return printable(name).replace("\n", r"\n").replace("\t", r"\t")


def tally(report: LayerReport) -> str:
    layers = ", ".join(f"{count} {label}" for label, count in report.counts.items() if count)
    short_run = f"; {report.short_run.name} failed" if report.short_run else ""
    repeats = report.whole.verdict is Verdict.PASSED and any(each.cause and each.was_taken for each in report.layers)
    whole = "adds no fault of its own" if repeats else report.whole.label
    return f"{counted(len(report.layers), 'layer')}: {layers}{short_run}; whole model {whole}"


def amount_text(value: float, unit: str) -> str:
    if math.isinf(value):
        return "NaN/inf"
    return f"{value:.1e}" if unit == RELATIVE and value else f"{round(value, 2):g}"


def error_text(error: Error) -> str:
    unit = "step" if (error.unit, error.value) == (STEPS, 1) else error.unit
    found, allowed = (amount_text(value, error.unit) for value in (error.value, error.limit))
    return f"{'mean ' * error.is_mean}error {found} ({unit}), where {allowed} is allowed"


def outcome_text(outcome: Outcome) -> str:
    return error_text(outcome.error) if outcome.error else outcome.reason or "the delegate did not take it"


def row(outcome: Outcome, report: LayerReport) -> list[str]:
    """The cells under `COLUMNS`."""
    error, ours, theirs = outcome.error, outcome.seconds, outcome.default_seconds
    return [
        outcome.name,
        outcome.label,
        *(amount_text(getattr(error, field), error.unit) if error else NOTHING for field in ("value", "limit")),
        time_text(ours),
        time_text(theirs),
        f"{theirs / ours:.2f}x" if ours and theirs and not report.of_command else NOTHING,
    ]


def remark(outcome: Outcome) -> str:
    """Why it has no error to show, if that is known."""
    return "" if outcome.verdict is Verdict.FAILED else one_line(outcome.reason)


def failure_facts(outcome: Outcome) -> dict[str, str]:
    nodes, example = outcome.nodes, outcome.example
    facts = {
        "operators": ", ".join(node.operator for node in nodes) if 1 < len(nodes) <= _NAMED_OPERATORS else "",
        "output": one_line(nodes[0].output_name) if len(nodes) == 1 else "",
        "shapes": _shapes(example) if example else "",
        "outcome": outcome_text(outcome),
        "furthest": _furthest(example, outcome.error.output) if example and outcome.error else "",
        "note": outcome.reason if outcome.error else "",
        "printed": outcome.log,
        "saved": "\n".join(map(str, outcome.files)),
    }
    return {label: text for label, text in facts.items() if text}


def _shapes(example: Example) -> str:
    sides = (", ".join(f"{each.dtype} {list(each.shape)}" for each in side) for side in example[1:3])
    return " to ".join(sides)


def _furthest(example: Example, output: int) -> str:
    got, expected = example.got[output], example.expected[output]
    apart = distances(got, expected)
    where = np.unravel_index(apart.argmax(), apart.shape)
    name = f"output {output} " if len(example.got) > 1 else ""
    return f"{name}{list(map(int, where))} is {got[where].item():.6g}, not {expected[where].item():.6g}"
