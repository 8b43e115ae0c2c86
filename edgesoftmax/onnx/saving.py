"""Writing a rewritten model, whole or not at all."""

from __future__ import annotations

from pathlib import Path

from ..core.errors import ArgumentError
from ..support.files import replacing
from ..support.outputs import ONNX, WEIGHTS, FileName, check_outputs, is_standard_output
from . import external_data
from .draft import Draft
from .wire import write_model


def save(draft: Draft, target: FileName) -> None:
    """It uses `draft` up."""
    originals = [Path(draft.source), *draft.data_files]
    check_outputs([(target, ONNX)], originals)
    if external_data.fit_inside(draft.model, draft.externals):
        with replacing(target, ONNX) as written:
            write_model(written, draft.model, draft.externals)
        return

    if is_standard_output(target):
        raise ArgumentError("a model past 2 GiB takes two files; give target a file's name")
    beside = Path(target).with_name(f"{Path(target).name}.data")
    check_outputs([(beside, WEIGHTS)], originals)
    with replacing(target, ONNX) as written, replacing(beside, WEIGHTS) as data:
        external_data.move_to(draft.externals, data, beside.name)
        written.write(draft.model.SerializeToString())
        written.flush()  # a full disk must show before the weights take their place
