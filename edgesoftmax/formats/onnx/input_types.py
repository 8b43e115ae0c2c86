"""The types of the tensors where a head starts, which models often leave undeclared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import onnx
from onnx import helper

from ...core.arguments import MAX_RANK
from ...core.errors import ArgumentError
from ...core.tensor_info import Shape, TensorInfo
from ...graph.structure import blaming
from .dtypes import dtype_of
from .model_file import ModelFile, domain_of, in_running_order
from .registry import MAX_FOLDED_ELEMENTS

Types = dict[str, onnx.TypeProto]

_RANKED_RESHAPE_OPSET = 14  # before it, ONNX infers nothing from a computed shape, though the operator is the same
_TAKE_A_SHAPE = ("Reshape", "Expand", "ConstantOfShape")


def input_infos(file: ModelFile, names: Iterable[str], given: Mapping[str, Any]) -> Iterator[tuple[str, TensorInfo]]:
    """From the caller's shapes and TensorInfos, the model's declarations, or else ONNX's own inference."""
    graph = file.graph
    types = {value.name: value.type for value in (*graph.value_info, *graph.output, *graph.input)}
    uninferred = _nodes_in_order(graph)
    constants = {name: tensor for name, tensor in file.initializers.items() if _is_small(tensor)}
    for name, tensor in file.initializers.items():
        types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims[: MAX_RANK + 1])
    for name in names:
        choice = given.get(name)
        if isinstance(choice, TensorInfo):
            yield name, choice
            continue
        while not _is_enough(types.get(name), choice) and (node := next(uninferred, None)):
            _infer(node, file, types, constants)
        with blaming("input", name):
            info = _info(name, types.get(name), choice, given)
        yield name, info


def _nodes_in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """They are sorted only once the first is needed."""
    yield from in_running_order(graph.node)


def _info(name: str, known: Any, shape: Shape | None, given: Mapping[str, Any]) -> TensorInfo:
    if not _is_enough(known, shape):
        others = "".join(f", {other!r}: {choice!r}" for other, choice in given.items() if other != name)
        example = f'inputs={{{name!r}: TensorInfo((None, 10), "float32"){others}}}'
        raise ArgumentError(f"the model does not tell its type and rank; give them, as in {example}")
    return TensorInfo(_shape(known) if shape is None else shape, dtype_of(known.tensor_type.elem_type))


def _shape(known: onnx.TypeProto) -> Shape:
    """Some exporters write -1 for a size that varies."""
    sizes = known.tensor_type.shape.dim
    return tuple(size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in sizes)


def _is_enough(known: onnx.TypeProto | None, shape: Shape | None = None) -> bool:
    if known is None or not known.tensor_type.elem_type:
        return False
    return shape is not None or known.tensor_type.HasField("shape")


def _is_small(tensor: onnx.TensorProto) -> bool:
    return not tensor.external_data and tensor.ByteSize() <= 8 * MAX_FOLDED_ELEMENTS


def _infer(node: onnx.NodeProto, file: ModelFile, types: Types, constants: dict[str, onnx.TensorProto]) -> None:
    """Add what ONNX can tell of one node's results. A node at a time, so that no rank can grow without bound."""
    sources = {name: types[name] for name in node.input if name in types}
    shapes = [_shape(known) for known in sources.values()]
    if any(len(shape) > MAX_RANK for shape in shapes) or any(each.HasField("g") for each in node.attribute):
        return
    if node.op_type in _TAKE_A_SHAPE and shapes and any(size and size > MAX_RANK for size in shapes[-1]):
        return
    opset = file.opsets.get(domain_of(node), 0)
    with suppress(Exception):  # ONNX's failures come in many types, and each means only that it cannot tell
        if node.op_type == "Constant" and node.attribute[0].name == "value" and _is_small(node.attribute[0].t):
            constants[node.output[0]] = node.attribute[0].t
        opset = max(opset, _RANKED_RESHAPE_OPSET) if node.op_type == "Reshape" else opset
        schema = onnx.defs.get_schema(node.op_type, opset, domain_of(node))
        values = {name: constants[name] for name in node.input if name in constants}
        for name, found in onnx.shape_inference.infer_node_outputs(schema, node, sources, values).items():
            if not _is_enough(types.get(name)) and _is_enough(found, ()):
                types[name] = found
