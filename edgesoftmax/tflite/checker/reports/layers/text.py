"""The summary for a terminal, which starts with what failed."""

from __future__ import annotations

from ...diagnosis import Cause
from ...layers.results import LayerReport
from ..text import finding_text, labelled, table
from ..wording import printable
from . import wording


def render(report: LayerReport) -> str:
    findings = [
        finding_text(f"{each.name}: {each.cause.label}", each.cause, wording.failure_facts(each))
        for each in report.outcomes
        if each.cause
    ]
    if report.takes_nothing:
        findings.append(finding_text(Cause.TAKES_NOTHING.label, Cause.TAKES_NOTHING, {}))
    outcomes = sorted(report.outcomes, key=lambda outcome: not outcome.cause)
    rows = table(wording.COLUMNS, [wording.row(outcome, report) for outcome in outcomes])
    remarks = ["", "", *map(wording.remark, outcomes)]  # two lines are headings
    sections = [
        *findings,
        labelled(wording.settings(report)),
        "\n".join(f"{row}  {remark}".rstrip() for row, remark in zip(rows, remarks)),
        "\n".join(wording.notes(report)),
        f"{'PASS' if report.passed else 'FAIL'}: {wording.tally(report)}",
    ]
    return printable("\n\n".join(sections) + "\n")
