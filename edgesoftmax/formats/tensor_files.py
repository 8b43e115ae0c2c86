"""Tensors and labels as users save them: .npy files, raw dumps from a board, and one label a line."""

from __future__ import annotations

import io
import math
import tokenize
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..core.arrays import HostArray
from ..core.dtypes import DType
from ..core.errors import ArgumentError
from ..core.files import replacing
from ..core.tensor_info import TensorInfo

MAX_LABEL_CHARACTERS = 1 << 26
_MAX_HEADER_BYTES = 1 << 16


def read_npy(path: Path) -> HostArray:
    """The numbers in a .npy file. The header is checked against the file's size before anything is allocated."""
    with _open_regular(path) as file:
        start = io.BytesIO(file.read(_MAX_HEADER_BYTES))
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(start)
        except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
            raise ArgumentError(
                f"{path} is not a .npy file, or its header is cut off or damaged; "
                "save it with numpy.save, or give a raw dump's shape and type"
            ) from error
        file.seek(start.tell())
        if dtype.kind not in "biuf":
            raise ArgumentError(f"{path} holds {dtype} values; save an array of real numbers")
        return _read_values(file, path, shape, dtype, fortran_order)


def read_raw(path: Path, shape: tuple[int, ...], dtype: DType) -> HostArray:
    """A dump with no header: values in C order and this machine's byte order."""
    with _open_regular(path) as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            raise ArgumentError(f"{path} is a .npy file, which knows its shape and type; it is not a raw dump")
        file.seek(0)
        return _read_values(file, path, shape, dtype, False)


def write_npy(arrays: Mapping[Path, HostArray]) -> None:
    """Save each array to its file. None is replaced until all are written."""
    with ExitStack() as files:
        for path, array in arrays.items():
            if array.dtype.kind not in "biuf":
                raise ArgumentError(f"a .npy file cannot hold {array.dtype}; choose another type, such as float32")
            values = np.require(array, requirements="C")
            file = files.enter_context(replacing(path))
            # numpy.save cannot write to a pipe, and on a full disk it does not say why it failed.
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(values))
            file.write(values.reshape(-1).data)
            file.flush()


def read_labels(path: Path, *counts: int) -> list[str]:
    """One label a line, as many as one of `counts`. Blank lines after them are ignored."""
    with open(path, encoding="utf-8-sig") as file:
        try:
            text = file.read(MAX_LABEL_CHARACTERS + 1)
        except UnicodeDecodeError as error:
            raise ArgumentError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    if len(text) > MAX_LABEL_CHARACTERS:
        raise ArgumentError(f"{path} is over the limit of {MAX_LABEL_CHARACTERS:,} characters for labels")
    labels = text.split("\n")
    # A space can be a label, as in a CTC alphabet, so a line of spaces stays if the count needs it.
    while labels and (not labels[-1] or (labels[-1].isspace() and len(labels) not in counts)):
        labels.pop()
    if len(labels) not in counts:
        classes = " or ".join(map(str, sorted(set(counts))))
        raise ArgumentError(f"{path} has {len(labels)} labels, but there are {classes} classes; give one label a line")
    return labels


def _open_regular(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise ArgumentError(f"{path} is a folder, pipe or device; give a regular file")
    return open(path, "rb")


def _read_values(file: BinaryIO, path: Path, shape: tuple[int, ...], dtype: DType, fortran_order: bool) -> HostArray:
    try:
        info = TensorInfo(shape, dtype)
    except ArgumentError as error:
        raise ArgumentError(f"{path}: {error}") from error
    count = math.prod(shape)
    needed, present = count * dtype.itemsize, path.stat().st_size - file.tell()
    if needed != present:
        cause = "it is cut off" if present < needed else "it holds something more"
        raise ArgumentError(
            f"{path} has {present:,} bytes of values, but {dtype.name} of shape {shape} takes {needed:,}; "
            f"{cause}, or the shape or type is wrong"
        )
    values = np.fromfile(file, dtype, count).reshape(shape, order="F" if fortran_order else "C")
    return values.astype(info.dtype, order="C", copy=False)
