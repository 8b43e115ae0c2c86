"""From an ONNX model to a Network."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import onnx

from ...core.dtypes import is_quantized
from ...core.errors import ArgumentError
from ...core.quantization import Quantization
from ...core.tensor_info import TensorInfo, quantization_of
from ...graph.network import MAX_LAYERS, Network
from ...graph.structure import Tensor, blaming
from ...graph.tensor_type import same_steps
from . import array_operators, own_domain  # noqa: F401 - they register their converters
from .cut import advice, nodes_between, tensor_names
from .input_types import input_infos
from .model_file import ModelFile
from .operators import LAYOUT_OPERATORS, quantization_in
from .registry import Budget, Node, find_converter, name_of_node


def import_network(file: ModelFile, inputs: Any, outputs: Any) -> Network:
    starts = [] if inputs is None else tensor_names(inputs, "inputs", file)
    ends = [value.name for value in file.graph.output] if outputs is None else tensor_names(outputs, "outputs", file)
    if not ends:
        raise ArgumentError("outputs is empty; name at least one tensor")
    nodes = nodes_between(file, starts, ends)
    if len(nodes) > MAX_LAYERS:  # those on constants make no layer, but they too take time and memory
        raise ArgumentError(f"the head has {len(nodes)} nodes; the limit is {MAX_LAYERS}")
    read = {*ends, *(name for node in nodes for name in node.input)}
    if unused := [name for name in starts if name not in read]:
        raise ArgumentError(f"inputs names {unused[0]!r}, but the outputs {ends} do not depend on it")
    is_whole = inputs is None and outputs is None
    names = dict.fromkeys([*starts, *(name for name in file.inputs if is_whole or name in read)])

    importer = _Importer(file)
    for name, info in input_infos(file, names, inputs if isinstance(inputs, Mapping) else dict.fromkeys(starts)):
        importer.add_input(name, info)
    for node in nodes:
        try:
            importer.convert(node)
        except ArgumentError as error:
            raise type(error)(f"{error}{advice(file, starts, ends, node)}") from error
    for name in ends:
        importer.add_output(name)
    return importer.network


class _Importer:
    def __init__(self, file: ModelFile) -> None:
        self.network, self._file, self._budget = Network(), file, Budget()
        self._values: dict[str, Any] = {}
        self._readers: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in file.graph.node:
            for name in node.input[:1]:
                self._readers[name].append(node)

    def add_input(self, name: str, info: TensorInfo) -> None:
        found = self._input_quantization(name, info) if is_quantized(info.dtype) else None
        if found is not None:
            given = quantization_of(info)
            info = TensorInfo(info.shape, info.dtype, *found)
            if given is not None and not same_steps(given, found):
                raise ArgumentError(f"input {name!r}: the model reads it as {info}; give the same scale, or none")
        self._values[name] = self.network.input(name, info)

    def convert(self, proto: onnx.NodeProto) -> None:
        converter = find_converter(proto, self._file)
        assert converter is not None
        with blaming(f"{proto.op_type} node", name_of_node(proto)):
            result = converter(self._node(proto))
        for name, value in zip(proto.output, result if isinstance(result, list) else [result]):
            self._values.setdefault(name, value)

    def add_output(self, name: str) -> None:
        if not isinstance(self._values.get(name), Tensor):
            raise ArgumentError(f"output {name!r} is not computed from the inputs' values; leave it out of outputs=")
        self.network.output(name, self._values[name])

    def _node(self, proto: onnx.NodeProto) -> Node:
        for name in proto.input:
            if name in self._file.initializers and name not in self._values:
                self._values[name] = self._file.read(self._file.initializers[name])
        values = [self._values.get(name) if name else None for name in proto.input]
        return Node(proto, values, self.network, self._file, self._budget)

    def _input_quantization(self, name: str, info: TensorInfo) -> Quantization | None:
        """ONNX declares bare integers. Their scale is that of the nearest node that dequantizes them."""
        pending, seen = deque([name]), {name}
        while pending:
            source = pending.popleft()
            for node in self._readers[source]:
                if node.op_type in ("DequantizeLinear", "QLinearSoftmax"):
                    with suppress(ArgumentError):  # if that node is in the head, its converter will say why
                        self._convert_constants(node)
                        found = quantization_in(self._node(node), info.shape, info.dtype)
                        return found if source == name or found.channel_axis is None else None
                    return None
                if node.op_type in LAYOUT_OPERATORS:
                    pending += [result for result in node.output if result not in seen]
                    seen.update(node.output)
        return None

    def _convert_constants(self, reader: onnx.NodeProto) -> None:
        for node in nodes_between(self._file, self._values, reader.input[1:3]):
            self.convert(node)
