"""Running the checker from a test."""

from contextlib import closing

from edgesoftmax.tflite.checker.checking import Checker
from edgesoftmax.tflite.checker.judging import Tolerance
from edgesoftmax.tflite.checker.suite import select_cases


def check(library, only=(), models=(), tolerance=None, timeout=30, **options):
    with closing(Checker(str(library), options, tolerance or Tolerance(), timeout)) as checker:
        return checker.check_all(select_cases(models, only))


def causes(report):
    return [finding.cause.label for finding in report.findings]


def verdicts(report):
    return [result.verdict.value for result in report.results]
