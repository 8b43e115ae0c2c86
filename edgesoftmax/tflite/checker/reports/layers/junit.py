"""JUnit XML, for a CI server: a test for each layer, and one for the whole model."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from ...layers.results import LayerReport, Outcome
from ..junit import document, testcase
from . import wording


def render(report: LayerReport) -> str:
    suites = {
        "layers": [_test("layers", layer) for layer in report.layers],
        "together": [_test("together", outcome) for outcome in report.outcomes[len(report.layers) :]],
    }
    return document(wording.settings(report), report.takes_nothing, suites)


def _test(suite: str, outcome: Outcome) -> Element:
    text, is_skipped = wording.outcome_text(outcome), not outcome.was_taken
    details = "\n".join(f"{label}: {fact}" for label, fact in wording.failure_facts(outcome).items())
    return testcase(suite, outcome.name, outcome.seconds, outcome.label, text, outcome.cause, details, is_skipped)
