"""Odd models that ONNX Runtime runs, made into plain ones of the same meaning. onnx-ir would refuse or misread them."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import Any

import onnx

from ..core.errors import UnreadableModelError
from .shelf import bodies_of


def tidy(model: onnx.ModelProto) -> None:
    opsets = opsets_of(model)
    model.ClearField("opset_import")
    model.opset_import.extend(itertools.starmap(onnx.helper.make_opsetid, opsets.items()))
    _keep_one_definition(model.graph)
    functions, numbers = {(each.domain, each.name) for each in model.functions}, itertools.count()
    for body in bodies_of(model):
        if isinstance(body, onnx.GraphProto):
            _declare_inputs_once(body)
        for call in (node for node in body.node if (node.domain, node.op_type) in functions):
            # onnx-ir would drop an unnamed last output, and a call must have all of its function's.
            call.output[:] = [name or f"edgesoftmax_unused_{next(numbers)}" for name in call.output]


def opsets_of(model_or_function: Any) -> dict[str, int]:
    """The standard domain has two names. Of two imports of a domain, ONNX Runtime takes the last."""
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model_or_function.opset_import}


def _declare_inputs_once(graph: onnx.GraphProto) -> None:
    """Of an input that is also an output, onnx-ir keeps the output's declaration, but it is the input's that binds."""
    inputs = {value.name: value for value in graph.input if value.HasField("type")}
    for output in graph.output:
        if output.name in inputs:
            output.CopyFrom(inputs[output.name])


def _keep_one_definition(graph: onnx.GraphProto) -> None:
    """ONNX Runtime takes the last of several constants with one name. Any other repeat is damage."""
    stored = {tensor.name for tensor in graph.initializer}
    given = {value.name for value in graph.input} - stored
    counts = Counter([*stored, *given, *(name for node in graph.node for name in node.output if name)])
    repeated = {name for name, count in counts.items() if count > 1}
    seen = set()
    for place in reversed(range(len(graph.node)) if repeated else []):
        node = graph.node[place]
        for name in repeated.intersection(node.output):
            if node.op_type != "Constant" or node.domain not in ("", "ai.onnx") or name in given or node.output[1:]:
                raise UnreadableModelError(f"the model defines the tensor {name!r} twice; it is damaged")
            if name in seen:
                del graph.node[place]
            seen.add(name)
    for listed in graph.initializer, graph.input:
        for place in reversed([place for place, each in enumerate(listed) if each.name in repeated]):
            del listed[place]
