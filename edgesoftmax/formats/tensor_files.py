"""Tensors in binary files: NumPy's .npy and .npz, and raw dumps from a board."""

from __future__ import annotations

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..core.arrays import HostArray
from ..core.dtypes import DType, as_dtype
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo

MAX_NPZ_BYTES = 1 << 30  # of one array, unpacked
_MAX_HEADER_BYTES = 1 << 16
_MAX_LISTED_NAMES = 20


def is_npy(path: Path) -> bool:
    """Whether the file starts as a .npy file does, whatever its name."""
    with _open_regular(path) as file:
        return file.read(len(npy.MAGIC_PREFIX)) == bytes(npy.MAGIC_PREFIX)


def read_npy(path: Path) -> HostArray:
    with _open_regular(path) as file:
        return _read_array(file, path.stat().st_size, str(path))


def read_npz(path: Path, name: str | None = None) -> HostArray:
    """The array of that name, or the only one. No other is unpacked."""
    with _open_npz(path) as archive:
        members = _members(archive)
        name = choose_array(path, members, name)
        return _read_member(archive, members[name], f"{path}:{name}")


def names_in_npz(path: Path) -> list[str]:
    with _open_npz(path) as archive:
        return list(_members(archive))


def read_raw(path: Path, shape: tuple[int, ...], dtype: DType) -> HostArray:
    """A dump with no header: values in C order and this machine's byte order."""
    if is_npy(path):
        raise ArgumentError(f"{path} is a .npy file, which knows its shape and type; it is not a raw dump")
    _check_size(str(path), shape, dtype, path.stat().st_size)
    return np.fromfile(path, dtype).reshape(shape)


def choose_array(path: Path, names: Collection[str], wanted: str | None) -> str:
    """One of the arrays that a file holds by name."""
    if wanted is None and len(names) == 1:
        return next(iter(names))
    if wanted is not None and wanted in names:
        return wanted
    if not names:
        raise ArgumentError(f"{path} holds no array; save the numbers in it as one")
    raise ArgumentError(f"{path} holds the arrays {list_names(names)}; say which, as {path}:NAME")


def list_names(names: Collection[str]) -> str:
    return ", ".join(map(repr, list(names)[:_MAX_LISTED_NAMES])) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")


def write_npy(file: BinaryIO, array: HostArray) -> None:
    values = np.require(_storable(array), requirements="C")
    # numpy.save cannot write to a pipe, and on a full disk it does not say why it failed.
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(values))
    file.write(values.reshape(-1).data)


def write_npz(file: BinaryIO, array: HostArray) -> None:
    np.savez(file, result=_storable(array))


def _storable(array: HostArray) -> HostArray:
    if array.dtype.kind not in "biuf":
        raise ArgumentError(f"a .npy or .npz file cannot hold {array.dtype}; choose another type, such as float32")
    return array


def _open_regular(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise ArgumentError(f"{path} is a folder, pipe or device; give a regular file")
    return open(path, "rb")


@contextmanager
def _open_npz(path: Path) -> Iterator[zipfile.ZipFile]:
    with _open_regular(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except ArgumentError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise ArgumentError(f"{path} is not an .npz file, or is cut off or damaged; use numpy.savez") from error


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, source: str) -> HostArray:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds no other method
        raise ArgumentError(f"{source} is not compressed as NumPy does it; use numpy.savez_compressed")
    if member.file_size > MAX_NPZ_BYTES:
        raise ArgumentError(
            f"{source} unpacks to {member.file_size:,} bytes, over the limit of {MAX_NPZ_BYTES:,}; save it as .npy"
        )
    with archive.open(member) as file:
        return _read_array(file, member.file_size, source)


def _read_array(file: IO[bytes], size: int, source: str) -> HostArray:
    """`size` bytes in the .npy format. The header is checked against that size before anything is allocated."""
    start = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(start)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise ArgumentError(
            f"{source} is not a .npy file, or its header is cut off or damaged; save it with numpy.save, "
            "end its name in .npz, .csv or .json if it is one of those, or give a raw dump's shape and type"
        ) from error
    if dtype.kind not in "biuf":
        raise ArgumentError(f"{source} holds {dtype} values; save an array of real numbers")
    _check_size(source, shape, dtype, size - start.tell())
    file.seek(start.tell())
    values = np.frombuffer(file.read(size - start.tell()), dtype).reshape(shape, order="F" if fortran_order else "C")
    return values.astype(as_dtype(dtype), order="C", copy=False)


def _check_size(source: str, shape: tuple[int, ...], dtype: DType, present: int) -> None:
    try:
        TensorInfo(shape, dtype)
    except ArgumentError as error:
        raise ArgumentError(f"{source}: {error}") from error
    needed = math.prod(shape) * dtype.itemsize
    if needed != present:
        cause = "it is cut off" if present < needed else "it holds something more"
        raise ArgumentError(
            f"{source} has {present:,} bytes of values, but {dtype.name} of shape {shape} takes {needed:,}; "
            f"{cause}, or the shape or type is wrong"
        )
