"""Rewriting a whole model to use our operators."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import onnx
import onnx.inliner

from ..core.errors import ArgumentError
from ..formats.onnx.model_file import ModelFile
from ..models.report import Outcome, Report, Verb, make_report
from .attention import fuse
from .chains import NotFused, find_chain, is_along_last_axis
from .facts import Facts
from .graph import Graph, Node
from .library import DOMAIN, VERSION
from .softmax import QLINEAR_SOFTMAX, replace_float, replace_quantized
from .subgraphs import names_in, nodes_in, subgraphs_of

_SOFTMAXES = ("Softmax", "LogSoftmax", QLINEAR_SOFTMAX)
# The least and the most inputs of the operators whose inputs are read by position.
_INPUT_COUNTS = {
    **dict.fromkeys(["Softmax", "LogSoftmax", "Transpose", "Cast", "Identity", "Flatten", "Shape", "Relu"], (1, 1)),
    **dict.fromkeys(["MatMul", "Add", "Sub", "Mul", "Div", "Expand"], (2, 2)),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], (2, 3)),
    **dict.fromkeys(["Reshape", "Unsqueeze"], (1, 2)),
    "Clip": (1, 3),
    "Where": (3, 3),
    QLINEAR_SOFTMAX: (4, 5),
}


def rewrite(file: ModelFile) -> Report:
    """Changes `file.model`."""
    model = file.model
    try:
        if any(_softmaxes_in_functions(model)):
            _inline_functions(file)
        outcomes = list(_rewrite_graph(file, model.graph, None, _new_names(model.graph)))
    except ArgumentError:
        raise
    except (TypeError, ValueError, AttributeError, LookupError) as error:  # from a name or an attribute of a wrong kind
        raise ArgumentError(f"the model is damaged: {type(error).__name__}: {error}") from error
    for node in _softmaxes_in_functions(model):
        outcomes.append(("left", Outcome(Node(node).label, "it is in a function that cannot be inlined")))
    report = make_report(outcomes)
    if report.fused or report.replaced:
        ours = next((each for each in model.opset_import if each.domain == DOMAIN), None) or model.opset_import.add()
        ours.domain, ours.version = DOMAIN, max(ours.version, VERSION)
    return report


def _new_names(graph: onnx.GraphProto) -> Iterator[str]:
    taken = names_in(graph)
    return (name for number in itertools.count() if (name := f"edgesoftmax_{number}") not in taken)


def _softmaxes_in_functions(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    return (node for function in model.functions for node in nodes_in(function.node) if node.op_type in _SOFTMAXES)


def _inline_functions(file: ModelFile) -> None:
    """The inliner overlooks a function's default attributes, so each call gets them first."""
    model = file.model
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in model.functions}
    for body in model.graph, *model.functions:
        for node in nodes_in(body.node):
            given = {attribute.name: attribute for attribute in node.attribute}
            for default in defaults.get((node.domain, node.op_type, node.overload), ()):
                if default.name not in given:
                    node.attribute.append(default)
                elif given[default.name].ref_attr_name:
                    return  # whether that default holds depends on the caller's caller
    try:
        model.CopyFrom(onnx.inliner.inline_local_functions(model))
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise ArgumentError(f"the model's functions cannot be inlined: {error}") from error
    file.opsets |= {entry.domain: entry.version for entry in model.opset_import}


def _rewrite_graph(
    file: ModelFile, proto: onnx.GraphProto, outer: Facts | None, new_names: Iterator[str]
) -> Iterator[tuple[Verb, Outcome]]:
    facts = Facts(file, proto, outer)
    for inner in (inner for node in proto.node for inner in subgraphs_of(node)):
        yield from _rewrite_graph(file, inner, facts, new_names)
    graph = Graph(proto, facts, new_names)
    for node in graph.nodes:
        least, most = _INPUT_COUNTS.get(node.op, (0, None))
        if most and not (least <= len(node.inputs) <= most and len(node.outputs) == 1 and node.outputs[0]):
            raise ArgumentError(f"the {node.op} node {node.label!r} has the wrong inputs or outputs; it is damaged")
    for node in graph.nodes:
        if node.op in _SOFTMAXES and node.outputs[0] in graph.producers:
            verb, detail = _rewrite_softmax(graph, node, node.attribute("opset", file.opsets.get("", 1)))
            yield verb, Outcome(node.label, detail)
        elif node.proto.domain == DOMAIN:
            yield "left", Outcome(node.label, _why_ours_stays(node))
        elif node.proto.op_type.endswith("Attention"):
            yield "left", Outcome(node.label, f"ONNX Runtime runs this {node.proto.op_type} as one operator")
    graph.finish()


def _why_ours_stays(node: Node) -> str:
    if node.proto.op_type == "Attention":
        return "it is our attention already, of version 1; for version 2, accelerate the original again"
    return "it is one of our operators already"


def _rewrite_softmax(graph: Graph, softmax: Node, opset: int) -> tuple[Verb, str]:
    if not is_along_last_axis(graph, softmax, opset):
        return "left", "it is not known to run along the last axis"
    obstacle = None
    try:
        if softmax.op == "Softmax" and (chain := find_chain(graph, softmax)):
            return "fused", fuse(graph, chain)
    except NotFused as reason:
        obstacle = reason
    remark = f"; not fused, since {obstacle}" if obstacle else ""
    if detail := replace_quantized(graph, softmax):
        return "replaced", detail + remark
    if obstacle:  # the runtime may have a fusion of its own for this chain
        return "left", str(obstacle)
    try:
        return "replaced", replace_float(graph, softmax)
    except NotFused as reason:
        return "left", str(reason)
