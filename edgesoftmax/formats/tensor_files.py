"""Tensors and labels as users save them: .npy files, raw dumps from a board, and one label a line."""

from __future__ import annotations

import math
import tokenize
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..core.arrays import HostArray
from ..core.dtypes import DType
from ..core.errors import ArgumentError
from ..core.files import replacing
from ..core.tensor_info import TensorInfo

MAX_LABEL_BYTES = 64 << 20


def read_npy(path: Path) -> HostArray:
    """The numbers in a .npy file. The header is checked against the file's size before anything is allocated."""
    with _open_regular(path) as file:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(file)
        except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
            raise ArgumentError(
                f"{path} is not a .npy file, or its header is damaged; save it with numpy.save"
            ) from error
        if dtype.kind not in "biuf":
            raise ArgumentError(f"{path} holds {dtype} values; save an array of real numbers")
        return _read_values(file, path, shape, dtype, fortran_order)


def read_raw(path: Path, shape: tuple[int, ...], dtype: DType) -> HostArray:
    """A dump with no header: little-endian values in C order."""
    with _open_regular(path) as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            raise ArgumentError(f"{path} is a .npy file, which knows its shape and type; it is not a raw dump")
        file.seek(0)
        return _read_values(file, path, shape, dtype if np.little_endian else dtype.newbyteorder(), False)


def write_npy(path: Path, array: HostArray) -> None:
    if array.dtype.kind not in "biuf":
        raise ArgumentError(f"a .npy file cannot hold {array.dtype}; choose another type, such as float32")
    array = np.require(array, requirements="C")
    with replacing(path) as file:
        # numpy.save cannot write to a pipe, and on a full disk it does not say why it failed.
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.reshape(-1).data)


def read_labels(path: Path, count: int) -> list[str]:
    """One label on each of `count` lines. Blank lines after them are ignored."""
    with open(path, encoding="utf-8-sig") as file:
        try:
            text = file.read(MAX_LABEL_BYTES + 1)
        except UnicodeDecodeError as error:
            raise ArgumentError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    if len(text) > MAX_LABEL_BYTES:
        raise ArgumentError(f"{path} is over the limit of {MAX_LABEL_BYTES >> 20} MiB for labels")
    labels = text.removesuffix("\n").split("\n") if text else []
    # Spaces can be a label, as in a CTC alphabet, so a line of them is dropped only beyond the last class.
    while labels and (not labels[-1] or (len(labels) > count and labels[-1].isspace())):
        labels.pop()
    if len(labels) != count:
        raise ArgumentError(f"{path} has {len(labels)} labels, but there are {count} classes; give one label a line")
    return labels


def _open_regular(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise ArgumentError(f"{path} is a folder, pipe or device; give a regular file")
    return open(path, "rb")


def _read_values(file: BinaryIO, path: Path, shape: tuple[int, ...], dtype: DType, fortran_order: bool) -> HostArray:
    try:
        count = math.prod(size or 0 for size in TensorInfo(shape, dtype).shape)
    except ArgumentError as error:
        raise ArgumentError(f"{path}: {error}") from error
    needed, present = count * dtype.itemsize, path.stat().st_size - file.tell()
    if needed != present:
        cause = "it is cut off" if present < needed else "it holds something more"
        raise ArgumentError(
            f"{path} has {present:,} bytes of values, but {dtype.name} of shape {shape} takes {needed:,}; "
            f"{cause}, or the shape or type is wrong"
        )
    values = np.fromfile(file, dtype, count).reshape(shape, order="F" if fortran_order else "C")
    return values.astype(dtype.newbyteorder("="), order="C", copy=False) if dtype.kind != "V" else values
