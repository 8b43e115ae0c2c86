"""What the delegate decides about each softmax of a model, and why."""

from __future__ import annotations

import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import ArgumentError, reported
from ..models.report import Outcome, Report, Verb, make_report
from .interpreter import describe_interpreter, new_interpreter
from .model_file import ModelFile, composites_of, read_model_file


@dataclass
class Decision:
    declined: str = ""
    not_fused: str = ""
    fused: list[int] = field(default_factory=list)
    """The positions of the chain's nodes."""

    def describe_fusion(self) -> str:
        if self.fused:
            return f"one attention runs nodes {', '.join(map(str, self.fused))}"
        return self.not_fused and f"not fused, since {self.not_fused}"


def find_decisions(file: ModelFile, mode: str) -> dict[tuple[int, int], Decision]:
    """By subgraph and position."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "decisions")
        new_interpreter(file.content, mode, decisions=str(path))
        records = list(map(json.loads, path.read_text().splitlines()))
    # The interpreter offers its delegates the subgraphs in order, but for those that only check a benchmark.
    offered = [
        index for index, graph in enumerate(file.model["subgraphs"]) if not graph["name"].startswith("VALIDATION:")
    ]
    return {
        (offered[each["subgraph"]], each["node"]): Decision(each["declined"], each["not_fused"], each["fused"])
        for each in records
    }


def report_on(path: str | os.PathLike[str]) -> Report:
    file = read_model_file(path)
    with reported(ArgumentError, f"{path} is not a model that {describe_interpreter()} can load"):
        decisions = find_decisions(file, "accurate")
    composites = composites_of(file.model)
    outcomes: list[tuple[Verb, Outcome]] = []
    for (subgraph, position), decision in decisions.items():
        details = [
            decision.declined or ("" if decision.fused else "it runs on our kernels"),
            decision.describe_fusion(),
        ]
        details += (
            ["unless XNNPACK runs the whole composite"] if subgraph in composites and not decision.declined else []
        )
        verb: Verb = "left" if decision.declined else "fused" if decision.fused else "replaced"
        place = f"subgraph {subgraph} node {position}" if subgraph else f"node {position}"
        outcomes.append((verb, Outcome(place, "; ".join(filter(None, details)))))
    return make_report(outcomes)
