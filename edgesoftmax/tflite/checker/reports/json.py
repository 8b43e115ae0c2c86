"""Every result as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import Any

from ..cases import Encoding
from ..layers.results import LayerReport
from ..results import Finding, Measurement, Report, Result, count_verdicts
from .wording import error_unit


def render(report: Report) -> str:
    return document(
        report,
        required=[result.case.name for result in report.results if result.case in report.required],
        counts={verdict.value: count for verdict, count in count_verdicts(report.results).items()},
        not_run=report.not_run,
        findings=list(map(_finding, report.findings)),
        cases=list(map(_result, report.results)),
        layers=[],
    )


def document(report: Report | LayerReport, **results: Any) -> str:
    settings = {
        "passed": report.passed,
        "delegate": report.subject.name,
        "options": report.subject.options,
        "sees_delegation": not report.of_command,
        "interpreter": report.interpreter,
        "tolerance": asdict(report.tolerance),
    }
    return json.dumps({**settings, **results}, indent=1, allow_nan=False) + "\n"


def number(error: float | None) -> float | str | None:
    return "Infinity" if error == math.inf else error  # JSON has no such number


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "cause": finding.cause.label,
        "explanation": finding.cause.explanation,
        "cases": [result.case.name for result in finding.results],
        "smallest": _result(finding.example) if finding.example else None,
        "files": list(map(str, finding.files)),
    }


def _result(result: Result) -> dict[str, Any]:
    case = result.case
    return {
        "name": case.name,
        "operator": case.operator.upper(),
        "shape": case.shape,
        "input": _encoding(case.source),
        "output": _encoding(case.result),
        "beta": case.beta,
        "pattern": case.pattern,
        "verdict": result.verdict.value,
        "cause": result.cause.label if result.cause else None,
        "error_unit": error_unit(case),
        "delegate": _measurement(result.delegate),
        "tflite_reference": _measurement(result.reference),
        "tflite_default": _measurement(result.default),
        "log": result.log,
    }


def _encoding(encoding: Encoding) -> dict[str, Any]:
    return {"dtype": encoding.dtype.name, "scale": encoding.scale, "zero_point": encoding.zero_point}


def _measurement(measurement: Measurement) -> dict[str, Any]:
    return {"error": number(measurement.error), "seconds": measurement.seconds, "failure": measurement.failure or None}
