"""Whole .tflite models, on the installed interpreter with our delegate."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from ..core.arguments import as_threads
from ..core.descriptors import MODES
from ..core.errors import ArgumentError, BackendError, Error, OutOfMemoryError
from ..core.model import name_inputs
from ..core.qtensor import label
from ..core.tensor_info import TensorInfo, quantization_of
from .builder import TENSOR_TYPES
from .delegate import delegate_path
from .flatbuffer import Table
from .interpreter import describe_interpreter, import_interpreter
from .model_file import read_model_file
from .tensors import Details, as_input, by_name, info_of

_OUR_OPERATORS = ("SOFTMAX", "LOG_SOFTMAX")
_CONTROL_FLOW = {"IF", "WHILE"}
_TYPE_NAMES = {code: name for name, code in TENSOR_TYPES.items()}


class TfliteModel:
    """A `Model` whose SOFTMAX and LOG_SOFTMAX nodes run on our kernels, and all others on the interpreter's.

    Each run starts with the model's variable tensors, such as an LSTM's state, reset.
    Runs from several threads take turns.
    """

    def __init__(self, path: str | os.PathLike[str], *, mode: str = "accurate", threads: int = 1) -> None:
        if mode not in MODES:
            raise ArgumentError(f"mode {mode!r} is unknown; use one of {', '.join(MODES)}")
        self._path, self._mode, self._threads = os.fspath(path), mode, as_threads(threads)
        content, model = read_model_file(path)
        tflite, library = import_interpreter(), delegate_path()
        with _reported(BackendError, "the delegate did not load"):
            delegate = tflite.load_delegate(library, {"mode": mode})
        with _reported(ArgumentError, f"{self._path} is not a model that {describe_interpreter()} can load"):
            self._interpreter = tflite.Interpreter(
                model_content=content, experimental_delegates=[delegate], num_threads=self._threads
            )
            self._read_graph(model["subgraphs"][0]["tensors"])
            self._interpreter.allocate_tensors()
        self._lock = threading.Lock()

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return MappingProxyType(self._inputs)

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return MappingProxyType(self._outputs)

    def run(self, inputs: Any) -> dict[str, Any]:
        given = name_inputs(inputs, self._inputs)
        arrays = {self._input_indices[name]: as_input(name, given[name], info) for name, info in self._inputs.items()}
        with self._lock, _reported(BackendError, f"{self._path} failed to run"):
            self._resize({index: array.shape for index, array in arrays.items()})
            self._interpreter.reset_all_variables()
            for index, array in arrays.items():
                self._interpreter.set_tensor(index, array)
            self._interpreter.invoke()
            return {
                name: label(self._interpreter.get_tensor(self._output_indices[name]), quantization_of(info))
                for name, info in self._outputs.items()
            }

    def explain(self) -> str:
        lines = [f"{self._path} on {describe_interpreter()}, mode={self._mode}, threads={self._threads}"]
        lines += [f"input {name!r}: {info}" for name, info in self._inputs.items()]
        lines += [f"output {name!r}: {info}" for name, info in self._outputs.items()]
        return "\n".join(lines + self._placement)

    def _read_graph(self, tensors: list[Table]) -> None:
        """Call before allocating, which would bring in XNNPACK's nodes."""
        inputs, outputs = (
            by_name(self._interpreter.get_input_details()),
            by_name(self._interpreter.get_output_details()),
        )
        self._inputs = {name: info_of(details) for name, details in inputs.items()}
        self._outputs = {name: info_of(details) for name, details in outputs.items()}
        self._input_indices = {name: details["index"] for name, details in inputs.items()}
        self._output_indices = {name: details["index"] for name, details in outputs.items()}
        self._shapes = {details["index"]: tuple(details["shape"]) for details in inputs.values()}
        self._placement = _describe_placement(self._interpreter._get_ops_details(), tensors)

    def _resize(self, shapes: dict[int, tuple[int, ...]]) -> None:
        if shapes != self._shapes:
            self._shapes = {}  # so that the next run tries again if this fails
            for index, shape in shapes.items():
                self._interpreter.resize_tensor_input(index, shape)
            self._interpreter.allocate_tensors()
            self._shapes = shapes


@contextmanager
def _reported(kind: type[Error], context: str) -> Iterator[None]:
    """Turn the interpreter's exceptions, which may span lines, into one line of ours."""
    try:
        yield
    except MemoryError as error:
        raise OutOfMemoryError(f"{context}: out of memory") from error
    except (ValueError, RuntimeError, OSError) as error:
        raise kind(f"{context}: {' '.join(str(error).split())}") from error


def _describe_placement(nodes: list[Details], tensors: list[Table]) -> list[str]:
    """A line for each node of the softmax family, and one for the rest."""
    ours = _delegated(nodes)
    lines = []
    others: Counter[str] = Counter()
    for node in nodes:
        if node["index"] in ours:
            types = " to ".join(_TYPE_NAMES[tensors[node[end][0]]["type"]] for end in ("inputs", "outputs"))
            lines.append(f"node {node['index']} {node['op_name']}, {types}: edgesoftmax")
        elif node["op_name"] in _OUR_OPERATORS:
            lines.append(f"node {node['index']} {node['op_name']}: the interpreter, since the delegate declined it")
        elif node["op_name"] != "DELEGATE":
            others[node["op_name"]] += 1
    if not lines:
        lines.append("the main graph has no SOFTMAX or LOG_SOFTMAX")
    if others:
        lines.append("the interpreter runs " + ", ".join(f"{count} {name}" for name, count in others.items()))
    if _CONTROL_FLOW & others.keys():
        lines.append("the delegate also takes nodes inside IF and WHILE, which are not listed")
    return lines


def _delegated(nodes: list[Details]) -> set[int]:
    """The interpreter keeps the nodes that a DELEGATE replaced: they lie between its inputs and its outputs."""
    candidates = [node for node in nodes if node["op_name"] in _OUR_OPERATORS]
    found = set()
    for partition in (node for node in nodes if node["op_name"] == "DELEGATE"):
        made_inside = set(partition["outputs"])
        for node in reversed(candidates):
            if made_inside.intersection(node["outputs"]):
                found.add(node["index"])
                made_inside |= set(node["inputs"]) - set(partition["inputs"])
    return found
