"""The types, shapes and small values of a model's tensors, as far as they hold in every run.

ONNX's own inference does most of this. But it loses a shape that the model computes, as exporters write them, and it
does not know ONNX Runtime's operators.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from ...core.arguments import MAX_RANK
from ...core.arrays import HostArray
from ...core.errors import ArgumentError
from ...graph.sizes import Size, product, quotient
from ..dtypes import dtype_of
from ..model_file import ModelFile
from ..nodes import attribute_of, input_of, operator_of, subgraphs_of
from .evaluation import MAX_ELEMENTS, Evaluation, may_be_negative, new_size
from .layouts import RESHAPES
from .runtime_operators import RESULTS, Shape, broadcast
from .values import RULES, evaluate, shape_value

_NOT_INFERRED = (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError)
_NOT_COMPUTED = (ArithmeticError, LookupError, TypeError, ValueError)
_SHAPE_INPUTS = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0}
FIRST_IR_WITH_DEFAULTS = 4  # from it on, a run may replace an initializer that is also an input


class Facts:
    """A tensor is missing from a table if nothing is known of it there."""

    def __init__(self, file: ModelFile, trusts_defaults: bool = False) -> None:
        """With `trusts_defaults`, an initializer that is also an input counts as a constant."""
        self._file = file
        self._trusts_defaults = trusts_defaults or file.model.ir_version < FIRST_IR_WITH_DEFAULTS
        self.types: dict[Any, int] = {}
        self.shapes: dict[Any, Shape] = {}
        self.values: dict[Any, HostArray] = {}
        self.constants: dict[Any, ir.TensorProtocol] = {}
        """The stored ones, of any size."""
        self.has_unchecked_sizes = False
        """Whether some size is known only from the declaration of a node's result, which no run checks."""
        self._opsets = [helper.make_opsetid(*entry) for entry in file.model.opset_imports.items()]
        file.sort()
        self._add_graph(file.graph)

    def number(self, value: ir.Value | None) -> float | None:
        """That of a constant which has one element."""
        array = self.values.get(value)
        return float(array.item()) if array is not None and array.size == 1 and array.dtype != object else None

    def elements(self, value: ir.Value | None) -> int:
        """0 unless every run gives it as many."""
        count = product(self.shapes.get(value, (0,)))
        return count if isinstance(count, int) else 0

    def carry_over(self, old: ir.Value, new: ir.Value) -> None:
        tables: tuple[dict[Any, Any], ...] = self.types, self.shapes, self.values
        for table in tables:
            if old in table:
                table[new] = table[old]

    def _add_graph(self, graph: ir.Graph) -> None:
        for value in graph.inputs:
            self._add_declared(value, trust_shape=graph is self._file.graph)  # a loop may change its state's shape
        for value in graph.initializers.values():
            if not value.is_graph_input() or self._trusts_defaults:
                self.add_constant(value, value.const_value)
        for node in graph:
            for inner in subgraphs_of(node):
                self._add_graph(inner)
            if node.outputs:
                self.add_node(node)

    def _add_declared(self, value: ir.Value, trust_shape: bool = True) -> None:
        """What is already known stays, since declarations go stale when a model is edited."""
        if isinstance(value.type, ir.TensorType):
            shape = declared_shape(value) if trust_shape else None
            # The runtime does not check that two sizes which a model declares under one name are equal.
            self._add(value, value.type.dtype, shape and [new_size() if size is None else size for size in shape])

    def _add(self, value: ir.Value, code: int | None, shape: Any) -> None:
        if code:
            self.types.setdefault(value, int(code))
        if shape is not None and len(shape) <= MAX_RANK:  # a few nodes can double a rank without end
            self.shapes.setdefault(value, tuple(shape))

    def add_constant(self, value: ir.Value, tensor: Any) -> None:
        with suppress(ValueError):  # such as a type that NumPy lacks
            self._add(value, tensor.dtype, tensor.shape.dims)
            self.constants[value] = tensor
            if math.prod(tensor.shape.dims[: MAX_RANK + 1]) <= MAX_ELEMENTS:
                self.values[value] = self._file.read(tensor)

    def add_node(self, node: ir.Node) -> None:
        operator, result = operator_of(node), node.outputs[0]
        if operator == "Constant" and "value" in node.attributes:
            with suppress(ArgumentError):
                self.add_constant(result, attribute_of(node, "value", "TENSOR"))
            return
        known = Evaluation(node, [self.values.get(value) for value in node.inputs], self._file)
        with suppress(*_NOT_COMPUTED):
            self._add(result, None, self._computed_shape(operator, known))
        with suppress(*_NOT_COMPUTED, *_NOT_INFERRED):
            self._ask_onnx(node)
        for position, rule in RESULTS.get(operator, {}).items():
            with suppress(*_NOT_COMPUTED):
                like = rule.typed_as
                code = like if isinstance(like, ir.DataType) else self.types.get(input_of(node, like))
                self._add(node.outputs[position], code, None)
                self._add(node.outputs[position], None, rule.shape(node, list(map(self.shapes.get, node.inputs))))
        if operator == "If":  # its branches may give different shapes
            for branch in subgraphs_of(node):
                for value, given in zip(node.outputs, branch.outputs):
                    self._add(value, self.types.get(given), None)
        with suppress(*_NOT_COMPUTED):
            self._add_value(operator, known)
        for value in node.outputs:
            if value not in self.shapes and value.uses():
                self.has_unchecked_sizes |= any(size is not None for size in declared_shape(value) or ())
            self._add_declared(value)
        if operator == "Reshape":  # before opset 14, ONNX does not take its rank from the length of the new shape
            length = self.shapes.get(input_of(node, 1), ())
            if len(length) == 1 and isinstance(length[0], int) and length[0] <= MAX_RANK:
                self._add(result, None, [new_size() for _ in range(length[0])])

    def _add_value(self, operator: str, known: Evaluation) -> None:
        inputs, result = known.node.inputs, known.node.outputs[0]
        if operator == "Shape":
            array = shape_value(known, self.shapes[inputs[0]])
        elif operator in RULES and all(value is None or value in self.values for value in inputs):
            array = evaluate(known)
        else:
            return
        if array.size <= MAX_ELEMENTS:
            self.values[result] = array if array.dtype == object else array.astype(dtype_of(self.types[result]))
            self.shapes[result] = array.shape

    def _computed_shape(self, operator: str, known: Evaluation) -> Shape | None:
        """None, or an error, unless this knows better than ONNX."""
        shape = self.shapes.get(input_of(known.node, 0))
        if operator == "Expand" and shape is not None:
            return broadcast(shape, known.sizes(1))
        if operator == "Transpose" and shape is None:
            return tuple(new_size() for _ in known.attribute("perm", "INTS"))
        if operator not in ("Reshape", "Flatten") or (operator == "Flatten" and shape is None):
            return None
        sizes = RESHAPES[operator](known, [new_size() for _ in known.sizes(1)] if shape is None else shape)
        # A computed size that may be -1 in a run tells nothing.
        sizes = [new_size() if size != -1 and may_be_negative(size) else size for size in sizes]
        return tuple(size if size != -1 else _size_left(shape, sizes) for size in sizes)

    def _ask_onnx(self, node: ir.Node) -> None:
        inputs = {value.name or "": value for value in node.inputs if value is not None}
        if any(value not in self.types for value in inputs.values()) or any(True for _ in subgraphs_of(node)):
            return
        lengths = self.shapes.get(input_of(node, _SHAPE_INPUTS.get(node.op_type, len(node.inputs))), ())
        if any(isinstance(length, int) and length > MAX_RANK for length in lengths):  # ONNX would list that many sizes
            return
        if node.op_type == "Squeeze" and (
            self.shapes.get(input_of(node, 1)) == (0,) or attribute_of(node, "axes", "INTS", None) == []
        ):
            # ONNX then drops no axis, and ONNX Runtime every one of size 1.
            self._add(node.outputs[0], self.types.get(node.inputs[0]), None)
            return
        names: dict[Size, str] = {}  # ONNX knows a varying size by a name
        types = {name: self._type_proto(value, names) for name, value in inputs.items()}
        arrays = {name: self.values[value] for name, value in inputs.items() if value in self.values}
        data = {name: numpy_helper.from_array(array, name) for name, array in arrays.items() if array.dtype != object}
        schema = onnx.defs.get_schema(node.op_type, self._file.opset_of(node.domain) or 1, node.domain)
        inferred = onnx.shape_inference.infer_node_outputs(schema, ir.to_proto(node), types, data, None, self._opsets)
        sizes = {name: size for size, name in names.items()}
        for value in node.outputs:
            if value.name in inferred:
                tensor = inferred[value.name].tensor_type
                shape = [_size_of(each, sizes) for each in tensor.shape.dim] if tensor.HasField("shape") else None
                self._add(value, tensor.elem_type, shape)

    def _type_proto(self, value: ir.Value, names: dict[Size, str]) -> onnx.TypeProto:
        shape = self.shapes.get(value)
        named: Any = shape and [
            size if isinstance(size, int) else names.setdefault(size, f"n{len(names)}") for size in shape
        ]
        return helper.make_tensor_type_proto(self.types[value], named)


def declared_shape(value: ir.Value) -> tuple[int | None, ...] | None:
    """With None for a size that varies, for which some exporters write -1."""
    if value.shape is None:
        return None
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in value.shape)


def _size_of(dimension: onnx.TensorShapeProto.Dimension, sizes: Mapping[str, Size]) -> Size:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return dimension.dim_value
    return sizes.get(dimension.dim_param) or new_size()


def _size_left(shape: Shape | None, sizes: list[Size]) -> Size:
    """What the -1 among the new `sizes` stands for."""
    with suppress(ArgumentError):
        if shape is not None:
            return quotient(product(shape), product(size for size in sizes if size != -1))
    return new_size()
