"""Puts the whole model, and short runs of its nodes, to the subject, which may fuse them.

Rounding grows along a run, so the reference kernels are no truth for one. The subject's own results for single
nodes, chained, are: a subject that fuses nothing repeats them. One that fuses rounds elsewhere, and so may drift
from them as far as other right runtimes do.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....core.arrays import HostArray
from ..diagnosis import Cause
from ..judging import Tolerance
from ..results import Verdict
from ..runner import REFERENCE, WITHOUT_XNNPACK
from ..trial import Tensor, Trial
from .bench import Bench, example_of
from .errors import Error, Ruler, float_tolerance, ruler_for, worst
from .graph import RANDOM, Node, Piece
from .results import Outcome
from .truth import rounded_otherwise, unmasked

WHOLE = "whole-model"

_LONGER_RUNS = (4, 8, 16)  # each overlaps the next by half
_NOISY_RUNTIMES = 2
_HIDDEN_STEPS = 4  # of 8 bits: what rounding the inputs of a few layers does to their result
_NOISE_STEPS = np.array([-1, 0, 0, 0, 0, 0, 0, 1], np.int8)  # three times the variance of one rounding
_PROBABILITY_STEPS = np.array([0, 1], np.int8)  # those of a long, flat row all round the same way


class RunChecker:
    def __init__(
        self,
        bench: Bench,
        chained: dict[int, HostArray],
        layers: Sequence[Outcome],
        tolerance: Tolerance,
        on_progress: Callable[[None], object],
    ) -> None:
        self._bench, self._graph, self._chained, self._tolerance = bench, bench.graph, chained, tolerance
        self._layers, self._on_progress = layers, on_progress
        self._writers = {index: node for node in self._graph.nodes for index in node.outputs}
        # Constants are part of the layers that read them, so they do not break a run.
        self._nodes = [node for node in self._graph.nodes if not self._computes_constants(node)]

    def check(self) -> tuple[Outcome, Outcome | None]:
        """The whole model's outcome, and a short run that fails although every layer is right."""
        graph = self._graph
        if any(node.obstacle == RANDOM for node in graph.nodes):
            return Outcome(WHOLE, graph.nodes, None, RANDOM), None
        if not graph.whole.outputs or not all(map(graph.holds_numbers, [*graph.whole.inputs, *graph.whole.outputs])):
            return Outcome(WHOLE, graph.nodes, None, "its inputs or outputs are not numbers"), None
        whole = self._judge(WHOLE, graph.whole, timed=True)
        wrong = next((layer.nodes[0] for layer in self._layers if layer.cause and layer.was_taken), None)
        if whole.cause is Cause.WRONG_TOGETHER and (unchecked := self._unchecked(graph.whole)):
            last = unchecked[-1]
            if wrong and wrong.index < last.index:  # the chain has lost that layer's fault, so the two must differ
                reason = f"{wrong.name} is wrong, and its fault cannot be followed through {last.name}"
                return Outcome(WHOLE, graph.nodes, None, reason), None
            whole.reason = f"the fault may be in a layer that is not checked alone, such as {last.name}"
        if whole.verdict is Verdict.DECLINED or wrong:
            return whole, None
        # Pairs are always tried, since later layers, such as a saturated softmax, can hide a fault from the output.
        repeats_the_chain = whole.error is not None and not whole.error.value
        for nodes in self._short_runs((2,) if repeats_the_chain else (2, *_LONGER_RUNS)):
            if failure := self._failure(nodes):
                return whole, self._shorten(failure)
        shortest = self._shorten(replace(whole, nodes=self._nodes)) if whole.cause else whole
        return whole, None if shortest.name == WHOLE else shortest

    def _computes_constants(self, node: Node) -> bool:
        return bool(node.outputs) and self._graph.constants.issuperset(node.outputs)

    def _short_runs(self, lengths: Sequence[int]) -> Iterator[Sequence[Node]]:
        for length in lengths:
            if length < len(self._nodes):
                for start in range(0, len(self._nodes) - length // 2, length // 2):
                    yield self._nodes[start : start + length]

    def _shorten(self, failure: Outcome) -> Outcome:
        """Drop ever fewer nodes from each end, for as long as the rest still fail."""
        count = len(failure.nodes) // 2
        while count:
            nodes = failure.nodes
            shorter = self._failure(nodes[:-count]) or self._failure(nodes[count:])
            failure, count = (shorter, min(count, len(shorter.nodes) // 2)) if shorter else (failure, count // 2)
        return failure

    def _failure(self, nodes: Sequence[Node]) -> Outcome | None:
        if len(nodes) < 2 or not self._stand_alone(nodes):
            return None
        outcome = self._judge(f"nodes{nodes[0].index}-{nodes[-1].index}", self._graph.piece(nodes))
        return outcome if outcome.cause else None

    def _stand_alone(self, nodes: Sequence[Node]) -> bool:
        return all(self._layers[node.index].verdict for node in nodes)

    def _judge(self, name: str, piece: Piece, timed: bool = False) -> Outcome:
        trial, expected = self._bench.trial(piece, self._chained), [self._chained[index] for index in piece.outputs]
        run, outcome = self._bench.attempt(name, piece, trial, timed)
        self._on_progress(None)
        if not run.invocations:
            return replace(outcome, example=example_of(trial, expected) if outcome.cause else None)

        invocations = run.invocations[:1] if self._unchecked(piece) else run.invocations  # such a node may have state
        plain = list(map(self._ruler, piece.outputs))
        errors = [_measure([[ruler] for ruler in plain], outputs, expected) for outputs in invocations]
        if not all(error.is_allowed for error in errors):
            right = zip(*self._right_results(piece, trial))
            rulers = list(map(_allowing_drift, plain, right, expected))
            errors = [_measure(rulers, outputs, expected) for outputs in invocations]
        for cause, error, outputs in zip((Cause.WRONG_TOGETHER, Cause.LATER_RUNS), errors, invocations):
            if not error.is_allowed:
                return replace(outcome, cause=cause, error=error, example=example_of(trial, expected, outputs))
        return replace(outcome, verdict=Verdict.PASSED, error=max(errors, key=lambda error: error.share))

    def _unchecked(self, piece: Piece) -> list[Node]:
        return [node for node in piece.nodes if not self._computes_constants(node) and not self._stand_alone([node])]

    def _ruler(self, index: int) -> Ruler:
        """That of the layer that writes it."""
        output, writer = self._graph.label(index, self._chained[index]), self._writers.get(index)
        if writer is None:
            return ruler_for(output, [], self._tolerance)
        inputs = [self._graph.label(*each) for each in self._values(writer.inputs)]
        return ruler_for(output, unmasked(writer, inputs), self._tolerance)

    def _right_results(self, piece: Piece, trial: Trial) -> Iterator[Sequence[HostArray]]:
        """Of TFLite's own kernels, and of runtimes that round differently between the nodes."""
        for kernel in (REFERENCE, self._bench.subject.default_kernel):
            yield from self._bench.run_tflite(trial, kernel).invocations[:1]
        for seed in range(_NOISY_RUNTIMES):
            yield self._run_with_noise(piece, np.random.default_rng(seed))

    def _run_with_noise(self, piece: Piece, random: np.random.Generator) -> list[HostArray]:
        noisy: dict[int, HostArray] = {}
        results, tensors = dict(self._values(piece.outputs)), ChainMap(noisy, self._chained)
        for node in piece.nodes:
            if self._computes_constants(node):
                continue
            outputs = dict(self._values(node.outputs))
            if self._stand_alone([node]):
                run = self._bench.run_tflite(self._bench.trial(self._graph.piece([node]), tensors), WITHOUT_XNNPACK)
                outputs.update(zip(node.outputs, next(iter(run.invocations), ())))
            elif self._graph.has_quantized_weights(node):  # the chain lacks the subject's own rounding to 8 bits
                outputs = {index: rounded_otherwise(values, _HIDDEN_STEPS) for index, values in outputs.items()}
            for index, values in outputs.items():
                noisy[index] = _with_noise(node, self._graph.label(index, values), self._tolerance, random)
                if index in results:
                    results[index] = values
            for index in node.inputs:
                if self._graph.last_use[index] == node.index:
                    noisy.pop(index, None)
        return [results[index] for index in piece.outputs]

    def _values(self, indices: Sequence[int]) -> Iterator[tuple[int, HostArray]]:
        return ((index, self._chained[index]) for index in indices if index in self._chained)


def _measure(rulers: Sequence[Sequence[Ruler]], outputs: Sequence[HostArray], expected: Sequence[HostArray]) -> Error:
    """Each output is measured by its first ruler, unless it fails by another."""
    by_output = ([ruler.error(*pair) for ruler in own] for own, *pair in zip(rulers, outputs, expected))
    return worst([max(errors, key=lambda error: not error.is_allowed) for errors in by_output])


def _allowing_drift(ruler: Ruler, right: Sequence[HostArray], expected: HostArray) -> list[Ruler]:
    """For the largest error and for the mean. A few values may drift far, which must not hide a shift of them all."""
    return [each.allowing(right, expected) for each in (ruler, ruler._replace(is_mean=True))]


def _with_noise(node: Node, tensor: Tensor, tolerance: Tolerance, random: np.random.Generator) -> HostArray:
    """No more than a layer's tolerance allows."""
    values = tensor.values
    if values.dtype.kind == "f":
        shares = 2 * random.random(values.shape, np.float32) - 1
        with np.errstate(over="ignore"):
            return np.asarray(values * (1 + float_tolerance(values, tolerance) * shares), values.dtype)
    if not tensor.scales or values.dtype.kind not in "iu":
        return values
    choices = _PROBABILITY_STEPS if node.operator == "SOFTMAX" else _NOISE_STEPS
    steps = choices[random.integers(len(choices), size=values.shape, dtype=np.uint8)]
    limits = np.iinfo(values.dtype)
    fits = np.where(steps > 0, values < limits.max, values > limits.min)
    return np.asarray(np.where(fits, np.add(values, steps.astype(values.dtype)), values))
