"""Looking into the branches and the loop bodies that nodes hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def nodes_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of their subgraphs, at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs_of(node):
            yield from nodes_in(graph.node)


def names_in(graph: onnx.GraphProto) -> set[str]:
    """Those of all its tensors and nodes, at any depth."""
    names = {each.name for each in (*graph.input, *graph.output, *graph.initializer, *graph.node)}
    for node in graph.node:
        names.update(node.input, node.output, *map(names_in, subgraphs_of(node)))
    return names
