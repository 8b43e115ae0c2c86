"""The words and figures that the reports share."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

from ..cases import Case
from ..judging import Tolerance
from ..layers.results import LayerReport
from ..results import Finding, Measurement, Report, Result, Verdict, count_verdicts

NOTHING = "-"
SUMMARY_COLUMNS = {
    "": ["operator"],
    "cases": [verdict.value for verdict in Verdict],
    "largest error": ["delegate", "reference", "default"],
    "time": ["delegate", "default", "speed-up"],
}
_SUMMARY_NOTES = (
    "Errors are against exact maths: steps for integers, relative for floats. Times are geometric means.",
    "Reference is TFLite's reference kernel; default is what TFLite runs without the delegate.",
    "* marks a kernel that crashed, hung or reported an error on some cases.",
)
_COMMAND_NOTE = "The delegate's time is the whole command's, copying included. Reference and default ran on this host."
_UNSEEN = "the checker cannot see whether the node was delegated, so a fallback to the CPU may pass"
_SHOWN_VALUES = 24


def printable(text: str) -> str:
    """`text` with escapes for its control characters, which a terminal would obey and XML cannot hold."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def operator_title(case: Case) -> str:
    return f"{case.operator.upper()} {case.types.replace('_', ' ')}"


def error_text(error: float | None, case: Case) -> str:
    if error is None:
        return NOTHING
    if math.isinf(error):
        return "NaN/inf"
    return f"{error:.{2 if error < 100 else 0}f}" if case.result.scale else f"{error:.1e}"


def error_unit(case: Case) -> str:
    return "steps" if case.result.scale else "relative"


def time_text(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def time_cells(results: Sequence[Result], report: Report) -> list[str]:
    """The cells under "time": geometric means, both over the same cases, and their ratio."""

    def mean(measurements: list[Measurement]) -> float | None:
        known = [each.seconds for each in measurements if each.seconds]
        return statistics.geometric_mean(known) if known else None

    timed = [result for result in results if result.delegate.seconds]
    timed = [result for result in timed if result.default.seconds] or timed
    delegate, default = mean([result.delegate for result in timed]), mean([result.default for result in timed])
    speed_up = f"{default / delegate:.2f}x" if delegate and default and not report.of_command else NOTHING
    return [time_text(delegate), time_text(default), speed_up]


def tolerance_text(tolerance: Tolerance) -> str:
    text = (
        f"{tolerance.steps:g} step{'' if tolerance.steps == 1 else 's'} for integers; "
        f"relative {tolerance.float32:g} for float32 and {tolerance.float16:g} for float16"
    )
    return f"{text}; strict" if tolerance.strict else text


def settings(report: Report) -> dict[str, str]:
    return settings_of(report, "case")


def settings_of(report: Report | LayerReport, noun: str) -> dict[str, str]:
    subject = report.subject
    options = " ".join(f"{key}={value}" for key, value in subject.options.items()) or "none"
    return {
        **({"command": subject.name} if report.of_command else {"delegate": subject.name, "options": options}),
        **({"delegation": _UNSEEN} if report.of_command else {}),
        "interpreter": report.interpreter,
        "tolerance": tolerance_text(report.tolerance),
        **({"required": counted(len(report.required), noun)} if report.required else {}),
    }


def summary_notes(report: Report) -> list[str]:
    return [*_SUMMARY_NOTES, _COMMAND_NOTE] if report.of_command else list(_SUMMARY_NOTES)


def tally(report: Report) -> str:
    counts = [f"{count} {verdict.value}" for verdict, count in count_verdicts(report.results).items() if count]
    return ", ".join([*counts, f"{report.not_run} not run"] if report.not_run else counts)


def summary_row(results: Sequence[Result], report: Report) -> list[str]:
    """A group's cells under `SUMMARY_COLUMNS`."""
    case = results[0].case

    def largest(measurements: list[Measurement]) -> str:
        error = max((each.error for each in measurements if each.error is not None), default=None)
        return error_text(error, case) + "*" * any(each.failure for each in measurements)

    return [
        operator_title(case),
        *map(str, count_verdicts(results).values()),
        largest([result.delegate for result in results if not result.was_declined]),
        largest([result.reference for result in results]),
        largest([result.default for result in results]),
        *time_cells(results, report),
    ]


def outcome_text(result: Result) -> str:
    """What the delegate did on one case, in a sentence."""
    if result.delegate.error is None:
        return result.delegate.failure or "the delegate did not take the node"
    case, reference = result.case, result.reference
    own = f"failed {reference.failure}" if reference.failure else f"has {error_text(reference.error, case)}"
    return f"error {error_text(result.delegate.error, case)} ({error_unit(case)}); TFLite's reference kernel {own}"


def example_facts(finding: Finding) -> dict[str, str]:
    """The smallest example of a finding, as labelled text."""
    if finding.example is None:
        return {}
    problem, result = finding.example.problem(), finding.example
    facts = {
        "seen in": ", ".join(dict.fromkeys(operator_title(failure.case) for failure in finding.results)),
        "smallest": problem.case.name,
        "outcome": outcome_text(result),
    }
    if result.output is not None:
        for label, values in (("input", problem.x), ("expected", problem.expected), ("got", result.output)):
            text = np.array2string(values, separator=", ", formatter={"all": "{:.6g}".format}, threshold=_SHOWN_VALUES)
            facts[label] = " ".join(text.split())
        unwritten = np.count_nonzero(result.output == problem.filler)
        if unwritten:
            facts["note"] = f"{unwritten} of {problem.case.size} outputs still hold what the checker filled them with"
    facts.update(printed=result.log, saved="\n".join(map(str, finding.files)))
    return {label: text for label, text in facts.items() if text}
