"""Saving the results of `run`, each in the format that its file's name says."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..core.arrays import HostArray
from ..core.qtensor import QTensor, unlabel
from ..formats.tensor_files import write_npy, write_npz
from ..formats.text_tensors import DELIMITERS, LISTS, TABLE, write_lists, write_table
from ..support.files import replacing
from ..support.outputs import NPY, NPZ, Kind, check_outputs, is_standard_output
from . import display
from .messages import warn

_TEXT_SUFFIXES = (*DELIMITERS, ".json")
_FORMATS: dict[str, tuple[Kind, Callable[[BinaryIO, HostArray], None]]] = {
    ".npy": (NPY, write_npy),
    ".npz": (NPZ, write_npz),
    **{suffix: (TABLE, partial(write_table, delimiter=delimiter)) for suffix, delimiter in DELIMITERS.items()},
    ".json": (LISTS, write_lists),
}


def check_targets(targets: Iterable[Path], inputs: Iterable[Path | str | None]) -> None:
    check_outputs([(path, _format(path)[0]) for path in targets], filter(None, inputs))


def save(results: Mapping[Path, HostArray | QTensor]) -> None:
    """No file is replaced until all are written."""
    # Text has no type to tell a reader that its integers are quantized, so it gets the real numbers.
    saved = {path: display.reals(each) if _suffix(path) in _TEXT_SUFFIXES else each for path, each in results.items()}
    with ExitStack() as files:
        for path in sorted(saved, key=is_standard_output):  # last, since it cannot be taken back
            kind, write = _format(path)
            file = files.enter_context(replacing(path, kind))
            write(file, unlabel(saved[path])[0])
            file.flush()
    for path, result in saved.items():
        print(f"wrote {path}: {display.describe(result)}")
        if _suffix(path) not in _FORMATS:
            warn(f"{path} is in the .npy format; the formats are {', '.join(_FORMATS)}")


def _format(path: Path) -> tuple[Kind, Callable[[BinaryIO, HostArray], None]]:
    return _FORMATS.get(_suffix(path), _FORMATS[".npy"])


def _suffix(path: Path) -> str:
    return path.suffix.lower() or ".npy"
