"""Offering each node of a model to the rules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from ...core.errors import ArgumentError, Error
from ...graph.structure import blaming
from ...models.report import Outcome, Report, Verb, make_report
from ...support.progress import progress
from ..model_file import ModelFile, require_defined
from ..nodes import count_nodes, label_of, operator_of, subgraphs_of
from ..session import DOMAIN, VERSION
from . import float_softmax, fused_already, quantized_products, quantized_softmax, rotary, shape_arithmetic, tables
from .attention import microsoft as microsoft_attention
from .attention import rounding as attention_in_int8
from .attention import rule as attention
from .attention import standard as standard_attention
from .context import Choices, Context, new_names
from .editor import Editor
from .inlining import inline_functions, nodes_in
from .linear import joining, unflattening
from .linear import rule as linear
from .norms import embedding
from .norms import operators as norm_operators
from .norms import written_out as written_norms
from .rule import QLINEAR_SOFTMAX, Declined, Rule


class Stage(NamedTuple):
    """One pass over the model."""

    rules: tuple[Rule, ...]
    """The first that applies to a node gets it."""
    needs_int8: bool = False
    whole: Callable[[Editor], None] | None = None
    """What it then does to each graph as a whole."""


_ATTENTION_RULES = (attention.RULE, standard_attention.RULE, microsoft_attention.RULE)
STAGES = (
    Stage((quantized_products.RULE,), needs_int8=True),
    Stage((*_ATTENTION_RULES, quantized_softmax.RULE, float_softmax.RULE, fused_already.RULE)),
    Stage((attention_in_int8.RULE,), needs_int8=True),
    Stage((norm_operators.RULE, written_norms.RULE)),
    Stage((embedding.RULE,), needs_int8=True),
    Stage((tables.RULE, unflattening.RULE), needs_int8=True),
    Stage((), whole=shape_arithmetic.simplify),
    Stage((rotary.RULE,)),
    Stage((linear.RULE,), needs_int8=True),
    Stage((joining.RULE,), needs_int8=True),
)

# A function that has one of these is inlined.
_SOFTMAX_ANCHORS = {"Softmax", "LogSoftmax", "QLinearSoftmax"}
_LINEAR_ANCHORS = {"MatMul", "Gemm"}
# The least and the most inputs of the operators whose inputs the rules read by position.
_INPUT_COUNTS = {
    **dict.fromkeys(
        ["Softmax", "LogSoftmax", "Transpose", "Cast", "Identity", "Flatten", "Shape", "Relu", "Neg"], (1, 1)
    ),
    **dict.fromkeys(["MatMul", "Add", "Sub", "Mul", "Div", "Expand"], (2, 2)),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], (2, 3)),
    **dict.fromkeys(["Reshape", "Unsqueeze"], (1, 2)),
    "Clip": (1, 3),
    "Where": (3, 3),
    QLINEAR_SOFTMAX: (4, 5),
}


def rewrite(file: ModelFile, choices: Choices) -> Report:
    """Changes `file.model`."""
    return _rewrite(file, choices, [stage for stage in STAGES if choices.int8 or not stage.needs_int8])


def dequantize_products(file: ModelFile) -> bool:
    """Makes each dynamically quantized product run in float, and nothing else. Returns whether there was one."""
    before = count_nodes(file.graph, quantized_products.RULE.anchors)
    if before:
        _rewrite(file, Choices(int8=True, is_careful=True), STAGES[:1])
    return count_nodes(file.graph, quantized_products.RULE.anchors) < before


def _rewrite(file: ModelFile, choices: Choices, stages: Sequence[Stage]) -> Report:
    model, anchors = file.model, _LINEAR_ANCHORS | _SOFTMAX_ANCHORS if choices.int8 else _SOFTMAX_ANCHORS
    try:
        names = new_names(model)
        if _labels_in_functions(file, anchors):
            inline_functions(file, names)
        _check_nodes(model)
        context = Context(file, choices, names)
        outcomes = [outcome for stage in stages for outcome in _rewrite_graph(file.graph, context, stage)]
    except Error:
        raise
    except (TypeError, ValueError, AttributeError, LookupError, RuntimeError, ir.passes.InvariantError) as error:
        raise ArgumentError(f"the model is damaged: {type(error).__name__}: {error}") from error
    for label in _labels_in_functions(file, _SOFTMAX_ANCHORS):
        outcomes.append(("left", Outcome(label, "it is in a function that cannot be inlined")))
    for node in filter(_needs_inferred_shapes, file.graph.all_nodes()):
        outcomes.append(("left", Outcome(label_of(node), "its body does not declare the shapes of its outputs")))
    if any(node.domain == DOMAIN for node in file.graph.all_nodes()):
        model.opset_imports[DOMAIN] = max(file.opset_of(DOMAIN), VERSION)
    return make_report(outcomes)


def _rewrite_graph(graph: ir.Graph, context: Context, stage: Stage) -> Iterator[tuple[Verb, Outcome]]:
    for inner in (inner for node in graph if not _needs_inferred_shapes(node) for inner in subgraphs_of(node)):
        yield from _rewrite_graph(inner, context, stage)
    editor = Editor(graph, context)
    for node in progress(list(graph), "rewriting", "nodes"):
        offered = [rule for rule in stage.rules if operator_of(node) in rule.anchors]
        if offered and editor.has(node):
            label = editor.label = context.labels.get(node) or label_of(node)
            with blaming(f"{node.op_type} node", label):
                outcome = _offer(editor, node, offered)
            if outcome is not None:
                yield outcome[0], Outcome(label, outcome[1])
    if stage.whole:
        stage.whole(editor)
    editor.finish()


def _needs_inferred_shapes(node: ir.Node) -> bool:
    """ONNX Runtime runs a Scan only if it knows the ranks of its body's outputs, and it infers none through ours."""
    return operator_of(node) == "Scan" and any(y.shape is None for body in subgraphs_of(node) for y in body.outputs)


def _offer(editor: Editor, node: ir.Node, rules: Sequence[Rule]) -> tuple[Verb, str] | None:
    """The report has the reason of the first rule that declined, since that would have gained the most."""
    refusal: tuple[Verb, str] | None = None
    remark = ""
    for rule in rules:
        try:
            detail = rule.apply(editor, node)
        except Declined as declined:
            refusal = refusal or ("kept" if rule.verb == "taken" else "left", str(declined))
            remark = remark or (f"; not fused, since {declined}" if rule.verb == "fused" else "")
        else:
            if detail is not None:
                return (rule.verb, detail + remark) if detail else None
    return refusal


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


def _labels_in_functions(file: ModelFile, op_types: Collection[str]) -> list[str]:
    return [node.name or "".join(node.output[:1]) for node in nodes_in(file.functions) if node.op_type in op_types]
