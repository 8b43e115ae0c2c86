"""An ONNX model that nobody has vouched for: its bytes, its constants and their limits."""

from __future__ import annotations

import graphlib
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import numpy_helper

from ...core.arguments import MAX_RANK
from ...core.arrays import HostArray
from ...core.errors import ArgumentError, UnreadableModelError
from .dtypes import dtype_of

MAX_MODEL_BYTES = 2**31 - 1  # protobuf's own limit; it also bounds all the constants that a head reads
MAX_NODES = 1_000_000
PRODUCER = "edgesoftmax"


class External(NamedTuple):
    tensor: onnx.TensorProto
    path: Path
    offset: int
    length: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


class ModelFile:
    """Reads a constant only when asked, so the weights outside a head are never decoded."""

    def __init__(self, model: onnx.ModelProto, path: Path | None) -> None:
        self.model, self.graph = model, model.graph
        self._path = path and path.parent.resolve() / path.name
        self._bytes_left = MAX_MODEL_BYTES
        if not self.graph.output or not model.opset_import:
            raise UnreadableModelError("the model lacks its outputs or its opset; it is cut off, or is not ONNX")
        if len(self.graph.node) > MAX_NODES:
            raise UnreadableModelError(f"the model has {len(self.graph.node)} nodes; the limit is {MAX_NODES}")
        self.opsets = {domain_of(entry): entry.version for entry in model.opset_import}
        self.initializers = {tensor.name: tensor for tensor in self.graph.initializer}
        self.inputs = [value.name for value in self.graph.input if value.name not in self.initializers]
        self.producers: dict[str, onnx.NodeProto] = {}
        given = set(self.inputs)
        for node in self.graph.node:
            for name in filter(None, node.output):
                earlier = self.producers.get(name)
                if _is_constant(node) and name not in given and (earlier is None or _is_constant(earlier)):
                    self.initializers.pop(name, None)  # ONNX Runtime takes the last of two constants with one name
                elif earlier is not None or name in given or name in self.initializers:
                    raise UnreadableModelError(f"the model defines the tensor {name!r} twice; it is damaged")
                self.producers[name] = node

    @classmethod
    def open(cls, source: Any) -> ModelFile:
        if isinstance(source, onnx.ModelProto):
            return cls(source, None)
        if not isinstance(source, (str, os.PathLike)):
            raise ArgumentError(f"source must be a path or an onnx.ModelProto, not a {type(source).__name__}")
        path = Path(source)
        try:
            size = path.stat().st_size
            if size > MAX_MODEL_BYTES:
                raise UnreadableModelError(
                    f"{path} has {size} bytes; the limit is {MAX_MODEL_BYTES}, so use external data"
                )
            with path.open("rb") as file:
                return cls(onnx.ModelProto.FromString(file.read(size)), path)
        except OSError as error:
            raise UnreadableModelError(f"cannot read {path}: {error.strerror}") from error
        except (DecodeError, UnicodeDecodeError) as error:
            raise UnreadableModelError(f"{path} is cut off, or is not an ONNX model") from error

    def read(self, tensor: onnx.TensorProto) -> HostArray:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims[: MAX_RANK + 1])
        size = math.prod(shape) * dtype.itemsize
        if len(shape) > MAX_RANK or min(shape, default=0) < 0 or size > self._bytes_left:
            raise UnreadableModelError(
                f"constant {tensor.name!r} claims the shape {shape}; "
                f"the limits are rank {MAX_RANK}, and {MAX_MODEL_BYTES} bytes of constants in all"
            )
        self._bytes_left -= size
        external = self.locate(tensor) if tensor.data_location == onnx.TensorProto.EXTERNAL else None
        try:
            if external:
                content = external.read()
                tensor = onnx.TensorProto(name=tensor.name, dims=shape, data_type=tensor.data_type, raw_data=content)
            return np.asarray(numpy_helper.to_array(tensor))
        except (ValueError, TypeError, OSError, RuntimeError) as error:
            raise UnreadableModelError(f"constant {tensor.name!r} of shape {shape} cannot be read: {error}") from error

    def locate(self, tensor: onnx.TensorProto) -> External:
        """Where a constant's external data lies."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        try:
            if self._path is None:
                raise ValueError("its data is in another file; pass the model's path")
            location, offset, size = entries.get("location", ""), int(entries.get("offset", 0)), _bytes_of(tensor)
            path = _data_file(self._path, location)
            if int(entries.get("length", 0)) not in (0, size):  # to ONNX Runtime, 0 means that none is given
                raise ValueError(f"it takes {size} bytes, but its length is given as {entries['length']}")
            if size < 0 or not 0 <= offset <= path.stat().st_size - size:
                raise ValueError(f"{location!r} is too short for it")
        except (ValueError, KeyError, OSError, RuntimeError) as error:
            raise UnreadableModelError(f"constant {tensor.name!r} cannot be read: {error}") from error
        return External(tensor, path, offset, size)


def in_running_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Each after those whose outputs it reads. ONNX asks for that order, but ONNX Runtime takes any."""
    writers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    sources = {index: [writers[name] for name in nodes[index].input if name in writers] for index in writers.values()}
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(sources).static_order()]
    except graphlib.CycleError as error:
        name = next(filter(None, nodes[error.args[1][0]].output))
        raise UnreadableModelError(f"the model has a cycle through the tensor {name!r}; it is damaged") from error


def _is_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and not domain_of(node)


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


def domain_of(entry: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    """The standard domain has two names."""
    return "" if entry.domain == "ai.onnx" else entry.domain
