"""One self-contained page, with no scripts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from ..layers.results import LayerReport
from ..results import Finding, Measurement, Report, Result, Verdict
from . import plots, wording
from .markup import tag

_CASE_COLUMNS = {
    "": ["case", "verdict"],
    **{title: wording.SUMMARY_COLUMNS[title] for title in ("largest error", "time")},
}


def render(report: Report) -> str:
    return page(
        report,
        "Softmax check of",
        tag("p", wording.tally(report), class_="tally"),
        definitions(wording.settings(report)),
        *section("Findings", [_finding(finding, report) for finding in report.findings]),
        *section("Summary", [_summary(report), tag("p", " ".join(wording.summary_notes(report)), class_="note")]),
        *section("Error by row length", _error_plots(report)),
        *section("Cases", [_cases(group, results, report) for group, results in report.groups().items()]),
    )


def page(report: Report | LayerReport, heading: str, *content: Element) -> str:
    """The subject's name follows the heading."""
    verdict = "pass" if report.passed else "fail"
    name = "a command" if report.of_command else Path(report.subject.name).name
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{verdict.upper()}: {name}"),
        tag("style", Path(__file__).with_name("report.css").read_text("utf-8")),
    )
    title = tag("h1", tag("span", verdict.upper(), class_=f"badge {verdict}"), f" {heading} {name}")
    body = tag("body", title, *content)
    return f"<!DOCTYPE html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def section(title: str, content: Sequence[Element]) -> list[Element]:
    return [tag("h2", title), *content] if content else []


def definitions(facts: Mapping[str, str]) -> Element:
    return tag("dl", *(part for label, text in facts.items() for part in (tag("dt", label), tag("dd", text))))


def legend(**labels: str) -> Element:
    return tag("p", *(tag("span", label, class_=f"key {kind}") for kind, label in labels.items()), class_="legend")


def _finding(finding: Finding, report: Report) -> Element:
    count = wording.counted(len(finding.results), "case") if finding.results else ""
    title = tag("h3", f"{finding.cause.label} ", tag("small", count))
    parts = [tag("div", title, tag("p", finding.cause.explanation), definitions(wording.example_facts(finding)))]
    if finding.example and (output := finding.example.output) is not None:
        problem = finding.example.problem()
        plot = plots.worst_row(problem, output, report.tolerance.of(problem.case))
        parts.append(tag("figure", plot, legend(exact="exact", right="right", wrong="wrong")))
    return tag("article", *parts)


def table(columns: Mapping[str, Sequence[str]], rows: Iterable[Element], kind: str) -> Element:
    titles = tag("tr", *(tag("th", title, colspan=str(len(headings))) for title, headings in columns.items()))
    headings = tag("tr", *(tag("th", heading) for headings in columns.values() for heading in headings))
    return tag("div", tag("table", tag("thead", titles, headings), tag("tbody", *rows), class_=kind), class_="scroll")


def _summary(report: Report) -> Element:
    rows = []
    for group, results in report.groups().items():
        title, *cells = wording.summary_row(results, report)
        link = tag("td", tag("a", title, href=f"#{group}"))
        cells_shown = (tag("td", cell, class_="zero" if cell == "0" else "") for cell in cells)
        rows.append(tag("tr", link, *cells_shown, class_="failed" if _any_failed(results) else ""))
    return table(wording.SUMMARY_COLUMNS, rows, "summary")


def _error_plots(report: Report) -> list[Element]:
    figures = [
        tag(
            "figure",
            tag("figcaption", wording.operator_title(results[0].case)),
            plots.errors_by_length(results, report.tolerance.of(results[0].case)),
        )
        for results in report.groups().values()
        if any(result.delegate.error is not None for result in results)
    ]
    keys = legend(right="delegate, passing", wrong="delegate, failing", reference="TFLite reference", limit="tolerance")
    note = tag("p", "A point is one case; hover for its name. NaN and infinity are at the top.", class_="note")
    return [keys, tag("div", *figures, class_="plots"), note] if figures else []


def _cases(group: str, results: Sequence[Result], report: Report) -> Element:
    failed = sum(result.verdict is Verdict.FAILED for result in results)
    count = tag("small", wording.counted(len(results), "case"), f", {failed} failed" if failed else "")
    ordered = sorted(results, key=lambda result: result.verdict is not Verdict.FAILED)
    cases = table(_CASE_COLUMNS, (_case(result, report) for result in ordered), "cases")
    cases.set("id", group)  # inside the details, which a link to it then opens
    return tag("details", tag("summary", f"{wording.operator_title(results[0].case)} ", count), cases)


def _case(result: Result, report: Report) -> Element:
    def error(measurement: Measurement) -> Element:
        if measurement.failure:
            return tag("td", tag("abbr", "no result", title=measurement.failure))
        return tag("td", wording.error_text(measurement.error, result.case))

    return tag(
        "tr",
        tag("td", result.case.name.replace(f"{result.case.group}-", "")),
        tag("td", result.cause.label if result.cause else result.verdict.value),
        *map(error, (result.delegate, result.reference, result.default)),
        *(tag("td", cell) for cell in wording.time_cells([result], report)),
        class_=result.verdict.name.lower(),
    )


def _any_failed(results: Sequence[Result]) -> bool:
    return any(result.verdict is Verdict.FAILED for result in results)
