"""The one reader of ONNX models. Nobody has vouched for one, so its bytes and its constants have limits."""

from __future__ import annotations

import copy
import logging
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import numpy_helper

from ..core.arguments import MAX_RANK
from ..core.arrays import HostArray
from ..core.errors import ArgumentError, UnreadableModelError
from . import external_data
from .dtypes import dtype_of
from .external_data import MAX_MODEL_BYTES, MEMORY, External, find_externals, locate
from .nodes import is_defined
from .shelf import Shelf
from .tidying import tidy
from .wire import read_model

MAX_NODES = 1_000_000
PRODUCER = "edgesoftmax"

# Its warnings about a damaged model would be printed beside our error.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


class ModelFile:
    """Reads a constant only when asked, so the weights outside a head are never decoded."""

    def __init__(self, proto: onnx.ModelProto, path: Path | None) -> None:
        """It keeps `proto`, and may change it."""
        self._source, self._path = proto, path and path.parent.resolve() / path.name
        self._bytes_left = MAX_MODEL_BYTES  # for all the constants that are read
        if not proto.graph.output or not proto.opset_import:
            raise UnreadableModelError("the model lacks its outputs or its opset; it is cut off, or is not ONNX")
        if len(proto.graph.node) > MAX_NODES:
            raise UnreadableModelError(f"the model has {len(proto.graph.node)} nodes; the limit is {MAX_NODES}")
        try:
            tidy(proto)
            self._shelf = Shelf(proto)
            self.functions = [copy.deepcopy(each) for each in proto.functions]
            """The model's local ones. They stay out of onnx-ir, which cannot read them all, unless they are inlined."""
            proto.ClearField("functions")
            self.model = ir.serde.deserialize_model(proto)
        except UnreadableModelError:
            raise
        except (ir.serde.SerdeError, TypeError, ValueError) as error:
            raise UnreadableModelError(f"the model is damaged: {_first_cause(error)}") from error
        self.graph = self.model.graph
        self.inputs = [value for value in self.graph.inputs if not value.is_initializer()]

    @classmethod
    def open(cls, source: Any) -> ModelFile:
        if isinstance(source, onnx.ModelProto):
            return cls(copy.deepcopy(source), None)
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
                return cls(read_model(file, size), path)
        except OSError as error:
            raise UnreadableModelError(f"cannot read {path}: {error.strerror}") from error
        except (DecodeError, UnicodeDecodeError) as error:
            raise UnreadableModelError(f"{path} is cut off, or is not an ONNX model") from error

    def opset_of(self, domain: str) -> int:
        """0 for a domain that the model does not import."""
        return self.model.opset_imports.get(domain, 0)

    def sort(self) -> None:
        """Put each node after those that it reads. ONNX asks for that order, but ONNX Runtime takes any."""
        try:
            self.graph.sort()
        except ValueError as error:
            raise UnreadableModelError("the model has a cycle; it is damaged") from error

    def read(self, constant: ir.TensorProtocol, *, counts: bool = True) -> HostArray:
        """One that the caller does not keep need not count toward the limit."""
        if type(constant) is ir.Tensor:  # one that we made
            return constant.numpy()
        tensor = constant.raw if isinstance(constant, ir.serde.TensorProtoTensor) else ir.to_proto(constant)
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims[: MAX_RANK + 1])
        size = math.prod(shape) * dtype.itemsize
        if len(shape) > MAX_RANK or min(shape, default=0) < 0 or size > self._bytes_left:
            raise UnreadableModelError(
                f"constant {tensor.name!r} claims the shape {shape}; "
                f"the limits are rank {MAX_RANK}, and {MAX_MODEL_BYTES} bytes of constants in all"
            )
        self._bytes_left -= size if counts else 0
        external = locate(tensor, self._path) if tensor.data_location == onnx.TensorProto.EXTERNAL else None
        try:
            if external:
                return np.frombuffer(external.read(), dtype).reshape(shape)
            return np.asarray(numpy_helper.to_array(tensor))
        except (ValueError, TypeError, OSError, RuntimeError) as error:
            raise UnreadableModelError(f"constant {tensor.name!r} of shape {shape} cannot be read: {error}") from error

    def data_files(self) -> set[Path]:
        """Those that hold the source's external data."""
        parts = self._source, onnx.ModelProto(functions=self.functions)
        places = [each.place for part in parts for each in find_externals(part, self._path)]
        return {place for place in places if isinstance(place, Path) and place != self._path}

    def to_proto(self) -> tuple[onnx.ModelProto, list[External]]:
        """The model as it stands, and where its external data still lies. Nothing may use this file afterwards."""
        arrays = {}
        for name, value in self.graph.initializers.items():
            made = value.const_value
            if type(made) is ir.Tensor and made.nbytes >= external_data.LARGE_BYTES:
                arrays[name] = made.numpy()
                value.const_value = ir.ExternalTensor(MEMORY, 0, made.nbytes, made.dtype, shape=made.shape, name=name)
        for value in (value for graph in self.model.graphs() for value in graph.initializers.values()):
            if not value.is_graph_input() and not value.is_graph_output():
                value.type = value.shape = None  # a declaration would go stale when a quantizer transposes the weight
        try:
            proto = ir.serde.serialize_model(self.model)
        except (ir.serde.SerdeError, TypeError, ValueError) as error:
            raise UnreadableModelError(f"the model is damaged: {_first_cause(error)}") from error
        proto.functions.extend(self.functions)
        self._shelf.put_back(proto)
        return proto, find_externals(proto, self._path, arrays)


def require_defined(value: ir.Value) -> None:
    if not is_defined(value):
        raise UnreadableModelError(f"the model reads the tensor {value.name!r}, but nothing gives it; it is damaged")


def _first_cause(error: BaseException) -> str:
    """onnx-ir's own messages quote whole nodes."""
    while error.__context__ is not None:
        error = error.__context__
    return " ".join(str(error).split())[:200]
