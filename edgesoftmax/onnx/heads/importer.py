"""From an ONNX model to a Network."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.dtypes import is_quantized
from ...core.errors import ArgumentError, UnreadableModelError
from ...core.quantization import Quantization
from ...core.tensor_info import TensorInfo, quantization_of
from ...graph.network import MAX_LAYERS, Network
from ...graph.structure import Tensor, blaming
from ...graph.tensor_type import same_steps
from ...ops.weights import Weights
from ..model_file import ModelFile
from ..nodes import label_of
from ..shapes.values import RULES, evaluate
from . import array_operators, norms, own_domain  # noqa: F401 - they register their converters
from .cut import advice, named_tensors, names_of, nodes_between
from .input_types import input_infos
from .operators import LAYOUT_OPERATORS, quantization_in
from .registry import Budget, Conversion, find_converter


def import_network(file: ModelFile, inputs: Any, outputs: Any) -> Network:
    starts = [] if inputs is None else named_tensors(inputs, "inputs", file)
    ends = list(file.graph.outputs) if outputs is None else named_tensors(outputs, "outputs", file)
    if not ends:
        raise ArgumentError("outputs is empty; name at least one tensor")
    nodes = nodes_between(file, starts, ends)
    if len(nodes) > MAX_LAYERS:  # those on constants make no layer, but they too take time and memory
        raise ArgumentError(f"the head has {len(nodes)} nodes; the limit is {MAX_LAYERS}")
    last_readers = {value: node for node in nodes for value in node.inputs}
    read = {*ends, *last_readers}
    if unused := [value.name for value in starts if value not in read]:
        raise ArgumentError(f"inputs names {unused[0]!r}, but the outputs {names_of(ends)} do not depend on it")
    is_whole = inputs is None and outputs is None
    firsts = dict.fromkeys([*starts, *(value for value in file.inputs if is_whole or value in read)])
    given = inputs if isinstance(inputs, Mapping) else dict.fromkeys(names_of(starts))

    importer = _Importer(file)
    for value, info in input_infos(file, firsts, given):
        importer.add_input(value, info)
    for node in nodes:
        try:
            importer.convert(node)
        except UnreadableModelError:
            raise
        except ArgumentError as error:
            raise type(error)(f"{error}{advice(file, starts, ends, node)}") from error
        importer.forget_constants(value for value in node.inputs if last_readers[value] is node)
    for value in ends:
        importer.add_output(value)
    return importer.network


class _Importer:
    def __init__(self, file: ModelFile) -> None:
        self.network, self._file, self._budget = Network(), file, Budget()
        self._converted: dict[Any, Any] = {}
        self._weights: dict[ir.Value | None, Weights] = {}

    def add_input(self, value: Any, info: TensorInfo) -> None:
        found = self._input_quantization(value, info) if is_quantized(info.dtype) else None
        if found is not None:
            given = quantization_of(info)
            info = TensorInfo(info.shape, info.dtype, *found)
            if given is not None and not same_steps(given, found):
                raise ArgumentError(f"input {value.name!r}: the model reads it as {info}; give the same scale, or none")
        self._converted[value] = self.network.input(value.name, info)

    def convert(self, node: ir.Node) -> None:
        converter = find_converter(node, self._file)
        assert converter is not None
        with blaming(f"{node.op_type} node", label_of(node)):
            conversion = self._conversion(node)
            is_constant = all(value is None or isinstance(value, np.ndarray) for value in conversion.values)
            result = evaluate(conversion) if is_constant and node.op_type in RULES else converter(conversion)
        for value, converted in zip(node.outputs, result if isinstance(result, list) else [result]):
            self._converted.setdefault(value, converted)

    def forget_constants(self, values: Iterable[ir.Value | None]) -> None:
        """The network has its own copies, and these would be a third beside the file's."""
        for value in filter(None, values):
            if value.const_value is not None:
                self._converted.pop(value, None)

    def add_output(self, value: Any) -> None:
        if not isinstance(self._converted.get(value), Tensor):
            raise ArgumentError(
                f"output {value.name!r} is not computed from the inputs' values; leave it out of outputs="
            )
        self.network.output(value.name, self._converted[value])

    def _conversion(self, node: ir.Node) -> Conversion:
        for value in filter(None, node.inputs):
            if value.const_value is not None and value not in self._converted:
                self._converted[value] = self._file.read(value.const_value)
        values = list(map(self._converted.get, node.inputs))
        return Conversion(node, values, self._file, self.network, self._budget, self._weights)

    def _input_quantization(self, start: ir.Value, info: TensorInfo) -> Quantization | None:
        """ONNX declares bare integers. Their scale is that of the nearest node that dequantizes them."""
        pending, seen = deque([start]), {start}
        while pending:
            source = pending.popleft()
            for node in (node for node, position in source.uses() if position == 0 and node.graph is self._file.graph):
                if node.op_type in ("DequantizeLinear", "QLinearSoftmax"):
                    with suppress(ArgumentError):  # if that node is in the head, its converter will say why
                        self._convert_constants(node)
                        found = quantization_in(self._conversion(node), info.shape, info.dtype)
                        return found if source is start or found.channel_axis is None else None
                    return None
                if node.op_type in LAYOUT_OPERATORS:
                    pending += [result for result in node.outputs if result not in seen]
                    seen.update(node.outputs)
        return None

    def _convert_constants(self, reader: ir.Node) -> None:
        for node in nodes_between(self._file, self._converted, list(filter(None, reader.inputs[1:3]))):
            self.convert(node)
