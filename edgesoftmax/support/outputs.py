"""What an output may replace: a writable file of its own kind, which is none of the inputs."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Union

from ..core.errors import ArgumentError

FileName = Union[str, "os.PathLike[str]"]

STANDARD_OUTPUT = Path("/dev/stdout")
_START_BYTES = 4096


class Kind(NamedTuple):
    """A kind of file. It is known by how it starts, since names are what users get wrong."""

    name: str
    start: bytes
    """A regular expression."""

    def describes(self, path: Path) -> bool:
        with open(path, "rb") as file:
            return bool(re.match(self.start, file.read(_START_BYTES), re.DOTALL))


NPY = Kind("a .npy file", rb"\x93NUMPY")
NPZ = Kind("an .npz file", rb"PK\x03\x04.{26}[^\x00]*?\.npy")  # a checkpoint or a spreadsheet is a zip file too
TFLITE = Kind("a TFLite model", rb".{4}TFL3")
# The IR version, from 3, and then another field of a model. A tensor's .pb file starts with the same first field.
ONNX = Kind("an ONNX model", rb"\x08[\x03-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]")
WEIGHTS = Kind("a file of weights", b"(?!%b)" % b"|".join(kind.start for kind in (NPY, NPZ, TFLITE, ONNX)))


def check_outputs(outputs: Iterable[tuple[FileName, Kind]], inputs: Iterable[FileName] = ()) -> None:
    """Refuse, before the work starts, each output that could not or must not be written."""
    originals = [each for each in inputs if os.path.isfile(each)]
    taken: set[str] = set()
    for output, kind in outputs:
        refuse_folder(output)
        path = Path(output)
        if not is_stream(path) and not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, f"there is no folder {path.parent}", os.fspath(output))
        if path.exists() and any(map(path.samefile, originals)):
            raise ArgumentError(f"{path} is an input, which is never changed; give the output another name")
        if is_stream(path):
            continue
        if os.path.realpath(path) in taken:
            raise ArgumentError(f"two outputs have the same file, {path}; give each its own")
        taken.add(os.path.realpath(path))
        check_replaceable(path, kind)


def check_replaceable(path: Path, kind: Kind) -> None:
    if not path.exists():
        return
    remedy = "give the output another name, or delete that file first"
    if not path.is_file() or (path.stat().st_size and not kind.describes(path)):
        raise ArgumentError(f"{path} exists and is not {kind.name}; {remedy}")
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):  # root has access whatever the mode
        raise ArgumentError(f"{path} is read-only; {remedy}")


def refuse_folder(path: FileName) -> None:
    """`Path` drops a slash at the end, so call this before making one."""
    if os.path.basename(path) in ("", ".", "..") or os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "that is a folder's name; name a file in it", os.fspath(path))


def is_standard_output(path: FileName) -> bool:
    return Path(path) in (STANDARD_OUTPUT, Path("/dev/fd/1"), Path("/proc/self/fd/1"))


def is_stream(path: Path) -> bool:
    """Whether writing to it replaces nothing."""
    return is_standard_output(path) or path.is_fifo() or path.is_char_device()
