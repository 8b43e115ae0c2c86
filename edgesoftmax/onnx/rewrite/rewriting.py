"""Offering each node of a model to the rules."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import onnx_ir as ir

from ...core.errors import ArgumentError
from ...graph.structure import blaming
from ...models.report import Outcome, Report, Verb, make_report
from ..model_file import ModelFile, require_defined
from ..nodes import label_of, operator_of, subgraphs_of
from ..session import DOMAIN, VERSION
from ..shapes.facts import Facts
from . import float_softmax, fused_already, quantized_softmax
from .attention import rule as attention
from .editor import Editor
from .inlining import inline_functions, nodes_in
from .rule import QLINEAR_SOFTMAX, Declined

RULES = (attention.RULE, quantized_softmax.RULE, float_softmax.RULE, fused_already.RULE)
"""The first that applies to a node gets it."""

_ANCHORS = {anchor.rpartition(".")[2] for rule in RULES if rule.verb != "left" for anchor in rule.anchors}
# The least and the most inputs of the operators whose inputs the rules read by position.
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
        names = _new_names(model)
        if _anchors_in_functions(file):
            inline_functions(file, names)
        _check_nodes(model)
        outcomes = list(_rewrite_graph(file.graph, Facts(file), file.opset_of("") or 1, names))
    except ArgumentError:
        raise
    except (TypeError, ValueError, AttributeError, LookupError, RuntimeError, ir.passes.InvariantError) as error:
        raise ArgumentError(f"the model is damaged: {type(error).__name__}: {error}") from error
    for label in _anchors_in_functions(file):
        outcomes.append(("left", Outcome(label, "it is in a function that cannot be inlined")))
    report = make_report(outcomes)
    if report.fused or report.replaced:
        model.opset_imports[DOMAIN] = max(file.opset_of(DOMAIN), VERSION)
    return report


def _rewrite_graph(graph: ir.Graph, facts: Facts, opset: int, names: Iterator[str]) -> Iterator[tuple[Verb, Outcome]]:
    for inner in (inner for node in graph for inner in subgraphs_of(node)):
        yield from _rewrite_graph(inner, facts, opset, names)
    editor = Editor(graph, facts, opset, names)
    for node in list(graph):
        label = label_of(node)
        with blaming(f"{node.op_type} node", label):
            outcome = _offer(editor, node) if editor.has(node) else None
        if outcome is not None:
            yield outcome[0], Outcome(label, outcome[1])
    editor.finish()


def _offer(editor: Editor, node: ir.Node) -> tuple[Verb, str] | None:
    """The report has the reason of the first rule that declined, since that would have gained the most."""
    operator, reason, remark = operator_of(node), "", ""
    for rule in (rule for rule in RULES if operator in rule.anchors):
        try:
            if detail := rule.apply(editor, node):
                return rule.verb, detail + remark
        except Declined as declined:
            reason = reason or str(declined)
            remark = remark or (f"; not fused, since {declined}" if rule.verb == "fused" else "")
    return ("left", reason) if reason else None


def _check_nodes(model: ir.Model) -> None:
    for graph in model.graphs():
        for value in filter(None, [*graph.outputs, *(value for node in graph for value in node.inputs)]):
            require_defined(value)
    for node in model.graph.all_nodes():
        least, most = _INPUT_COUNTS.get(operator_of(node), (0, None))
        if most and not (least <= len(node.inputs) <= most and len(node.outputs) == 1 and node.outputs[0].name):
            raise ArgumentError(
                f"the {node.op_type} node {label_of(node)!r} has the wrong inputs or outputs; it is damaged"
            )


def _new_names(model: ir.Model) -> Iterator[str]:
    taken = {value.name for graph in model.graphs() for value in (*graph.inputs, *graph.initializers.values())}
    for node in model.graph.all_nodes():
        taken.update([node.name], [value.name for value in node.outputs])
    stems = {str(name).partition("/")[0] for name in taken}  # an inlined function's names go on after a slash
    return (name for number in itertools.count() if (name := f"edgesoftmax_{number}") not in stems)


def _anchors_in_functions(file: ModelFile) -> list[str]:
    """Their labels."""
    return [node.name or "".join(node.output[:1]) for node in nodes_in(file.functions) if node.op_type in _ANCHORS]
