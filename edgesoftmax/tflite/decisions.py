"""What the delegate decides about each softmax, linear layer and norm of a model, and why."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import ArgumentError, reported
from ..models.report import Outcome, Report, Verb, make_report
from .builder import FULLY_CONNECTED
from .flatbuffer import Table
from .interpreter import DelegateOptions, describe_interpreter, new_interpreter
from .model_file import TYPE_NAMES, ModelFile, builtin_codes, composites_of, read_model_file


@dataclass
class Decision:
    operator: str
    declined: str = ""
    not_fused: str = ""
    fused: list[int] = field(default_factory=list)
    """The positions of the nodes that run as one."""

    @property
    def is_softmax(self) -> bool:
        return self.operator in ("SOFTMAX", "LOG_SOFTMAX")

    def describe_fusion(self) -> str:
        if self.fused:
            return f"one attention runs nodes {', '.join(map(str, self.fused))}"
        return self.not_fused and f"not fused, since {self.not_fused}"


def find_decisions(file: ModelFile, options: DelegateOptions) -> dict[tuple[int, int], Decision]:
    """By subgraph and position."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "decisions")
        new_interpreter(file.content, options, decisions=str(path))
        records = list(map(json.loads, path.read_text().splitlines()))
    # The interpreter offers its delegates the subgraphs in order, but for those that only check a benchmark.
    offered = [
        index for index, graph in enumerate(file.model["subgraphs"]) if not graph["name"].startswith("VALIDATION:")
    ]
    return {
        (offered[each["subgraph"]], each["node"]): Decision(
            each["operator"], each["declined"], each["not_fused"], each["fused"]
        )
        for each in records
    }


def layer_outcomes(model: Table, decisions: Mapping[tuple[int, int], Decision]) -> Iterator[tuple[Verb, Outcome]]:
    """One for each FULLY_CONNECTED and each norm that the option int8 has made the delegate look at."""
    codes = builtin_codes(model)
    for (subgraph, position), decision in decisions.items():
        if decision.is_softmax:
            continue
        is_linear = decision.operator == "FULLY_CONNECTED"
        if decision.declined:
            kind = "linear layer" if is_linear else "norm"
            yield "kept", Outcome(_place(subgraph, position), f"{kind}; {decision.declined}")
        elif is_linear:
            nodes = model["subgraphs"][subgraph]["operators"]
            products = [each for each in decision.fused if codes[nodes[each]["opcode_index"]] == FULLY_CONNECTED.code]
            yield from (("taken", Outcome(_place(subgraph, each), "linear layer, in 8 bits")) for each in products)
        else:
            yield "taken", Outcome(_place(subgraph, position), "norm, as one node")


def report_on(path: str | os.PathLike[str], int8: bool) -> Report:
    file = read_model_file(path)
    with reported(ArgumentError, f"{path} is not a model that {describe_interpreter()} can load"):
        decisions = find_decisions(file, DelegateOptions(int8=int8))
    composites = composites_of(file.model)
    outcomes = list(layer_outcomes(file.model, decisions))
    for (subgraph, position), decision in decisions.items():
        if not decision.is_softmax:
            continue
        details = [
            decision.declined or ("" if decision.fused else "it runs on our kernels"),
            decision.describe_fusion(),
        ]
        details += (
            ["unless XNNPACK runs the whole composite"] if subgraph in composites and not decision.declined else []
        )
        verb: Verb = "left" if decision.declined else "fused" if decision.fused else "replaced"
        outcomes.append((verb, Outcome(_place(subgraph, position), "; ".join(filter(None, details)))))
    was_int8 = any(_has_int8_weights(file.model, subgraph, each) for (subgraph, _), each in decisions.items())
    return replace(make_report(outcomes), was_int8=was_int8)


def _place(subgraph: int, position: int) -> str:
    return f"subgraph {subgraph} node {position}" if subgraph else f"node {position}"


def _has_int8_weights(model: Table, subgraph: int, decision: Decision) -> bool:
    if decision.operator != "FULLY_CONNECTED" or decision.declined:
        return False
    graph = model["subgraphs"][subgraph]
    inputs = (index for each in decision.fused for index in graph["operators"][each]["inputs"] if index >= 0)
    return any(TYPE_NAMES[graph["tensors"][index]["type"]] == "int8" for index in inputs)
