"""Accelerating one .onnx file, and proving the result on the samples."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.errors import ArgumentError
from ..models.accuracy import Outputs, compare, worst_error
from ..models.report import Report
from ..onnx.draft import draft_of
from ..onnx.model import OnnxModel
from ..onnx.rewrite.context import Choices
from ..onnx.rewrite.rewriting import dequantize_products
from ..onnx.saving import save
from ..support.outputs import FileName
from .branches import unreached_parts
from .checking import check, run_each
from .drafts import rewritten, within_limit
from .settings import Settings


def accelerate_file(source: FileName, target: FileName, settings: Settings) -> Report:
    if not settings.samples:
        draft, report = rewritten(source, Choices(settings.int8))
        save(draft, target)
        return report

    references, source_error = _references(source, settings)  # first, so that a bad sample leaves no target
    draft, report = within_limit(source, references, settings) if settings.int8 else rewritten(source, Choices())
    unreached = unreached_parts(draft, settings)
    save(draft, target)
    del draft
    before, after = (OnnxModel.open(path, threads=settings.threads, optimize=False) for path in (source, target))
    found = check(before, after, references, settings, is_timed=report.is_changed)
    return replace(report, check=found._replace(source_error=source_error, unreached=unreached))


def _references(source: FileName, settings: Settings) -> tuple[list[Outputs], float | None]:
    """The outputs to compare with, and the source's own error if they are not its own.

    Without int8 a model keeps its meaning, and so is its own reference.
    """
    threads, samples = settings.threads, settings.samples
    own = list(run_each(OnnxModel.open(source, threads=threads, optimize=False), samples, "running the source"))
    if not settings.int8:
        return own, None
    for number, outputs in zip(samples, own):
        for name, array in outputs.items():
            if array.dtype.kind == "f" and array.size and np.isnan(array).all():
                raise ArgumentError(f"sample {number}: the source's {name!r} is all NaN; give a sample of real input")
    draft, is_quantized = draft_of(source, dequantize_products)
    if not is_quantized:
        return own, None
    references = list(run_each(OnnxModel(draft, threads), samples, "running the source in float"))
    return references, worst_error(compare(references, own))
