"""Puts each layer to the subject alone, so that an early fault is never blamed on a later layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ....core.arrays import HostArray
from ....core.errors import ArgumentError
from ...interpreter import describe_interpreter
from ..checking import BREAKDOWNS, HANGS_IN_A_ROW
from ..diagnosis import Cause
from ..judging import Tolerance
from ..processes import Ending
from ..results import Verdict
from ..runner import REFERENCE, WITHOUT_XNNPACK
from ..subjects import Subject
from ..suite import matching
from ..trial import Trial
from .bench import Bench, example_of
from .graph import Graph, Node, Tensors
from .results import LayerReport, Outcome
from .runs import WHOLE, RunChecker
from .truth import Judgement, ReferenceTruth, find_truth, rounded_otherwise


def check_layers(
    subject: Subject,
    graph: Graph,
    sample: Any,
    tolerance: Tolerance,
    timeout: float,
    only: Sequence[str] = (),
    require: Sequence[str] = (),
    on_progress: Callable[[Outcome | None], object] = lambda _: None,
) -> LayerReport:
    """`on_progress` is called for each layer that is chosen, and then for each run of several."""
    inputs, nodes = graph.read_sample(sample), chosen_layers(graph, only)
    required = {node.name for node in matching(nodes, require, "selected layer")}
    with closing(Bench(graph, subject, timeout)) as bench:
        checker = _LayerChecker(bench, bench.trace(inputs), tolerance, chains=len(nodes) == len(graph.nodes))
        layers: list[Outcome] = []
        halt = ""
        for node in nodes:
            layers.append(
                Outcome(node.name, [node], None, halt) if halt else checker.check(node, node.name in required)
            )
            on_progress(layers[-1])
            halt = halt or _reason_to_halt(bench, layers)
        if halt or not checker.chains:
            whole, short_run = Outcome(WHOLE, graph.nodes, None, halt or "--only leaves layers out"), None
        else:
            whole, short_run = RunChecker(bench, checker.chained, layers, tolerance, on_progress).check()
    if not any(outcome.verdict for outcome in (*layers, whole)):  # which says nothing about the delegate
        remedy = "choose other layers, or leave out --only" if only else "give another model"
        raise ArgumentError(f"no layer can be checked, such as {layers[0].name}: {layers[0].reason}; {remedy}")
    if required and whole.verdict is Verdict.DECLINED:  # a delegate may take a node alone, but not among others
        whole = replace(whole, verdict=Verdict.FAILED, cause=Cause.REQUIRED)
    return LayerReport(subject, describe_interpreter(), tolerance, required, graph.path, layers, whole, short_run)


def chosen_layers(graph: Graph, only: Sequence[str]) -> list[Node]:
    return matching(graph.nodes, only, "layer") if only else graph.nodes


def _reason_to_halt(bench: Bench, layers: Sequence[Outcome]) -> str:
    if layers[-1].cause and not bench.has_loaded:
        return "the delegate breaks down as it loads"
    if [layer.cause for layer in layers[-HANGS_IN_A_ROW:]].count(Cause.HANG) == HANGS_IN_A_ROW:
        return f"the check ended after {HANGS_IN_A_ROW} hangs in a row"
    return ""


class _LayerChecker:
    """Takes the nodes in order. If it `chains`, it also gives each the subject's own results for those before it.

    The chained tensors take the place of the traced ones, so the model's tensors are held about once.
    """

    def __init__(self, bench: Bench, traced: dict[int, HostArray], tolerance: Tolerance, chains: bool) -> None:
        self._bench, self._graph, self._tolerance, self.chains = bench, bench.graph, tolerance, chains
        self._traced, self.chained = traced, dict(traced)
        self._chain_is_right = True

    def check(self, node: Node, is_required: bool) -> Outcome:
        if node.obstacle:
            return Outcome(node.name, [node], None, node.obstacle)
        outcome, outputs = self._judge(node, is_required)
        if self.chains:
            self._chain_is_right &= not (outcome.cause and outputs)
            outcome = self._chain(node, outcome, outputs)
        for index in node.inputs:
            if self._graph.last_use[index] == node.index:
                del self._traced[index]
        return outcome

    def _judge(self, node: Node, is_required: bool) -> tuple[Outcome, Sequence[HostArray]]:
        """Also the subject's outputs, if it gave any."""
        bench, piece = self._bench, self._graph.piece([node])
        trial = bench.trial(piece, self._traced)
        reference = bench.run_tflite(trial, REFERENCE)
        theirs = reference.invocations[0] if reference.invocations else None
        truth = find_truth(node, trial.inputs, trial.outputs, theirs, self._tolerance)
        if truth is None:
            return Outcome(node.name, [node], None, f"TFLite's reference kernel fails on it, {reference.failure}"), ()
        if theirs is not None and not _same(*reference.invocations):
            return Outcome(node.name, [node], None, "it has state: a second invocation gives another result"), ()

        if isinstance(truth, ReferenceTruth) and self._has_dynamic_range(node, trial):
            inputs = [each._replace(values=rounded_otherwise(each.values)) for each in trial.inputs]
            other = bench.run_tflite(trial._replace(inputs=inputs), REFERENCE)
            truth.allow(next(iter(other.invocations), truth.expected))

        run, outcome = bench.attempt(node.name, piece, trial)
        if outcome.verdict is Verdict.DECLINED and is_required:
            outcome = replace(outcome, verdict=Verdict.FAILED, cause=Cause.REQUIRED)
        if not run.invocations:
            return replace(outcome, example=example_of(trial, truth.expected) if outcome.cause else None), ()

        first, last = run.invocations[0], run.invocations[-1]
        judgement, got = truth.judge(first), first
        cause = self._cause(judgement, trial, first)
        if not cause and not _same(first, last) and self._cause(later := truth.judge(last), trial, last):
            judgement, got, cause = later, last, Cause.LATER_RUNS
        if not cause:
            return replace(outcome, verdict=judgement.verdict, error=judgement.error), first
        return replace(
            outcome, cause=cause, error=judgement.error, example=example_of(trial, truth.expected, got)
        ), first

    def _has_dynamic_range(self, node: Node, trial: Trial) -> bool:
        """Floats and quantized weights: each kernel rounds the floats to 8 bits in its own way, or not at all."""
        takes_floats = any(each.values.dtype.kind == "f" for each in trial.inputs)
        return takes_floats and self._graph.has_quantized_weights(node)

    def _cause(self, judgement: Judgement, trial: Trial, outputs: Sequence[HostArray]) -> Cause | None:
        if judgement.verdict is Verdict.FAILED:
            return Cause.NO_OUTPUT if _same(outputs, [each.values for each in trial.outputs]) else Cause.WRONG_LAYER
        return Cause.TFLITE_ERROR if judgement.verdict is Verdict.MATCHES_TFLITE and self._tolerance.strict else None

    def _chain(self, node: Node, outcome: Outcome, outputs: Sequence[HostArray]) -> Outcome:
        """A crash or a hang fails the layer here too, unless a wrong result may have led to it."""
        if not outputs or not _same(*(_values(node.inputs, each) for each in (self._traced, self.chained))):
            trial = self._bench.trial(self._graph.piece([node]), self.chained)
            run = self._bench.run_subject(trial) if outputs else None
            outputs = run.invocations[0] if run and run.invocations else self._left_to_tflite(trial)
            if run and run.ending in (Ending.CRASH, Ending.HANG) and self._chain_is_right:
                cause, example = BREAKDOWNS[run.ending], example_of(trial, outputs)
                outcome = Outcome(node.name, [node], Verdict.FAILED, run.failure, cause, log=run.log, example=example)
        self.chained.update((index, y) for index, y in zip(node.outputs, outputs) if index not in self._graph.constants)
        return outcome

    def _left_to_tflite(self, trial: Trial) -> Sequence[HostArray]:
        """As it would be in the whole model. The outputs may have any shape, since the values decide some shapes."""
        return next(iter(self._bench.run_tflite(trial._replace(outputs=[]), WITHOUT_XNNPACK).invocations), ())


def _values(indices: Sequence[int], tensors: Tensors) -> list[HostArray]:
    return [tensors[index] for index in indices]


def _same(some: Sequence[HostArray], others: Sequence[HostArray]) -> bool:
    return all(np.array_equal(one, other, equal_nan=one.dtype.kind in "fc") for one, other in zip(some, others))
