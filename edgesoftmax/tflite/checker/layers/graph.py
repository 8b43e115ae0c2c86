"""A model's main graph, from which nodes are cut out as models of their own."""

from __future__ import annotations

import copy
import os
import re
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....core.arrays import HostArray
from ....core.dtypes import is_quantized
from ....core.errors import ArgumentError, BackendError, reported
from ....core.tensor_info import TensorInfo
from ....models.inputs import as_input, name_inputs
from ....support.extras import import_extra
from ...entry_points import choose_by_names, read_entry_points
from ...interpreter import describe_interpreter
from ...model_file import builtin_codes, check_size, read_model_file
from ..trial import Tensor

Tensors = Mapping[int, HostArray]
"""Values by the index of their tensor."""

RANDOM = "its results are random"
_RUNS_SUBGRAPH = "it runs a subgraph"

_BUFFER_ALIGNMENT = 16
_OMITTED = -1  # in place of an optional input
_NUMBERS = re.compile(r"BOOL|U?INT(8|16|32|64)|FLOAT(16|32|64)|COMPLEX(64|128)")  # the types that NumPy has
_SUBGRAPH_FIELD = re.compile("subgraph|calledComputations", re.IGNORECASE)  # of an operator's options
_READ_NO_VALUES = ("SHAPE", "RANK")


@dataclass(frozen=True)
class Node:
    index: int
    operator: str  # as the schema names it
    output_name: str
    inputs: Sequence[int]  # those that are not constants, each once
    outputs: Sequence[int]
    beta: float
    obstacle: str  # why it cannot stand alone, if it cannot

    @property
    def name(self) -> str:
        return f"node{self.index}-{self.operator}"


@dataclass(frozen=True)
class Piece:
    """Nodes that follow one another, and the tensors that enter and leave them."""

    nodes: Sequence[Node]
    inputs: Sequence[int]
    outputs: Sequence[int]


