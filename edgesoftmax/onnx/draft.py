"""A rewritten model, on its way to a file or a session."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import onnx

from ..support.memory import release_garbage_of
from ..support.outputs import FileName
from .external_data import External
from .model_file import ModelFile

Result = TypeVar("Result")


class Draft(NamedTuple):
    model: onnx.ModelProto
    externals: list[External]
    """Its large weights. Those that are unchanged still lie in the source's files."""
    source: str
    data_files: set[Path]
    """Those of the source."""


def draft_of(source: FileName, change: Callable[[ModelFile], Result]) -> tuple[Draft, Result]:
    """The source after `change`, and what that returned."""
    file = ModelFile.open(source)
    data_files = file.data_files()
    result = change(file)
    draft = Draft(*file.to_proto(), os.fspath(source), data_files)
    del file
    release_garbage_of(source)  # its graph has circles
    return draft, result
