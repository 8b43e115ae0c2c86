"""Reporting on a .tflite file, which the delegate takes as it is."""

from __future__ import annotations

from dataclasses import replace

from ..models.report import Report
from ..support.outputs import FileName
from ..tflite.decisions import report_on
from ..tflite.model import InterpreterAlone, TfliteModel
from .checking import check, run_each
from .settings import Settings


def report_on_file(source: FileName, settings: Settings) -> Report:
    report = report_on(source)
    if not settings.samples:
        return report
    before, after = (kind(source, threads=settings.threads) for kind in (InterpreterAlone, TfliteModel))
    references = list(run_each(before, settings.samples))
    return replace(report, check=check(before, after, references, settings, is_timed=report.is_changed))
