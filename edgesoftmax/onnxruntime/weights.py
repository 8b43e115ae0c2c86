"""Weights in external files: taking them into the model, or else writing them beside it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import BinaryIO

import onnx

from ..formats.onnx.model_file import MAX_MODEL_BYTES, External, ModelFile
from .subgraphs import subgraphs_of

_ALIGNMENT = 2**16  # so that any system can map a tensor
_OVERHEAD = 64  # more than a tensor's bytes cost in tags and lengths


def find_externals(file: ModelFile) -> list[External]:
    model = file.model
    tensors = [
        *_graph_tensors(model.graph),
        *(each for function in model.functions for each in _node_tensors(function.node)),
    ]
    return [file.locate(tensor) for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]


def fit_inside(model: onnx.ModelProto, externals: Collection[External]) -> bool:
    """Measuring a model costs as much as serializing it, so one that is already whole is not measured."""
    return not externals or bool(
        model.ByteSize() + sum(each.length + _OVERHEAD for each in externals) <= MAX_MODEL_BYTES
    )


def take_inside(externals: Iterable[External]) -> None:
    for each in externals:
        each.tensor.raw_data = each.read()
        each.tensor.ClearField("data_location")
        each.tensor.ClearField("external_data")


def move_to(externals: Iterable[External], target: BinaryIO, location: str) -> None:
    for each in externals:
        target.write(bytes(-target.tell() % _ALIGNMENT if each.length >= _ALIGNMENT else -target.tell() % 64))
        each.tensor.ClearField("external_data")
        for key, value in {"location": location, "offset": target.tell(), "length": each.length}.items():
            each.tensor.external_data.add(key=key, value=str(value))
        target.write(each.read())


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            yield from (
                attribute.t,
                *attribute.tensors,
                attribute.sparse_tensor.values,
                attribute.sparse_tensor.indices,
            )
        for graph in subgraphs_of(node):
            yield from _graph_tensors(graph)
