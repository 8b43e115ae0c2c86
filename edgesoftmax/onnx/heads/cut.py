"""The part of a model that lies between some tensors."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import onnx_ir as ir

from ...core.errors import ArgumentError, UnreadableModelError
from ..model_file import ModelFile, require_defined
from ..nodes import label_of
from .registry import CONVERTERS, find_converter


def named_tensors(names: Any, argument: str, file: ModelFile) -> list[ir.Value]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    values = (*file.inputs, *(value for node in file.graph for value in node.outputs))
    known = {value.name: value for value in values if value.name and isinstance(value.name, str)}
    for name in listed:
        if not isinstance(name, str) or name not in known:
            near = difflib.get_close_matches(str(name), known, 3)
            hint = f"; the nearest are {near}" if near else ""
            raise ArgumentError(f"{argument} names {name!r}, but the model computes no such tensor{hint}")
    return [known[name] for name in listed]


def names_of(values: Iterable[Any]) -> list[str]:
    return [value.name for value in values]


def nodes_between(file: ModelFile, starts: Collection[ir.Value], ends: Sequence[ir.Value]) -> list[ir.Node]:
    """The nodes that `ends` need, each after those that it reads, and none from before `starts`."""
    ordered: list[ir.Node] = []
    done, unfinished = set(starts), set()
    pending = list(ends)[::-1]
    while pending:
        value = pending[-1]
        node = value.producer()
        if value in done or node is None:
            require_defined(pending.pop())
        elif value in unfinished:
            ordered.append(node)
            done.update(node.outputs)
        else:
            if find_converter(node, file) is None:
                raise ArgumentError(
                    f"the operator {node.op_type!r} of node {label_of(node)!r} is not supported: "
                    f"edgesoftmax runs the softmax family and its glue{advice(file, starts, ends, node)}"
                )
            unfinished.add(value)
            waiting = [source for source in node.inputs if source is not None and source not in done]
            if unfinished.intersection(waiting):
                raise UnreadableModelError(f"the model has a cycle through node {label_of(node)!r}; it is damaged")
            pending += waiting[::-1]
    return ordered


def advice(file: ModelFile, starts: Collection[ir.Value], ends: Sequence[ir.Value], refused: ir.Node) -> str:
    """Whole cuts to try in place of this one. Each has fewer nodes, so following them never leads in a circle."""

    def is_left_out(value: ir.Value) -> bool:
        node = value.producer()
        if node is None or value in starts:
            return False
        return node is refused or (node.domain, node.op_type) not in CONVERTERS

    moved = [_back_to_a_head(end, is_left_out) for end in ends]
    outputs = list(dict.fromkeys(end for end in moved if end and end.producer() is not None and end not in starts))
    inputs = _first_tensors(outputs, lambda value: value in starts or is_left_out(value))
    cuts = []
    if outputs:
        cut = [f"inputs={names_of(inputs)}"] * bool(inputs)
        cut += [f"outputs={names_of(outputs)}"] * (outputs != list(file.graph.outputs))
        cuts.append(f"{', '.join(cut)} leaves this node out")
    softmaxes = [node for node in file.graph if str(node.op_type).endswith("Softmax") and node.inputs and node.outputs]
    if softmaxes and softmaxes[-1].inputs[0] and not is_left_out(softmaxes[-1].outputs[0]):
        first, last = names_of(softmaxes[-1].inputs[:1]), names_of(softmaxes[-1].outputs[:1])
        cuts.append(f"the last softmax alone is inputs={first}, outputs={last}")
    how = ". Cut a head out with inputs= and outputs= (--from and --until on the command line)"
    return "; ".join([how, *cuts]) if cuts else ""


def _sources(value: ir.Value) -> Sequence[ir.Value | None]:
    node = value.producer()
    return () if node is None else node.inputs


def _back_to_a_head(value: ir.Value | None, is_left_out: Callable[[ir.Value], bool]) -> ir.Value | None:
    """The nearest tensor, along the first inputs of nodes, that can end a head."""
    seen = set()
    while value is not None and is_left_out(value):
        seen.add(value)
        value = next((source for source in _sources(value)[:1] if source not in seen), None)
    return value


def _first_tensors(ends: Sequence[ir.Value], is_first: Callable[[ir.Value], bool]) -> list[ir.Value]:
    found, seen, pending = [], set(), list(ends)[::-1]
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if is_first(value):
            found.append(value)
        else:
            pending += filter(None, _sources(value)[::-1])
    return found
