"""The part of a model that lies between some tensors."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import onnx

from ...core.errors import ArgumentError, UnreadableModelError
from .model_file import ModelFile, domain_of
from .registry import CONVERTERS, find_converter, name_of_node


def tensor_names(names: Any, argument: str, file: ModelFile) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    known = {*file.inputs, *file.producers}
    for name in listed:
        if not isinstance(name, str) or name not in known:
            near = difflib.get_close_matches(str(name), [each for each in known if isinstance(each, str)], 3)
            hint = f"; the nearest are {near}" if near else ""
            raise ArgumentError(f"{argument} names {name!r}, but the model computes no such tensor{hint}")
    return listed


def nodes_between(file: ModelFile, starts: Collection[str], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes that `outputs` need, each after those that it reads, and none from before `starts`."""
    ordered: list[onnx.NodeProto] = []
    done = {"", *starts, *file.inputs, *file.initializers}
    open_names: set[str] = set()
    pending = list(outputs)[::-1]
    while pending:
        name = pending[-1]
        node = file.producers.get(name)
        if name in done:
            pending.pop()
        elif node is None:
            raise UnreadableModelError(f"the model reads the tensor {name!r}, but nothing gives it; it is damaged")
        elif name in open_names:
            ordered.append(node)
            done.update(node.output)
        else:
            if find_converter(node, file) is None:
                raise ArgumentError(
                    f"the operator {node.op_type!r} of node {name_of_node(node)!r} is not supported: "
                    f"edgesoftmax runs the softmax family and its glue{advice(file, starts, outputs, node)}"
                )
            open_names.add(name)
            waiting = [source for source in node.input if source not in done]
            if open_names.intersection(waiting):
                raise UnreadableModelError(f"the model has a cycle through node {name_of_node(node)!r}; it is damaged")
            pending += waiting[::-1]
    return ordered


def advice(file: ModelFile, starts: Collection[str], ends: Sequence[str], refused: onnx.NodeProto) -> str:
    """Whole cuts to try in place of this one. Each has fewer nodes, so following them never leads in a circle."""

    def is_left_out(name: str) -> bool:
        node = file.producers.get(name)
        if node is None or name in starts:
            return False
        return node.output == refused.output or (domain_of(node), node.op_type) not in CONVERTERS

    moved = [_back_to_a_head(file, end, is_left_out) for end in ends]
    outputs = list(dict.fromkeys(end for end in moved if end in file.producers and end not in starts))
    inputs = _first_tensors(file, outputs, lambda name: name in starts or is_left_out(name))
    cuts = []
    if outputs:
        cut = [f"inputs={inputs}"] * bool(inputs) + [f"outputs={outputs}"] * (
            outputs != [*map(_name, file.graph.output)]
        )
        cuts.append(f"{', '.join(cut)} leaves this node out")
    softmaxes = [
        node for node in file.graph.node if str(node.op_type).endswith("Softmax") and node.input and node.output
    ]
    if softmaxes and not is_left_out(softmaxes[-1].output[0]):
        cuts.append(f"the last softmax alone is inputs={softmaxes[-1].input[:1]}, outputs={softmaxes[-1].output[:1]}")
    how = ". Cut a head out with inputs= and outputs= (--from and --until on the command line)"
    return "; ".join([how, *cuts]) if cuts else ""


def _name(value: onnx.ValueInfoProto) -> str:
    return str(value.name)


def _back_to_a_head(file: ModelFile, name: str, is_left_out: Callable[[str], bool]) -> str:
    """The nearest tensor, along the first inputs of nodes, that can end a head."""
    seen = set()
    while is_left_out(name):
        seen.add(name)
        name = next((source for source in file.producers[name].input[:1] if source not in seen), "")
    return name


def _first_tensors(file: ModelFile, ends: Sequence[str], is_first: Callable[[str], bool]) -> list[str]:
    found, seen, pending = [], set(), list(ends)[::-1]
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        if is_first(name):
            found.append(name)
        elif name in file.producers:
            pending += file.producers[name].input[::-1]
    return found