class Graph:
    """A tensor that is computed from weights and shapes alone counts as a constant, as it does for a delegate."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._schema = os.fspath(path), _import_schema()
        self._content, checked = read_model_file(path)
        damage = (struct.error, IndexError, TypeError, ValueError)
        with reported(ArgumentError, f"{path} is a damaged or truncated TFLite model", damage):
            self._model = self._schema.ModelT.InitFromPackedBuf(self._content, 0)
            self._graph = self._model.subgraphs[0]
            self._weights = [self._weights_of(tensor) for tensor in self._graph.tensors or ()]
        if not self._graph.operators:
            raise ArgumentError(f"{path} has no nodes to check")
        self._entries = [entry for entry in read_entry_points(checked) if not entry.subgraph]
        self._type_names, operators = _names(self._schema.TensorType), _names(self._schema.BuiltinOperator)
        names = [operators.get(code, f"BUILTIN_{code}") for code in builtin_codes(checked)]
        ends = _indices(self._graph.inputs), _indices(self._graph.outputs)
        written = {index for operator in self._graph.operators for index in _indices(operator.outputs)}
        self.constants = set(range(len(self._weights))) - written - set(ends[0])
        self.nodes: list[Node] = []
        for operator in self._graph.operators:
            self._add_node(operator, names[operator.opcodeIndex])
        self.whole = Piece(self.nodes, *ends)
        self._subgraphs_are_quantized = any(
            self._is_quantized(tensor) for graph in self._model.subgraphs[1:] for tensor in graph.tensors or ()
        )
        self.last_use = {index: node.index for node in self.nodes for index in node.inputs}
        self.last_use.update(dict.fromkeys(self.whole.outputs, len(self.nodes)))

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return self.inputs_among(())

    def inputs_among(self, names: Collection[str]) -> Mapping[str, TensorInfo]:
        """The inputs by a signature's names if those are among `names`, or else by their tensors'."""
        entry = next((each for each in self._entries if set(each.inputs) <= set(names)), self._entries[0])
        return {name: self.info(index) for name, index in entry.inputs.items()}

    def read_sample(self, sample: Any) -> dict[int, HostArray]:
        """The values of the inputs, from what `Model.run` would take."""
        entry = choose_by_names(self._entries, self._entries[0], sample)
        given = name_inputs(sample, self.inputs_among(entry.inputs))
        return {
            index: as_input(name, given[name], self.info(index), check_size) for name, index in entry.inputs.items()
        }

    def info(self, index: int) -> TensorInfo:
        tensor, type_name = self._graph.tensors[index], self._type_name(index)
        if type_name != "STRING" and not self.holds_numbers(index):
            raise ArgumentError(f"the tensor {_text(tensor.name)!r} of {self.path} is {type_name}, which no file holds")
        dtype = np.dtype(np.bytes_ if type_name == "STRING" else type_name.lower())
        sizes = _list(tensor.shapeSignature) or _list(tensor.shape)
        shape, (_, _, scales, zero_points, axis) = [None if n < 0 else n for n in sizes], self.label(index, np.empty(0))
        if not scales or not is_quantized(dtype):
            return TensorInfo(shape, dtype)
        return TensorInfo(shape, dtype, np.array(scales), np.array(zero_points), axis if len(scales) > 1 else None)

    def holds_numbers(self, index: int) -> bool:
        return bool(_NUMBERS.fullmatch(self._type_name(index)))

    def has_quantized_weights(self, node: Node) -> bool:
        """A node that runs a subgraph may use those of any subgraph."""
        if node.obstacle == _RUNS_SUBGRAPH and self._subgraphs_are_quantized:
            return True
        weights = self.constants.intersection(_indices(self._graph.operators[node.index].inputs))
        return any(self._is_quantized(self._graph.tensors[index]) for index in weights)

    def label(self, index: int, values: HostArray) -> Tensor:
        tensor = self._graph.tensors[index]
        name, quantization = _text(tensor.name), tensor.quantization
        if quantization is None or not any(scales := _list(quantization.scale)):
            return Tensor(name, values)
        return Tensor(name, values, scales, _list(quantization.zeroPoint), quantization.quantizedDimension)

    def piece(self, nodes: Sequence[Node]) -> Piece:
        """A single node shows all its outputs, and several show those that they do not just pass among themselves."""
        written = dict.fromkeys(index for node in nodes for index in node.outputs)
        read = dict.fromkeys(index for node in nodes for index in node.inputs)
        outputs = [index for index in written if index not in read or self.last_use[index] > nodes[-1].index]
        return Piece(nodes, [index for index in read if index not in written], outputs)

    def model(self, piece: Piece, tensors: Tensors) -> bytes:
        """With the shapes of `tensors`, which also supply the constants that other nodes compute."""
        return self._whole_model(tensors) if piece is self.whole else self._cut(piece, tensors)

    def _add_node(self, operator: Any, name: str) -> None:
        inputs = [index for index in dict.fromkeys(_indices(operator.inputs)) if index not in self.constants]
        outputs, obstacle = _indices(operator.outputs), self._obstacle(operator)
        if not obstacle and (not inputs or name in _READ_NO_VALUES) and not _is_random(name):
            self.constants.update(outputs)
        if _is_random(name):
            obstacle = RANDOM
        elif not obstacle and not inputs:
            obstacle = "it only computes a constant, which the layers that read it get as weights"
        output_name = _text(self._graph.tensors[outputs[0]].name) if outputs else ""
        beta = getattr(operator.builtinOptions, "beta", 1.0)
        self.nodes.append(Node(len(self.nodes), name, output_name, inputs, outputs, beta, obstacle))

    def _obstacle(self, operator: Any) -> str:
        options = [each for each in (operator.builtinOptions, operator.builtinOptions2) if each is not None]
        if any(_SUBGRAPH_FIELD.search(field) for each in options for field in vars(each)):
            return _RUNS_SUBGRAPH
        for index in _indices(operator.inputs) + _indices(operator.outputs):
            if self._graph.tensors[index].isVariable or self._type_name(index) == "RESOURCE":
                return "it has state"
            if index not in self.constants and not self.holds_numbers(index):
                return f"it takes or gives a tensor of {self._type_name(index)}"
        return "" if _indices(operator.outputs) else "it has no output"

    def _type_name(self, index: int) -> str:
        code = self._graph.tensors[index].type
        return self._type_names.get(code, f"type {code}")

    def _is_quantized(self, tensor: Any) -> bool:
        has_scales = tensor.quantization is not None and any(_list(tensor.quantization.scale))
        return "INT" in self._type_names.get(tensor.type, "") and (has_scales or _has_scale_tensors(tensor))

    def _weights_of(self, tensor: Any) -> HostArray:
        return self._data(self._model.buffers[tensor.buffer]) if tensor.buffer else np.empty(0, np.uint8)

    def _data(self, buffer: Any) -> HostArray:
        if buffer.offset > 1:  # it lies after the FlatBuffer
            return np.frombuffer(self._content, np.uint8, buffer.size, buffer.offset)
        return np.empty(0, np.uint8) if buffer.data is None else np.asarray(buffer.data)

    def _whole_model(self, tensors: Tensors) -> bytes:
        """The file itself, unless the sample has resized an input."""
        if all(list(tensors[index].shape) == _list(self._graph.tensors[index].shape) for index in self.whole.inputs):
            return self._content
        model, graph = copy.copy(self._model), copy.copy(self._graph)
        graph.tensors = [self._sized(index, tensors) for index in range(len(graph.tensors))]
        graph.operators = list(map(self._portable, graph.operators))
        model.subgraphs = [graph, *model.subgraphs[1:]]
        return self._pack(model, map(self._data, model.buffers or ()))

    def _cut(self, piece: Piece, tensors: Tensors) -> bytes:
        model, graph = self._schema.ModelT(), self._schema.SubGraphT()
        numbers: dict[int, int] = {}
        codes: dict[int, int] = {}

        def renumber(indices: Iterable[int]) -> list[int]:
            return [index if index == _OMITTED else numbers.setdefault(index, len(numbers)) for index in indices]

        graph.inputs, graph.outputs = renumber(piece.inputs), renumber(piece.outputs)
        graph.operators = [self._portable(self._graph.operators[node.index]) for node in piece.nodes]
        for operator in graph.operators:
            operator.opcodeIndex = codes.setdefault(operator.opcodeIndex, len(codes))
            for field in ("inputs", "outputs", "intermediates"):
                setattr(operator, field, renumber(_list(getattr(operator, field))))

        graph.tensors = [self._sized(index, tensors) for index in numbers]
        for tensor in filter(_has_scale_tensors, graph.tensors):
            tensor.quantization = copy.deepcopy(tensor.quantization)
            details = tensor.quantization.details
            details.scales, details.zeroPoints = renumber([details.scales, details.zeroPoints])
        graph.tensors += [self._sized(index, tensors) for index in list(numbers)[len(graph.tensors) :]]

        written, buffers = {index for node in piece.nodes for index in node.outputs}, [np.empty(0, np.uint8)]
        for index, tensor in zip(numbers, graph.tensors):
            if index in self.constants and index not in written:
                buffers.append(_bytes(tensors[index]) if index in tensors else self._weights[index])
                tensor.buffer = len(buffers) - 1
            else:
                tensor.buffer = 0
        model.version, model.subgraphs = self._model.version, [graph]
        model.operatorCodes = [self._model.operatorCodes[index] for index in codes]
        return self._pack(model, buffers)

    def _sized(self, index: int, tensors: Tensors) -> Any:
        tensor = copy.copy(self._graph.tensors[index])
        tensor.name = _text(tensor.name)  # the interpreter cannot list an input or output whose name is not UTF-8
        if index in tensors:
            tensor.shape, tensor.shapeSignature = list(tensors[index].shape), None
        return tensor

    def _portable(self, operator: Any) -> Any:
        """A copy that refers to no offset in the file, nor to its metadata."""
        operator = copy.copy(operator)
        if (offset := getattr(operator, "largeCustomOptionsOffset", 0)) > 1:
            operator.customOptions = list(self._content[offset : offset + operator.largeCustomOptionsSize])
        operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize, operator.debugMetadataIndex = 0, 0, -1
        return operator

    def _pack(self, model: Any, buffers: Iterable[HostArray]) -> bytes:
        model.buffers = [_AlignedBuffer(self._schema.BufferT(), data) for data in buffers]
        builder = import_extra("flatbuffers", "tflite", "writing a TFLite model").Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


@dataclass
class _AlignedBuffer:
    """The schema asks for aligned weights, but its Python classes do not align them."""

    buffer: Any
    data: HostArray

    def Pack(self, builder: Any) -> Any:  # the schema's classes call it
        if len(self.data):
            builder.Prep(_BUFFER_ALIGNMENT, len(self.data))
            self.buffer.data = self.data
        return self.buffer.Pack(builder)


def _import_schema() -> Any:
    if (interpreter := describe_interpreter()).startswith("tflite-runtime"):
        raise BackendError(
            f"--layers needs LiteRT's schema classes, which {interpreter} lacks; pip install ai-edge-litert, "
            "or run the checker on a PC and reach this machine with --command"
        )
    return import_extra("ai_edge_litert.schema_py_generated", "tflite", "checking a model's layers")


def _has_scale_tensors(tensor: Any) -> bool:
    """Weights that are quantized in blocks name the tensors that hold their scales and zero points."""
    return tensor.quantization is not None and hasattr(tensor.quantization.details, "scales")


def _is_random(operator: str) -> bool:
    return bool(re.match("RANDOM_|MULTINOMIAL", operator))


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


def _list(vector: Any) -> list[Any]:
    return [] if vector is None else list(np.asarray(vector).tolist())


def _indices(vector: Any) -> list[int]:
    return [index for index in _list(vector) if index != _OMITTED]


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _bytes(values: HostArray) -> HostArray:
    return np.frombuffer(values.tobytes(), np.uint8)
