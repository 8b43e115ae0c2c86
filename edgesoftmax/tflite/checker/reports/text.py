"""The summary for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from ..diagnosis import Cause
from ..results import Finding, Report
from . import wording

_GAP = "  "


def render(report: Report) -> str:
    rows = [wording.summary_row(results, report) for results in report.groups().values()]
    sections = [
        labelled(wording.settings(report)),
        "\n".join(table(wording.SUMMARY_COLUMNS, rows)),
        "\n".join(wording.summary_notes(report)),
        *map(describe_finding, report.findings),
        f"{'PASS' if report.passed else 'FAIL'}: {wording.tally(report)}",
    ]
    return wording.printable("\n\n".join(sections) + "\n")


def describe_finding(finding: Finding) -> str:
    count = f" ({wording.counted(len(finding.results), 'case')})" if finding.results else ""
    return finding_text(f"{finding.cause.label}{count}", finding.cause, wording.example_facts(finding))


def finding_text(title: str, cause: Cause, facts: Mapping[str, str]) -> str:
    body = f"{cause.explanation}\n{labelled(facts)}".rstrip()
    return f"Finding: {title}\n{textwrap.indent(body, _GAP)}"


def labelled(facts: Mapping[str, str]) -> str:
    indent = " " * (max(map(len, facts), default=0) + len(_GAP))
    return "\n".join(label + textwrap.indent(text, indent)[len(label) :] for label, text in facts.items())


def table(groups: Mapping[str, Sequence[str]], body: Sequence[Sequence[str]]) -> Iterator[str]:
    headings = [heading for columns in groups.values() for heading in columns]
    rows = [headings, *body]
    widths = [max(map(len, column)) for column in zip(*rows)]
    remaining = iter(widths)
    yield _GAP.join(
        f" {title} ".center(sum(next(remaining) + len(_GAP) for _ in columns) - len(_GAP), "-" if title else " ")
        for title, columns in groups.items()
    )
    for title, *cells in rows:
        yield _GAP.join([title.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(cells, widths[1:]))])
