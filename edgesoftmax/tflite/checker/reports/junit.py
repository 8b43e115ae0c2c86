"""JUnit XML, for a CI server: a suite for each operator and types, and a test for each case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..diagnosis import Cause
from ..results import Report, Result, Verdict
from .wording import outcome_text, printable, settings

_NAME = "check-delegate"


def render(report: Report) -> str:
    takes_nothing = any(finding.cause is Cause.TAKES_NOTHING for finding in report.findings)
    suites = {group: list(map(_test, results)) for group, results in report.groups().items()}
    return document(settings(report), takes_nothing, suites)


def document(facts: Mapping[str, str], takes_nothing: bool, suites: Mapping[str, Sequence[Element]]) -> str:
    root = Element("testsuites", name=_NAME)
    overall = SubElement(root, "testsuite", name="delegate")
    properties = SubElement(overall, "properties")
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=printable(value))
    takes = SubElement(overall, "testcase", classname=_NAME, name="takes a node")
    if takes_nothing:
        SubElement(takes, "failure", type=Cause.TAKES_NOTHING.label, message=Cause.TAKES_NOTHING.explanation)

    for name, tests in suites.items():
        SubElement(root, "testsuite", name=name).extend(tests)
    for parent in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
        parent.set("errors", "0")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def testcase(
    suite: str,
    name: str,
    seconds: float | None,
    verdict: str,
    outcome: str,
    cause: Cause | None,
    details: str,
    is_skipped: bool,
) -> Element:
    test = Element("testcase", classname=f"{_NAME}.{suite}", name=printable(name), time=f"{seconds or 0:.6f}")
    if cause:
        failure = SubElement(test, "failure", type=cause.label, message=printable(f"{cause.label}: {outcome}"))
        failure.text = printable(f"{cause.explanation}\n{details}".strip())
    elif is_skipped:
        SubElement(test, "skipped", message=printable(f"{verdict}: {outcome}"))
    else:
        SubElement(test, "system-out").text = printable(f"{verdict}: {outcome}")
    return test


def _test(result: Result) -> Element:
    case, seconds, is_skipped = result.case, result.delegate.seconds, result.verdict is Verdict.DECLINED
    outcome = outcome_text(result)
    return testcase(case.group, case.name, seconds, result.verdict.value, outcome, result.cause, result.log, is_skipped)
