"""Writing a rewritten model, whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path

from ..core.errors import ArgumentError
from ..models.report import Report
from ..support.files import replacing
from ..support.memory import release_garbage_of
from ..support.outputs import ONNX, WEIGHTS, check_outputs, is_standard_output
from . import external_data
from .model_file import ModelFile
from .rewrite.context import Choices
from .rewrite.rewriting import rewrite


def rewrite_file(source: str | os.PathLike[str], target: str | os.PathLike[str], choices: Choices) -> Report:
    file = ModelFile.open(source)
    originals = {Path(source), *file.data_files()}
    check_outputs([(target, ONNX)], originals)
    report = rewrite(file, choices)
    model, externals = file.to_proto()
    del file
    release_garbage_of(source)  # its graph has circles, and holds the source's copy of the weights
    if external_data.fit_inside(model, externals):
        external_data.take_inside(externals)
        with replacing(target, ONNX) as written:
            written.write(model.SerializeToString())
        return report

    if is_standard_output(target):
        raise ArgumentError("a model past 2 GiB takes two files; give target a file's name")
    beside = Path(target).with_name(f"{Path(target).name}.data")
    check_outputs([(beside, WEIGHTS)], originals)
    with replacing(target, ONNX) as written, replacing(beside, WEIGHTS) as data:
        external_data.move_to(externals, data, beside.name)
        written.write(model.SerializeToString())
        written.flush()  # a full disk must show before the weights take their place
    return report
