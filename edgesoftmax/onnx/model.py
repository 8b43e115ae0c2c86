"""Whole .onnx models, in ONNX Runtime with our operators."""

from __future__ import annotations

import math
import os
import weakref
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import onnx

from ..core.arguments import as_threads
from ..core.arrays import HostArray
from ..core.errors import ArgumentError, BackendError, reported
from ..core.tensor_info import TensorInfo
from ..models.inputs import as_input, name_inputs
from ..support.forks import Lock, leak_if_forked
from ..support.memory import release_garbage_of
from ..support.outputs import FileName
from . import external_data
from .draft import Draft, draft_of
from .dtypes import dtype_of
from .rewrite.context import Choices
from .rewrite.rewriting import rewrite
from .session import DOMAIN, RUNTIME_ERRORS, describe_runtime, import_runtime, new_session
from .shelf import bodies_of

_ARRAY_TYPES = [getattr(onnx.TensorProto, name) for name in ("FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8")]
_LEAST_ELEMENTS = 1024  # the runtime infers shapes from smaller constants before it takes arrays for them


class _Loaded(NamedTuple):
    content: bytes
    weights: dict[str, HostArray]
    """The large ones, which `content` has as external data."""
    borrowed: list[str]
    """Those that the session uses where they lie."""
    path: str
    threads: int
    inputs: dict[str, TensorInfo | np.dtype[Any]]
    """A bare type where the model leaves the rank open."""
    explanation: list[str]


class OnnxModel:
    """A `Model` whose rewritten layers run on our kernels, and all else on ONNX Runtime's.

    Runs from several threads go side by side. A copy or a pickle holds the rewritten model's bytes.
    """

    def __init__(self, draft: Draft, threads: int, explanation: Sequence[str] = ()) -> None:
        """`draft` can still be saved afterwards."""
        weights, borrowed = _take_weights(draft)
        graph = draft.model.graph
        others = Counter(node.op_type for node in graph.node if node.domain != DOMAIN)
        counts = ", ".join(f"{count} {op}" for op, count in others.items())
        lines = [*explanation, *([f"ONNX Runtime runs {counts}"] if others else [])]
        content = draft.model.SerializeToString()
        self.__setstate__(_Loaded(content, weights, borrowed, draft.source, threads, _declared_inputs(graph), lines))

    @classmethod
    def open(cls, path: FileName, *, threads: int = 1, optimize: bool = True, int8: bool = False) -> OnnxModel:
        threads = as_threads(threads)
        import_runtime()
        draft, lines = draft_of(path, lambda file: rewrite(file, Choices(int8)).list_layers() if optimize else [])
        model = cls(draft, threads, lines)
        release_garbage_of(path)  # the runtime copies a weight before it finds that it may borrow it
        return model

    def __getstate__(self) -> _Loaded:
        return self._loaded

    def __setstate__(self, loaded: _Loaded) -> None:
        self._loaded, self._lock = loaded, Lock()
        with reported(
            ArgumentError, f"{loaded.path} is not a model that {describe_runtime()} can load", RUNTIME_ERRORS
        ):
            self._start()
        self._inputs = _with_ranks(loaded.inputs)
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
        loaded = self._loaded
        self._session = new_session(loaded.content, loaded.threads, loaded.weights, loaded.borrowed)
        self._process = os.getpid()
        weakref.finalize(self, leak_if_forked, self._session, self._process)


def inputs_of(path: FileName) -> dict[str, TensorInfo]:
    """As a loaded model would give them, but at little cost."""
    return _with_ranks(_declared_inputs(draft_of(path, lambda file: None)[0].model.graph))


def _take_weights(draft: Draft) -> tuple[dict[str, HostArray], list[str]]:
    """The large ones as arrays, and the names of those that a session may borrow. All others go inside the model.

    The runtime refuses an array that no node reads. Its optimizers may change a weight under its old name, so it may
    borrow only those whose readers they leave alone.
    """
    graph = draft.model.graph
    readers = defaultdict(list)
    for node in (node for body in bodies_of(graph) for node in body.node):
        for name in node.input:
            readers[name].append(node)
    large = [
        tensor
        for tensor in graph.initializer
        if tensor.name in readers and tensor.data_type in _ARRAY_TYPES and math.prod(tensor.dims) > _LEAST_ELEMENTS
    ]
    outside, inside = external_data.split(draft.externals, large)
    if not external_data.fit_inside(draft.model, inside):
        raise ArgumentError(f"{draft.source} has too many weights for a model in memory; use ONNX Runtime itself")
    external_data.take_inside(inside)
    weights = {
        name: np.frombuffer(each.read(), dtype_of(each.tensor.data_type)).reshape(each.tensor.dims)
        for name, each in outside.items()
    }
    borrowed = [name for name in weights if all(n.domain == DOMAIN or n.op_type == "Gather" for n in readers[name])]
    return weights, borrowed


def _declared_inputs(graph: onnx.GraphProto) -> dict[str, TensorInfo | np.dtype[Any]]:
    stored = {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    return {value.name: _declared(value) for value in graph.input if value.name not in stored}


def _with_ranks(inputs: Mapping[str, TensorInfo | np.dtype[Any]]) -> dict[str, TensorInfo]:
    return {name: TensorInfo((), each) if isinstance(each, np.dtype) else each for name, each in inputs.items()}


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
