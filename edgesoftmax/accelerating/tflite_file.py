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
    report = report_on(source, settings.int8)
    if not settings.samples:
        return report
    before, after = load_both(source, settings.int8, settings.threads)
    references = list(run_each(before, settings.samples))
    return replace(report, check=check(before, after, references, settings, is_timed=report.is_changed))


def load_both(source: FileName, int8: bool, threads: int) -> tuple[TfliteModel, TfliteModel]:
    """Without our delegate, and with it."""
    return InterpreterAlone(source, threads=threads), TfliteModel(source, int8=int8, threads=threads)
