"""The types, shapes and small values of a graph's tensors, as far as they hold in every run.

ONNX's own inference does most of this, but it loses a shape that the model computes, as exporters write them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Union

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..core.arrays import HostArray
from ..core.errors import ArgumentError
from ..formats.onnx.dtypes import dtype_of
from ..formats.onnx.model_file import ModelFile, domain_of, in_running_order
from .subgraphs import names_in
from .values import MAX_ELEMENTS, RULES, as_value, new_symbol

Shape = tuple[Union[int, str], ...]

_NOT_INFERRED = (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError)
_NOT_COMPUTED = (ArithmeticError, LookupError, TypeError, ValueError)
# ONNX Runtime's own operators have no schema here. These give the type that they take.
_KEEP_THEIR_TYPE = frozenset(
    "BiasGelu FastGelu FusedMatMul Gelu LayerNormalization MatMulNBits QuickGelu RotaryEmbedding "  # noqa: SIM905
    "SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization".split()
)
_FIRST_IR_WITH_DEFAULTS = 4  # from it on, a run may replace an initializer that is also an input


class Facts:
    """A tensor is missing from a table if nothing is known of it there. A subgraph also sees those of `outer`."""

    def __init__(self, file: ModelFile, graph: onnx.GraphProto, outer: Facts | None = None) -> None:
        self._file = file
        inputs = {value.name for value in graph.input}
        own = (
            inputs
            | {tensor.name for tensor in graph.initializer}
            | {name for node in graph.node for name in node.output}
        )
        borrowed = names_in(graph) - own if outer else set()
        self.types: dict[str, int] = _only(borrowed, outer.types) if outer else {}
        self.shapes: dict[str, Shape] = _only(borrowed, outer.shapes) if outer else {}
        self.values: dict[str, HostArray] = _only(borrowed, outer.values) if outer else {}
        for value in graph.input:
            self._declare(value.name, value.type, trust_shape=outer is None)  # a loop may change its state's shape
        for tensor in graph.initializer:
            if tensor.name not in inputs or file.model.ir_version < _FIRST_IR_WITH_DEFAULTS:
                self._add_constant(tensor.name, tensor)
        declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        for node in in_running_order(graph.node):
            self._infer(node)
            for name in node.output:
                if name in declared:
                    self._declare(name, declared[name])
            if node.op_type == "Reshape" and not domain_of(node):
                self._find_rank(node)

    def number(self, name: str) -> float | None:
        """The value of a constant that has one element."""
        value = self.values.get(name)
        return float(value.item()) if value is not None and value.size == 1 and value.dtype != object else None

    def _declare(
        self, name: str, declared: onnx.TypeProto, *, trust_shape: bool = True, is_inferred: bool = False
    ) -> None:
        """What is already known stays, since declarations go stale when a model is edited."""
        tensor = declared.tensor_type
        if tensor.elem_type:
            self.types.setdefault(name, tensor.elem_type)
        if trust_shape and tensor.HasField("shape"):
            self.shapes.setdefault(name, tuple(_size_of(each, is_inferred) for each in tensor.shape.dim))

    def _add_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        self.types[name], self.shapes[name] = tensor.data_type, tuple(tensor.dims)
        if math.prod(tensor.dims) <= MAX_ELEMENTS:
            with suppress(ArgumentError):  # such as a type that NumPy lacks
                self.values[name] = self._file.read(tensor)

    def _infer(self, node: onnx.NodeProto) -> None:
        if not node.output:
            return
        result, standard = node.output[0], not domain_of(node)
        if standard and node.op_type == "Constant" and node.attribute:
            attribute = node.attribute[0]
            dtype = np.int64 if attribute.name.startswith("value_int") else np.float32
            if attribute.name == "value":
                self._add_constant(result, attribute.t)
            elif attribute.name.startswith(("value_int", "value_float")):
                self._add_constant(
                    result, numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), dtype))
                )
            return
        if standard:
            with suppress(*_NOT_COMPUTED):
                self.shapes[result] = self._computed_shape(node)
        self._ask_onnx(node)
        if standard and node.op_type == "If" and node.attribute:
            for name, value in zip(node.output, node.attribute[0].g.output):
                self._declare(name, value.type, trust_shape=False)  # the other branch may give another
        if node.op_type in _KEEP_THEIR_TYPE and node.input and node.input[0] in self.types:
            self.types.setdefault(result, self.types[node.input[0]])
        if standard and (node.op_type in RULES or node.op_type == "Shape"):
            with suppress(*_NOT_COMPUTED), np.errstate(all="ignore"):
                value = as_value(self._computed_value(node), dtype_of(self.types[result]))
                if value.size <= MAX_ELEMENTS:
                    self.values[result], self.shapes[result] = value, value.shape

    def _ask_onnx(self, node: onnx.NodeProto) -> None:
        inputs = list(filter(None, node.input))
        if any(name not in self.types for name in inputs) or any(each.HasField("g") for each in node.attribute):
            return
        types = {name: helper.make_tensor_type_proto(self.types[name], self.shapes.get(name)) for name in inputs}
        values = {name: self.values[name] for name in inputs if name in self.values}
        data = {name: numpy_helper.from_array(value, name) for name, value in values.items() if value.dtype != object}
        domain, model = domain_of(node), self._file.model
        with suppress(*_NOT_INFERRED):
            schema = onnx.defs.get_schema(node.op_type, self._file.opsets.get(domain, 1), domain)
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, node, types, data, None, list(model.opset_import)
            )
            for name, declared in inferred.items():
                self._declare(name, declared, is_inferred=True)

    def _computed_value(self, node: onnx.NodeProto) -> Any:
        attributes = attributes_of(node)
        if node.op_type == "Shape":
            return self.shapes[node.input[0]][attributes.get("start") : attributes.get("end")]
        return RULES[node.op_type](attributes, *(self.values[name] if name else None for name in node.input))

    def _computed_shape(self, node: onnx.NodeProto) -> Shape:
        """Raises KeyError unless this knows better than ONNX."""
        if node.op_type == "Reshape":
            return _reshaped(self.shapes.get(node.input[0]), self.values[node.input[1]].tolist())
        if node.op_type == "Expand":
            return _broadcast(self.shapes[node.input[0]], self.values[node.input[1]].tolist())
        if node.op_type == "Transpose" and node.input[0] not in self.shapes:
            return tuple(new_symbol() for _ in attributes_of(node)["perm"])
        raise KeyError(node.op_type)

    def _find_rank(self, reshape: onnx.NodeProto) -> None:
        """Before opset 14, ONNX does not take it from the length of the new shape."""
        with suppress(*_NOT_COMPUTED):
            (length,) = self.shapes[reshape.input[1]]
            if isinstance(length, int) and length <= MAX_ELEMENTS:
                self.shapes.setdefault(reshape.output[0], tuple(new_symbol() for _ in range(length)))


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute if each.type}


def _only(names: set[str], table: dict[str, Any]) -> dict[str, Any]:
    return {name: table[name] for name in names if name in table}


def _size_of(dimension: onnx.TensorShapeProto.Dimension, is_inferred: bool) -> int | str:
    """The runtime does not check that two sizes which a model declares under one name are equal."""
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return dimension.dim_value
    return dimension.dim_param if is_inferred and dimension.dim_param else new_symbol()


def _reshaped(shape: Shape | None, wanted: Sequence[int | str]) -> Shape:
    sizes = [size if size != 0 else shape[axis] if shape else new_symbol() for axis, size in enumerate(wanted)]
    rest = [size for size in sizes if size != -1]
    return tuple(size if size != -1 else _quotient(shape, rest) if shape else new_symbol() for size in sizes)


def _quotient(whole: Iterable[int | str], part: Iterable[int | str]) -> int | str:
    """Of the products of two lists of sizes."""
    powers = Counter(whole)
    powers.subtract(part)
    symbols = {size: power for size, power in powers.items() if isinstance(size, str) and power}
    numbers = [(size, power) for size, power in powers.items() if isinstance(size, int)]
    above, below = (math.prod(size ** max(0, sign * power) for size, power in numbers) for sign in (1, -1))
    if not symbols and below:
        return int(above // below)
    return next(iter(symbols)) if above == below and list(symbols.values()) == [1] else new_symbol()


def _broadcast(first: Sequence[int | str], second: Sequence[int | str]) -> Shape:
    def both(a: int | str, b: int | str) -> int | str:
        if 1 in (a, b) or a == b:
            return b if a == 1 else a
        return a if isinstance(a, int) else b if isinstance(b, int) else new_symbol()

    rank = max(len(first), len(second))
    return tuple(map(both, *((1,) * (rank - len(each)) + tuple(each) for each in (first, second))))
