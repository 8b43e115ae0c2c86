"""Runs pieces of a model on the subject and on TFLite's own kernels."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....core.arrays import HostArray
from ....core.errors import ArgumentError
from ...interpreter import describe_interpreter
from ..checking import BREAKDOWNS
from ..processes import Ending, Run
from ..reports.wording import printable
from ..results import Verdict
from ..runner import REFERENCE, WITHOUT_XNNPACK, Runner
from ..subjects import Library, Subject
from ..trial import Tensor, Trial
from ..worker import LOADING, PREPARING
from .errors import filler_for
from .graph import Graph, Piece, Tensors
from .results import Example, Outcome

_PATIENCE = 3600  # seconds for TFLite's own kernels, which are not on trial, and of which the reference ones are slow
_ONLY_STATIC_SIZES = "only supports static-sized tensors"  # the interpreter raises or logs it to turn a delegate away


class Bench:
    """Owns a worker process until `close`."""

    def __init__(self, graph: Graph, subject: Subject, timeout: float) -> None:
        self.graph, self.subject, self._runner = graph, subject, Runner(timeout)
        self.has_loaded = False
        self._seconds_alone: dict[int, float] = {}  # by node: a piece may take as long as its nodes, and the timeout

    def close(self) -> None:
        self._runner.close()

    def trace(self, inputs: Tensors) -> dict[int, HostArray]:
        """Every tensor of numbers in one run of the model. Where the reference kernels abort, the usual ones serve."""
        graph = self.graph
        written = [index for node in graph.nodes for index in node.outputs]
        kept = list(filter(graph.holds_numbers, dict.fromkeys([*written, *graph.whole.outputs])))
        trial = Trial(graph.model(graph.whole, inputs), self.labelled(graph.whole.inputs, inputs), [])
        for kernel in (REFERENCE, WITHOUT_XNNPACK):
            run = self.run_tflite(trial, {**kernel, "keep": kept})
            if run.invocations:
                return {**inputs, **dict(zip(kept, run.invocations[0]))}
        raise ArgumentError(printable(f"{describe_interpreter()} cannot run {graph.path} on this input: {run.message}"))

    def labelled(self, indices: Sequence[int], tensors: Tensors) -> list[Tensor]:
        return [self.graph.label(index, tensors[index]) for index in indices]

    def trial(self, piece: Piece, tensors: Tensors) -> Trial:
        """`tensors` hold its inputs, and outputs that are about right."""
        fillers = [self.graph.label(index, filler_for(tensors[index])) for index in piece.outputs]
        extra = sum(self._seconds_alone.get(node.index, 0) for node in piece.nodes) if len(piece.nodes) > 1 else 0
        inputs = self.labelled(piece.inputs, tensors)
        return Trial(self.graph.model(piece, tensors), inputs, fillers, extra_seconds=int(extra))

    def run_tflite(self, trial: Trial, kernel: Mapping[str, Any], timed: bool = False) -> Run:
        return self._runner.run(trial._replace(extra_seconds=_PATIENCE), kernel, timed)

    def run_subject(self, trial: Trial, timed: bool = False) -> Run:
        run = self.subject.run(trial, self._runner, timed)
        self.has_loaded |= run.stage != LOADING
        if run.ending is Ending.ERROR and not self.has_loaded and isinstance(self.subject, Library):
            raise ArgumentError(printable(self.subject.why_not_loaded(run)))
        if run.ending is Ending.ERROR and run.stage == PREPARING and _ONLY_STATIC_SIZES in run.message + run.log:
            return replace(run, ending=Ending.DECLINED, message="the delegate takes only tensors of fixed sizes")
        return run

    def attempt(self, name: str, piece: Piece, trial: Trial, timed: bool = True) -> tuple[Run, Outcome]:
        """The subject's run. If that gave outputs, the outcome has yet to be judged."""
        start = time.perf_counter()
        run = self.run_subject(trial, timed)
        outcome = Outcome(name, piece.nodes, Verdict.FAILED, seconds=run.seconds, log=run.log)
        if timed:
            outcome.default_seconds = self.run_tflite(trial, self.subject.default_kernel, timed).seconds
        if len(piece.nodes) == 1 and run.ending is not Ending.HANG:
            self._seconds_alone[piece.nodes[0].index] = time.perf_counter() - start
        if run.ending is Ending.DECLINED:
            return run, replace(outcome, verdict=Verdict.DECLINED, reason=run.message)
        if not run.invocations:
            return run, replace(outcome, cause=BREAKDOWNS[run.ending], reason=run.failure)
        return run, outcome


def example_of(trial: Trial, expected: Sequence[HostArray], got: Sequence[HostArray] = ()) -> Example:
    return Example(trial.model, [each.values for each in trial.inputs], expected, got)
