"""Inlining a model's local functions, so that the rules see their nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ..model_file import ModelFile
from ..nodes import subgraphs_of
from ..shelf import bodies_of
from ..tidying import opsets_of

_GRAPHS = (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS)


def nodes_in(functions: Iterable[onnx.FunctionProto]) -> list[onnx.NodeProto]:
    return [node for function in functions for body in bodies_of(function) for node in body.node]


def inline_functions(file: ModelFile, new_names: Iterator[str]) -> None:
    """Any function that is still called afterwards stays as it was."""
    model, opsets = file.model, dict(file.model.opset_imports)
    given_graphs = {node.op_identifier() for node in file.graph.all_nodes() if list(subgraphs_of(node))}
    given_graphs |= {_callee(node) for node in nodes_in(file.functions) if _has_a_graph(node.attribute)}
    for proto in file.functions:
        # In another opset an operator may mean something else. An input that is also an output would be renamed.
        if (
            all(opsets.get(domain, version) == version for domain, version in opsets_of(proto).items())
            and not set(proto.input) & set(proto.output)
            and not (_identifier(proto) in given_graphs or _takes_a_graph(proto))
        ):
            opsets.update(opsets_of(proto))
            model.functions[_identifier(proto)] = _with_own_names(proto, next(new_names))
    InlinePass()(model)
    model.functions.clear()

    functions = {_identifier(each): each for each in file.functions}
    called, pending = set(), [node.op_identifier() for node in file.graph.all_nodes()]
    while pending:
        if (identifier := pending.pop()) in functions and identifier not in called:
            called.add(identifier)
            pending += map(_callee, nodes_in([functions[identifier]]))
    file.functions = [each for each in file.functions if _identifier(each) in called]


def _with_own_names(proto: onnx.FunctionProto, prefix: str) -> ir.Function:
    """The inliner keeps its new names apart only from those of the graphs that it has seen so far."""
    function = ir.serde.deserialize_function(proto)
    function.opset_imports.clear()
    function.opset_imports.update(opsets_of(proto))
    values = [value for node in function.all_nodes() for value in node.outputs]
    values += [value for graph in function.subgraphs() for value in {*graph.inputs, *graph.initializers.values()}]
    for value in values:
        value.name = value.name and f"{prefix}/{value.name}"
    return function


def _takes_a_graph(function: onnx.FunctionProto) -> bool:
    references = [each for node in nodes_in([function]) for each in node.attribute if each.ref_attr_name]
    return _has_a_graph([*function.attribute_proto, *references])


def _has_a_graph(attributes: Iterable[Any]) -> bool:
    return any(attribute.type in _GRAPHS for attribute in attributes)


def _identifier(function: onnx.FunctionProto) -> ir.OperatorIdentifier:
    return function.domain, function.name, function.overload


def _callee(node: onnx.NodeProto) -> ir.OperatorIdentifier:
    return node.domain, node.op_type, node.overload
