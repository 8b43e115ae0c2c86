"""One self-contained page, with no scripts."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from ...diagnosis import Cause
from ...layers.results import LayerReport, Outcome
from ..html import definitions, legend, page, section, table
from ..markup import tag
from . import plots, wording

_COLUMNS = {**wording.COLUMNS, "remarks": ["output, or why it did not run"]}


def render(report: LayerReport) -> str:
    findings = [_finding(each.name, each.cause, wording.failure_facts(each)) for each in report.outcomes if each.cause]
    if report.takes_nothing:
        findings.append(_finding("", Cause.TAKES_NOTHING, {}))
    keys = {"right": "passing", "wrong": "failing", "left": "declined", "unchecked": "not checked"}
    hover = "Hover over a point or a band for its layer. NaN, infinity and breakdowns are at the top."
    errors = [legend(**keys, limit="tolerance"), _figure(plots.errors_by_layer(report.layers)), _note(hover)]
    times = [legend(**keys, reference="without the delegate"), _figure(plots.times_by_layer(report.layers))]
    rows = table(_COLUMNS, (_row(outcome, report) for outcome in report.outcomes), "cases layers")
    return page(
        report,
        f"Layers of {Path(report.model).name} on",
        tag("p", wording.tally(report), class_="tally"),
        definitions(wording.settings(report)),
        *section("Error by layer", errors),
        *section("Time by layer", times),
        *section("Findings", findings),
        *section("Layers", [rows, _note(" ".join(wording.notes(report)))]),
    )


def _figure(plot: Element) -> Element:
    return tag("figure", plot, class_="wide scroll")


def _note(text: str) -> Element:
    return tag("p", text, class_="note")


def _finding(name: str, cause: Cause, facts: Mapping[str, str]) -> Element:
    title = tag("h3", f"{cause.label} ", tag("small", name))
    return tag("article", tag("div", title, tag("p", cause.explanation), definitions(facts)), id=name or "nothing")


def _row(outcome: Outcome, report: LayerReport) -> Element:
    name, *cells = wording.row(outcome, report)
    output = wording.one_line(outcome.nodes[0].output_name) if len(outcome.nodes) == 1 else ""
    remark = wording.remark(outcome) or output
    return tag(
        "tr",
        tag("td", tag("a", name, href=f"#{name}") if outcome.cause else name),
        *(tag("td", cell) for cell in cells),
        tag("td", remark, title=remark),
        class_=outcome.verdict.name.lower() if outcome.verdict else "declined",
    )
