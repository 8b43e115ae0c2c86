"""Constants whose data is in another file: finding it, taking it into a model, or writing it beside one."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx

from ..core.errors import UnreadableModelError
from .shelf import bodies_of

MAX_MODEL_BYTES = 2**31 - 1  # protobuf's own limit
_ALIGNMENT = 2**16  # so that any system can map a tensor
_OVERHEAD = 64  # more than a tensor's bytes cost in tags and lengths


class External(NamedTuple):
    tensor: onnx.TensorProto
    path: Path
    offset: int
    length: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


def locate(tensor: onnx.TensorProto, model_path: Path | None) -> External:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    try:
        if model_path is None:
            raise ValueError("its data is in another file; pass the model's path")
        location, offset, size = entries.get("location", ""), int(entries.get("offset", 0)), _bytes_of(tensor)
        path = _data_file(model_path, location)
        if int(entries.get("length", 0)) not in (0, size):  # to ONNX Runtime, 0 means that none is given
            raise ValueError(f"it takes {size} bytes, but its length is given as {entries['length']}")
        if size < 0 or not 0 <= offset <= path.stat().st_size - size:
            raise ValueError(f"{location!r} is too short for it")
    except (ValueError, KeyError, OSError, RuntimeError) as error:
        raise UnreadableModelError(f"constant {tensor.name!r} cannot be read: {error}") from error
    return External(tensor, path, offset, size)


def find_externals(model: onnx.ModelProto, path: Path | None) -> list[External]:
    return [locate(tensor, path) for tensor in _tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL]


def fit_inside(model: onnx.ModelProto, externals: Collection[External]) -> bool:
    """Measuring a model costs as much as serializing it, so one that is already whole is not measured."""
    return not externals or bool(
        model.ByteSize() + sum(each.length + _OVERHEAD for each in externals) <= MAX_MODEL_BYTES
    )


def take_inside(externals: Iterable[External]) -> None:
    for each in externals:
        each.tensor.raw_data = each.read()
        each.tensor.ClearField("data_location")
        each.tensor.ClearField("external_data")


def move_to(externals: Iterable[External], target: BinaryIO, location: str) -> None:
    for each in externals:
        target.write(bytes(-target.tell() % _ALIGNMENT if each.length >= _ALIGNMENT else -target.tell() % 64))
        each.tensor.ClearField("external_data")
        for key, value in {"location": location, "offset": target.tell(), "length": each.length}.items():
            each.tensor.external_data.add(key=key, value=str(value))
        target.write(each.read())


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in bodies_of(model):
        sparse = list(getattr(body, "sparse_initializer", ()))
        yield from getattr(body, "initializer", ())
        for attribute in (attribute for node in body.node for attribute in node.attribute):
            yield from (attribute.t, *attribute.tensors)
            sparse.append(attribute.sparse_tensor)
        yield from (part for each in sparse for part in (each.values, each.indices))


def _bytes_of(tensor: onnx.TensorProto) -> int:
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
