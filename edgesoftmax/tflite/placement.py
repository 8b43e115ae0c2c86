"""Which nodes of a model our delegate took, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from .flatbuffer import Table
from .model_file import TYPE_NAMES

_OUR_OPERATORS = ("SOFTMAX", "LOG_SOFTMAX")
_CONTROL_FLOW = {"IF", "WHILE"}


class _Node(NamedTuple):
    position: int
    operator: str
    inputs: list[int]
    outputs: list[int]


def describe_placement(interpreter: Any, graph: Table) -> list[str]:
    """A line for each softmax of the main graph, and one for the rest. Call before allocating brings in XNNPACK."""
    native = interpreter._interpreter  # no public method lists the nodes
    nodes = [
        _Node(index, native.NodeName(index), list(native.NodeInputs(index)), list(native.NodeOutputs(index)))
        for index in range(native.NumNodes())
    ]
    # The interpreter keeps the nodes that a DELEGATE replaced: they lie between its inputs and its outputs.
    partitions = [node for node in nodes if node.operator == "DELEGATE"]
    originals = [node for node in nodes if node.operator != "DELEGATE"]
    softmaxes = [node for node in originals if node.operator in _OUR_OPERATORS]
    ours = {position for part in partitions for position in _leading_to(part.outputs, softmaxes, part.inputs)}
    used = _leading_to(graph["outputs"], originals)

    lines = []
    for node in softmaxes:
        start = f"node {node.position} {node.operator}"
        if node.position in ours:
            source, result = (TYPE_NAMES[graph["tensors"][end[0]]["type"]] for end in (node.inputs, node.outputs))
            lines.append(f"{start}, {source} to {result}: edgesoftmax")
        elif node.position in used:
            lines.append(f"{start}: the interpreter; the delegate's option verbose says why it declined")
        else:
            lines.append(f"{start}: no output depends on it")
    if not softmaxes:
        lines.append("the main graph has no SOFTMAX or LOG_SOFTMAX")
    others = Counter(node.operator for node in originals if node.operator not in _OUR_OPERATORS)
    if others:
        lines.append("the interpreter runs " + ", ".join(f"{count} {name}" for name, count in others.items()))
    if _CONTROL_FLOW & others.keys():
        lines.append("the delegate also takes nodes inside IF and WHILE, which are not listed")
    return lines


def _leading_to(results: Iterable[int], nodes: list[_Node], given: Iterable[int] = ()) -> set[int]:
    """The positions of the nodes that compute the tensors `results` from the tensors `given`."""
    needed, known, found = set(results), set(given), set()
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            found.add(node.position)
            needed |= set(node.inputs) - known
    return found
