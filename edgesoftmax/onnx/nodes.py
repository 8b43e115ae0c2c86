"""Reading a node of onnx-ir, which is the graph type throughout this package."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import onnx_ir as ir

from ..core.errors import ArgumentError

MICROSOFT = "com.microsoft"
REQUIRED: Any = object()


def operator_of(node: ir.Node) -> str:
    """Such as "Softmax" or "com.microsoft.QLinearSoftmax"."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def label_of(node: ir.Node) -> str:
    return str(node.name or next((value.name for value in node.outputs if value.name), node.op_type))


def input_of(node: ir.Node, position: int) -> Any:
    """None for one that is left out."""
    return node.inputs[position] if position < len(node.inputs) else None


def attribute_of(node: ir.Node, name: str, kind: str = "INT", default: Any = REQUIRED) -> Any:
    """`kind` is ONNX's name for its type. Lists come as lists."""
    attribute = node.attributes.get(name)
    if attribute is None:
        if default is REQUIRED:
            raise ArgumentError(f"it lacks the attribute {name}")
        return default
    if attribute.type.name != kind or attribute.is_ref():
        raise ArgumentError(f"its attribute {name} must be of type {kind}")
    return list(attribute.value) if kind in ("INTS", "FLOATS") else attribute.value


def subgraphs_of(node: ir.Node) -> Iterator[ir.Graph]:
    """Its branches, or its loop's body."""
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS and not attribute.is_ref():
            yield from attribute.as_graphs()


def with_inner_nodes(node: ir.Node) -> list[ir.Node]:
    return [node, *(inner for graph in subgraphs_of(node) for inner in graph.all_nodes())]


def count_nodes(graph: ir.Graph, operators: Collection[str]) -> int:
    """At any depth."""
    return sum(operator_of(node) in operators for node in graph.all_nodes())


def is_defined(value: ir.Value) -> bool:
    """onnx-ir makes a value up for a name that a damaged model reads and never gives."""
    return value.producer() is not None or value.is_graph_input() or value.is_initializer()
