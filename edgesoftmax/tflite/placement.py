"""Who runs each softmax of a model, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .builder import LOG_SOFTMAX, SOFTMAX
from .decisions import Decision, find_decisions, layer_outcomes
from .flatbuffer import Table
from .interpreter import DelegateOptions, InterpreterNode
from .model_file import TYPE_NAMES, ModelFile, builtin_codes, composites_of

_OUR_OPERATORS = {SOFTMAX.code: "SOFTMAX", LOG_SOFTMAX.code: "LOG_SOFTMAX"}


class MainGraph(NamedTuple):
    """The interpreter keeps the nodes that a delegate replaces, and adds one for each partition."""

    with_our_delegate: list[InterpreterNode]
    added_by_xnnpack: list[InterpreterNode]


def describe_placement(file: ModelFile, main: MainGraph, options: DelegateOptions) -> list[str]:
    """A line for each softmax of every subgraph, each chain, each kind of layer, and the rest."""
    graph, decisions = file.model["subgraphs"][0], find_decisions(file, options)
    originals = main.with_our_delegate[: len(graph["operators"])]
    used = _leading_to(graph["outputs"], originals)

    lines = []
    for node in (node for node in originals if node.operator in _OUR_OPERATORS.values()):
        start, decision = f"node {node.position} {node.operator}", decisions[0, node.position]
        if node.position not in used:
            lines.append(f"{start}: no output depends on it")
        elif decision.declined:
            lines.append(f"{start}: the interpreter; {decision.declined}")
        else:
            lines.append(f"{start}, {_types(graph, node.position)}: edgesoftmax")
        lines += _describe_fusion(decision)
    in_subgraphs = list(_describe_subgraphs(file.model, _inside(main.added_by_xnnpack, originals), decisions))
    lines += in_subgraphs
    if not lines:
        lines.append("the model has no SOFTMAX or LOG_SOFTMAX")
    layers = Counter((verb, outcome.detail) for verb, outcome in layer_outcomes(file.model, decisions))
    lines += [f"{verb} {count} × {detail}" for (verb, detail), count in layers.items()]
    fused = {position for (subgraph, _), each in decisions.items() if not subgraph for position in each.fused}
    originals = [node for node in originals if node.position not in fused]
    others = Counter(node.operator for node in originals if node.operator not in _OUR_OPERATORS.values())
    if others:
        start = "apart from those, the interpreter runs " if in_subgraphs else "the interpreter runs "
        lines.append(start + ", ".join(f"{count} {name}" for name, count in others.items()))
    return lines


def _describe_subgraphs(
    model: Table, in_xnnpack: set[int], decisions: Mapping[tuple[int, int], Decision]
) -> Iterator[str]:
    codes, composites = builtin_codes(model), composites_of(model)
    for index, graph in enumerate(model["subgraphs"][1:], 1):
        callers = composites.get(index, [])
        place = f"subgraph {index}" + (f" (composite {callers[0].name!r})" if callers else "")
        for position, node in enumerate(graph["operators"]):
            code = codes[node["opcode_index"]]
            if code not in _OUR_OPERATORS:
                continue
            start = f"{place} node {position} {_OUR_OPERATORS[code]}"
            decision = decisions.get((index, position), Decision(_OUR_OPERATORS[code], "it was not offered"))
            if callers and all(not caller.subgraph and caller.position in in_xnnpack for caller in callers):
                yield f"{start}: the interpreter, whose XNNPACK runs the whole composite"
                continue
            if decision.declined:
                yield f"{start}: the interpreter; {decision.declined}"
            else:
                # What XNNPACK has taken shows only in the main graph.
                certain = not any(caller.subgraph or caller.position in in_xnnpack for caller in callers)
                doubt = "" if certain else ", except where XNNPACK runs the whole composite"
                yield f"{start}, {_types(graph, position)}: edgesoftmax{doubt}"
            yield from _describe_fusion(decision)


def _describe_fusion(decision: Decision) -> list[str]:
    return [f"  {text}" for text in [decision.describe_fusion()] if text]


def _types(graph: Table, position: int) -> str:
    node = graph["operators"][position]
    return " to ".join(TYPE_NAMES[graph["tensors"][node[end][0]]["type"]] for end in ("inputs", "outputs"))


def _inside(partitions: Iterable[InterpreterNode], nodes: Sequence[InterpreterNode]) -> set[int]:
    """The positions of the nodes that lie between the inputs and the outputs of a partition."""
    return {position for part in partitions for position in _leading_to(part.outputs, nodes, part.inputs)}


def _leading_to(results: Iterable[int], nodes: Sequence[InterpreterNode], given: Iterable[int] = ()) -> set[int]:
    """The positions of the nodes that compute the tensors `results` from the tensors `given`."""
    needed, known, found = set(results), set(given), set()
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            found.add(node.position)
            needed |= set(node.inputs) - known
    return found
