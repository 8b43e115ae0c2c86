"""Every layer's result as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...diagnosis import Cause
from ...layers.results import LayerReport, Outcome
from ..json import document, number


def render(report: LayerReport) -> str:
    findings = [_finding(each.cause, [each]) for each in report.outcomes if each.cause]
    return document(
        report,
        model=report.model,
        required=[layer.name for layer in report.layers if layer.name in report.required],
        counts=report.counts,
        findings=[*findings, _finding(Cause.TAKES_NOTHING, [])] if report.takes_nothing else findings,
        cases=[],
        layers=list(map(_layer, report.layers)),
        whole_model=_outcome(report.whole),
        short_run=_outcome(report.short_run) if report.short_run else None,
    )


def _finding(cause: Cause, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "cause": cause.label,
        "explanation": cause.explanation,
        "cases": [outcome.name for outcome in outcomes],
        "nodes": [node.index for outcome in outcomes for node in outcome.nodes],
        "files": [str(file) for outcome in outcomes for file in outcome.files],
    }


def _layer(layer: Outcome) -> dict[str, Any]:
    (node,) = layer.nodes
    return {"node": node.index, "operator": node.operator, "output": node.output_name, **_facts(layer)}


def _outcome(outcome: Outcome) -> dict[str, Any]:
    return {"nodes": [node.index for node in outcome.nodes], **_facts(outcome)}


def _facts(outcome: Outcome) -> dict[str, Any]:
    error = outcome.error
    return {
        "name": outcome.name,
        "verdict": outcome.label,
        "cause": outcome.cause.label if outcome.cause else None,
        "reason": outcome.reason or None,
        "error": number(error.value) if error else None,
        "allowed_error": error.limit if error else None,
        "error_is_mean": error.is_mean if error else None,
        "error_unit": error.unit if error else None,
        "seconds": outcome.seconds,
        "default_seconds": outcome.default_seconds,
        "log": outcome.log,
        "files": list(map(str, outcome.files)),
    }
