"""JUnit XML, for a CI server: a suite for each operator and types, and a test for each case."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..results import Report, Result, Verdict
from .wording import outcome_text, printable, settings

_NAME = "check-delegate"


def render(report: Report) -> str:
    root = Element("testsuites", name=_NAME)
    overall = SubElement(root, "testsuite", name="delegate")
    properties = SubElement(overall, "properties")
    for name, value in settings(report).items():
        SubElement(properties, "property", name=name, value=printable(value))
    takes = SubElement(overall, "testcase", classname=_NAME, name="takes a node")
    for finding in report.findings:
        if not finding.results:
            SubElement(takes, "failure", type=finding.cause.label, message=finding.cause.explanation)

    for group, results in report.groups().items():
        SubElement(root, "testsuite", name=group).extend([_test(result) for result in results])
    for parent in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
        parent.set("errors", "0")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _test(result: Result) -> Element:
    case, outcome = result.case, printable(outcome_text(result))
    time = f"{result.delegate.seconds or 0:.6f}"
    test = Element("testcase", classname=f"{_NAME}.{case.group}", name=printable(case.name), time=time)
    if result.cause:
        failure = SubElement(test, "failure", type=result.cause.label, message=f"{result.cause.label}: {outcome}")
        failure.text = printable(f"{result.cause.explanation}\n{result.log}".strip())
    elif result.verdict is Verdict.DECLINED:
        SubElement(test, "skipped", message=f"declined: {outcome}")
    else:
        SubElement(test, "system-out").text = f"{result.verdict.value}: {outcome}"
    return test
