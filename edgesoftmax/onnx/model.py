"""Whole .onnx models, in ONNX Runtime with our operators."""

from __future__ import annotations

import os
import weakref
from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import onnx

from ..core.arguments import as_threads
from ..core.errors import ArgumentError, BackendError, reported
from ..core.tensor_info import TensorInfo
from ..models.inputs import as_input, name_inputs
from ..support.forks import Lock, leak_if_forked
from ..support.memory import release_garbage_of
from . import external_data
from .model_file import ModelFile
from .rewrite.context import Choices
from .rewrite.rewriting import rewrite
from .session import DOMAIN, RUNTIME_ERRORS, describe_runtime, import_runtime, new_session


class _Loaded(NamedTuple):
    content: bytes
    path: str
    threads: int
    inputs: dict[str, TensorInfo | np.dtype[Any]]
    """A bare type where the model leaves the rank open."""
    explanation: list[str]


class OnnxModel:
    """A `Model` whose attention and softmax run on our kernels, and all else on ONNX Runtime's.

    Runs from several threads go side by side. A copy or a pickle holds the rewritten model's bytes.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, threads: int = 1, optimize: bool = True, int8: bool = False
    ) -> None:
        threads = as_threads(threads)
        import_runtime()
        file = ModelFile.open(path)
        explanation = str(rewrite(file, Choices(int8))).splitlines() if optimize else []
        others = Counter(node.op_type for node in file.graph if node.domain != DOMAIN)
        if others:
            explanation.append("ONNX Runtime runs " + ", ".join(f"{count} {op}" for op, count in others.items()))
        model, externals = file.to_proto()
        given = {value.name for value in file.inputs}
        del file
        release_garbage_of(path)  # its graph has circles, and holds the source's copy of the weights
        if not external_data.fit_inside(model, externals):
            raise ArgumentError(f"{path} has weights past the limit of 2 GiB; use accelerate, and ONNX Runtime itself")
        external_data.take_inside(externals)
        inputs = {value.name: _declared(value) for value in model.graph.input if value.name in given}
        self.__setstate__(_Loaded(model.SerializeToString(), os.fspath(path), threads, inputs, explanation))

    def __getstate__(self) -> _Loaded:
        return self._loaded

    def __setstate__(self, loaded: _Loaded) -> None:
        self._loaded, self._lock = loaded, Lock()
        with reported(
            ArgumentError, f"{loaded.path} is not a model that {describe_runtime()} can load", RUNTIME_ERRORS
        ):
            self._start()
        self._inputs = {
            name: TensorInfo((), each) if isinstance(each, np.dtype) else each for name, each in loaded.inputs.items()
        }
        self._outputs = {each.name: _info_of(each) for each in self._session.get_outputs()}

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return MappingProxyType(self._inputs)

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return MappingProxyType(self._outputs)

    def run(self, inputs: Any) -> dict[str, Any]:
        given, arrays = name_inputs(inputs, self._inputs), {}
        for name, wanted in self._loaded.inputs.items():
            info = TensorInfo(np.shape(given[name]), wanted) if isinstance(wanted, np.dtype) else wanted
            arrays[name] = as_input(name, given[name], info)
        with reported(BackendError, f"{self._loaded.path} failed to run", RUNTIME_ERRORS):
            with self._lock:
                if self._process != os.getpid():  # a forked child has neither its workers nor its locks
                    self._start()
            return dict(zip(self._outputs, self._session.run(list(self._outputs), arrays)))

    def explain(self) -> str:
        lines = [f"{self._loaded.path} on {describe_runtime()}, threads={self._loaded.threads}"]
        lines += [f"input {name!r}: {info}" for name, info in self._inputs.items()]
        lines += [f"output {name!r}: {info}" for name, info in self._outputs.items()]
        return "\n".join(lines + self._loaded.explanation)

    def profile(self) -> NoReturn:
        raise ArgumentError("a model in ONNX Runtime keeps no times; profile applies to networks and ONNX heads")

    def _start(self) -> None:
        self._session, self._process = new_session(self._loaded.content, self._loaded.threads), os.getpid()
        weakref.finalize(self, leak_if_forked, self._session, self._process)


def _declared(value: onnx.ValueInfoProto) -> TensorInfo | np.dtype[Any]:
    tensor = value.type.tensor_type
    dtype = _dtype_of(value.name, tensor.elem_type)
    sizes = [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else None for each in tensor.shape.dim
    ]
    return TensorInfo(sizes, dtype) if tensor.HasField("shape") else dtype


def _info_of(output: Any) -> TensorInfo:
    """The runtime writes a type as in "tensor(float)"."""
    code = getattr(onnx.TensorProto, output.type.removeprefix("tensor(").removesuffix(")").upper(), 0)
    return TensorInfo([size if isinstance(size, int) else None for size in output.shape], _dtype_of(output.name, code))


def _dtype_of(name: str, code: int) -> np.dtype[Any]:
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise ArgumentError(f"the model's {name!r} is not a tensor; use accelerate, and ONNX Runtime itself")
    return np.dtype(str if code == onnx.TensorProto.STRING else onnx.helper.tensor_dtype_to_np_dtype(code))
