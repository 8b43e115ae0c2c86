"""Writing a rewritten model, whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path

from ..core.errors import ArgumentError
from ..formats.onnx.model_file import ModelFile
from ..models.report import Report
from ..support.files import replacing
from ..support.outputs import ONNX, WEIGHTS, check_outputs, is_standard_output
from . import weights
from .rewrite import rewrite


def rewrite_file(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> Report:
    file = ModelFile.open(source)
    originals = {Path(source), *(each.path for each in weights.find_externals(file))}
    check_outputs([(target, ONNX)], originals)
    report = rewrite(file)
    externals = weights.find_externals(file)
    if weights.fit_inside(file.model, externals):
        weights.take_inside(externals)
        with replacing(target, ONNX) as written:
            written.write(file.model.SerializeToString())
        return report

    if is_standard_output(target):
        raise ArgumentError("a model past 2 GiB takes two files; give target a file's name")
    beside = Path(target).with_name(f"{Path(target).name}.data")
    check_outputs([(beside, WEIGHTS)], originals)
    with replacing(target, ONNX) as written, replacing(beside, WEIGHTS) as data:
        weights.move_to(externals, data, beside.name)
        written.write(file.model.SerializeToString())
        written.flush()  # a full disk must show before the weights take their place
    return report
