"""The parts of a rewritten model that the samples do not run, such as one branch of a merged decoder."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from ..onnx.draft import Draft
from ..onnx.model import OnnxModel
from ..onnx.session import DOMAIN
from ..onnx.shelf import bodies_of
from .checking import run_each
from .settings import Settings

_BRANCHES = {"then_branch": True, "else_branch": False}


def unreached_parts(draft: Draft, settings: Settings) -> tuple[str, ...]:
    """Only an `If` of the main graph can show its condition. Any other graph that we changed counts as unreached."""
    holders = list(_holders(draft.model.graph))
    seen = _values_of({node.input[0] for node, _ in holders if node.op_type == "If"}, draft, settings)
    parts = []
    for node, attribute in holders:
        if node.op_type != "If":
            parts.append(_unknown(node))
        elif (wanted := _BRANCHES[attribute.name]) not in seen[node.input[0]]:
            parts.append(f"the branch where {node.input[0]!r} is {str(wanted).lower()}, which no sample reaches")
        else:
            parts += [_unknown(inner) for inner, _ in _holders(attribute.g)]
    return tuple(dict.fromkeys(parts))


def _holders(graph: onnx.GraphProto) -> Iterator[tuple[onnx.NodeProto, onnx.AttributeProto]]:
    """Its nodes' graphs that have a node of ours."""
    for node in graph.node:
        for attribute in (each for each in node.attribute if each.HasField("g")):
            inner = (each for body in bodies_of(attribute.g) for each in body.node)
            if any(each.domain == DOMAIN or each.name.startswith("edgesoftmax_") for each in inner):
                yield node, attribute


def _unknown(node: onnx.NodeProto) -> str:
    return f"what is inside the {node.op_type} {node.name or node.output[0]!r}, which may not have run"


def _values_of(conditions: set[str], draft: Draft, settings: Settings) -> dict[str, set[bool]]:
    seen: dict[str, set[bool]] = {name: set() for name in conditions}
    if not conditions:
        return seen
    outputs = draft.model.graph.output
    count = len(outputs)
    outputs.extend(map(onnx.helper.make_empty_tensor_value_info, conditions - {each.name for each in outputs}))
    model = OnnxModel(draft, settings.threads)
    del outputs[count:]
    for results in run_each(model, settings.samples, "following branches"):
        for name, values in seen.items():
            values.add(bool(results[name].item()))
    return seen
