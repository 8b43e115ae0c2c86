"""Constants whose data lies outside their model's message: finding it, taking it inside, or writing it beside."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import onnx

from ..core.arrays import HostArray
from ..core.errors import UnreadableModelError
from .shelf import bodies_of

MAX_MODEL_BYTES = 2**31 - 1  # protobuf's own limit
LARGE_BYTES = 2**16  # from this size on, a weight is kept out of its model's message for as long as it can be
OWN_FILE, MEMORY = "edgesoftmax-own-file", "edgesoftmax-memory"  # the locations of such weights
_ALIGNMENT = 2**16  # so that any system can map a tensor
_OVERHEAD = 64  # more than a tensor's bytes cost in tags and lengths


class External(NamedTuple):
    tensor: onnx.TensorProto
    place: Path | HostArray
    """A file, or the array itself."""
    offset: int
    length: int

    def read(self) -> memoryview:
        if not isinstance(self.place, Path):
            return np.ascontiguousarray(self.place).reshape(-1).view(np.uint8).data
        content = np.fromfile(self.place, np.uint8, self.length, offset=self.offset)
        if content.size != self.length:
            raise UnreadableModelError(f"{self.place} changed while it was read")
        return content.data


def locate(tensor: onnx.TensorProto, model_path: Path | None) -> External:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    try:
        if model_path is None:
            raise ValueError("its data is in another file; pass the model's path")
        location, offset, size = entries.get("location", ""), int(entries.get("offset", 0)), bytes_of(tensor)
        path = model_path if location == OWN_FILE else _data_file(model_path, location)
        if int(entries.get("length", 0)) not in (0, size):  # to ONNX Runtime, 0 means that none is given
            raise ValueError(f"it takes {size} bytes, but its length is given as {entries['length']}")
        if size < 0 or not 0 <= offset <= path.stat().st_size - size:
            raise ValueError(f"{location!r} is too short for it")
    except (ValueError, KeyError, OSError, RuntimeError) as error:
        raise UnreadableModelError(f"constant {tensor.name!r} cannot be read: {error}") from error
    return External(tensor, path, offset, size)


def find_externals(
    model: onnx.ModelProto, path: Path | None, arrays: Mapping[str, HostArray] | None = None
) -> list[External]:
    """`arrays` has, by name, the data of those that are in MEMORY."""
    arrays = arrays or {}
    return [
        External(tensor, arrays[tensor.name], 0, bytes_of(tensor))
        if tensor.name in arrays and any(entry.value == MEMORY for entry in tensor.external_data)
        else locate(tensor, path)
        for tensor in _tensors(model)
        if tensor.data_location == onnx.TensorProto.EXTERNAL
    ]


def split(
    externals: Iterable[External], tensors: Iterable[onnx.TensorProto]
) -> tuple[dict[str, External], list[External]]:
    """Those that are among `tensors`, by name; and the others."""
    among = {id(tensor): tensor for tensor in tensors}
    named, others = {}, []
    for each in externals:
        if id(each.tensor) in among:
            named[each.tensor.name] = each
        else:
            others.append(each)
    return named, others


def fit_inside(model: onnx.ModelProto, externals: Collection[External]) -> bool:
    """Measuring a model costs as much as serializing it, so one that is already whole is not measured."""
    outside = [each.length + _OVERHEAD for each in externals if each.tensor.data_location]
    return not outside or bool(model.ByteSize() + sum(outside) <= MAX_MODEL_BYTES)


def take_inside(externals: Iterable[External]) -> None:
    for each in externals:
        each.tensor.raw_data = bytes(each.read())
        forget_location(each.tensor)


def move_to(externals: Iterable[External], target: BinaryIO, location: str) -> None:
    for each in externals:
        target.write(bytes(-target.tell() % _ALIGNMENT if each.length >= _ALIGNMENT else -target.tell() % 64))
        set_location(each.tensor, location, target.tell(), each.length)
        target.write(each.read())


def set_location(tensor: onnx.TensorProto, location: str, offset: int, length: int) -> None:
    forget_location(tensor)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))


def forget_location(tensor: onnx.TensorProto) -> None:
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in bodies_of(model):
        sparse = list(getattr(body, "sparse_initializer", ()))
        yield from getattr(body, "initializer", ())
        for attribute in (attribute for node in body.node for attribute in node.attribute):
            yield from (attribute.t, *attribute.tensors)
            sparse.append(attribute.sparse_tensor)
        yield from (part for each in sparse for part in (each.values, each.indices))


def bytes_of(tensor: onnx.TensorProto) -> int:
    packed = re.search(r"(?:INT|FLOAT)([246])(?!\d)", onnx.TensorProto.DataType.Name(tensor.data_type))
    bits = int(packed[1]) if packed else 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return -(-math.prod(tensor.dims) * bits // 8)


def _data_file(model: Path, location: str) -> Path:
    """The file that `location` names. A link may leave the model's folder only for the model's own hub cache."""
    folder = model.parent
    entry = folder / location
    path = entry.resolve()
    stores = _hub_stores(model) if entry.parent.resolve().is_relative_to(folder) else []
    if not any(map(path.is_relative_to, [folder, *stores])) or not path.is_file():
        raise ValueError(f"its data must be a file inside the model's folder, not {location!r}")
    return path


def _hub_stores(model: Path) -> list[Path]:
    """The folders of content behind a model in a Hugging Face cache, and none for any other model.

    There, each file under REPOSITORY/snapshots is a link into REPOSITORY/blobs, and may be linked on from there
    into a marked store that all the repositories share.
    """
    for repository in (folder.parent for folder in model.parents if folder.name == "snapshots"):
        own, shared = repository / "blobs", repository.parent / "blobs"
        stores = [own, shared] if (shared / ".huggingface-shared-blobs").is_file() else [own]
        if any(map(model.resolve().is_relative_to, stores)):
            return stores
    return []
