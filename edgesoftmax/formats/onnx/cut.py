"""The part of a model that lies between some tensors, and the types of the tensors where it starts."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import onnx

from ...core.errors import ArgumentError
from ...core.tensor_info import Shape, TensorInfo
from ...graph.structure import blaming
from .dtypes import dtype_of
from .model_file import ModelFile
from .registry import MAX_FOLDED_ELEMENTS, find_converter, name_of_node

_RANKED_RESHAPE_OPSET = 14  # before it, ONNX infers nothing after a reshape to a computed shape


def tensor_names(names: Any, argument: str, file: ModelFile) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    known = {*file.inputs, *file.producers}
    for name in listed:
        if not isinstance(name, str) or name not in known:
            near = difflib.get_close_matches(str(name), [each for each in known if isinstance(each, str)], 3)
            hint = f"; the nearest are {near}" if near else ""
            raise ArgumentError(f"{argument} names {name!r}, but the model computes no such tensor{hint}")
    return listed


def nodes_between(file: ModelFile, starts: Collection[str], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """The nodes that `outputs` need, each after those that it reads, and none from before `starts`."""
    ordered: list[onnx.NodeProto] = []
    done = {"", *starts, *file.inputs, *file.initializers}
    open_names: set[str] = set()
    pending = list(outputs)[::-1]
    while pending:
        name = pending[-1]
        node = file.producers.get(name)
        if name in done:
            pending.pop()
        elif node is None:
            raise ArgumentError(f"the model reads the tensor {name!r}, but nothing gives it; it is damaged")
        elif name in open_names:
            ordered.append(node)
            done.update(node.output)
        else:
            if find_converter(node, file) is None:
                raise ArgumentError(_outside_a_head(node, name, file))
            open_names.add(name)
            waiting = [source for source in node.input if source not in done]
            if open_names.intersection(waiting):
                raise ArgumentError(f"the model has a cycle through node {name_of_node(node)!r}; it is damaged")
            pending += waiting[::-1]
    return ordered


def _outside_a_head(node: onnx.NodeProto, result: str, file: ModelFile) -> str:
    softmaxes = [each for each in file.graph.node if str(each.op_type).endswith("Softmax")]
    advice = "Cut a head out with inputs= and outputs="
    if all(value.name != result for value in file.graph.output):
        advice += f"; inputs={[result]} starts after this node"
    if softmaxes:
        advice += f"; the last softmax alone is inputs={softmaxes[-1].input[:1]}, outputs={softmaxes[-1].output[:1]}"
    return (
        f"the operator {node.op_type!r} of node {name_of_node(node)!r} is not supported: "
        f"edgesoftmax runs the softmax family and its glue. {advice}"
    )


def input_infos(file: ModelFile, names: Iterable[str], given: Mapping[str, Any]) -> Iterator[tuple[str, TensorInfo]]:
    """From the caller's shapes and TensorInfos, the model's declarations, or else ONNX's own inference."""
    types, inferred = _declared_types(file.graph), False
    for name in names:
        choice = given.get(name)
        if not isinstance(choice, TensorInfo) and not _is_enough(types.get(name), choice) and not inferred:
            types, inferred = {**types, **_inferred_types(file)}, True
        with blaming("input", name):
            info = choice if isinstance(choice, TensorInfo) else _info(name, types.get(name), choice)
        yield name, info


def _info(name: str, known: Any, shape: Shape | None) -> TensorInfo:
    if not _is_enough(known, shape):
        example = f'inputs={{{name!r}: TensorInfo((None, 10), "float32")}}'
        raise ArgumentError(f"the model does not tell its type and rank; give them, as in {example}")
    if shape is None:
        # Some exporters write -1 for a size that varies.
        shape = tuple(dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in known.shape.dim)
    return TensorInfo(shape, dtype_of(known.elem_type))


def _is_enough(known: Any, shape: Shape | None) -> bool:
    return known is not None and known.elem_type != 0 and (shape is not None or known.HasField("shape"))


def _declared_types(graph: onnx.GraphProto) -> dict[str, Any]:
    return {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output, *graph.input)}


def _inferred_types(file: ModelFile) -> dict[str, Any]:
    """Whatever ONNX can tell. Its failures come in many types, and each means only that it cannot."""
    with suppress(Exception):
        model = _without_weights(file)
        if file.opsets.get("", 0) < _RANKED_RESHAPE_OPSET:
            with suppress(Exception):
                model = onnx.version_converter.convert_version(model, _RANKED_RESHAPE_OPSET)
        return _declared_types(onnx.shape_inference.infer_shapes(model).graph)
    return {}


def _without_weights(file: ModelFile) -> onnx.ModelProto:
    """Inference copies the model several times, and needs only the weights' shapes."""
    inputs = [value for value in file.graph.input if value.name not in file.initializers]
    constants = []
    for tensor in file.initializers.values():
        if tensor.external_data or tensor.ByteSize() > 8 * MAX_FOLDED_ELEMENTS:
            inputs.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        else:
            constants.append(tensor)
    graph = onnx.helper.make_graph(
        file.graph.node, "outline", inputs, file.graph.output, constants, value_info=file.graph.value_info
    )
    return onnx.helper.make_model(graph, opset_imports=file.model.opset_import, functions=file.model.functions)
