"""What a layer should give: exact maths for a softmax, and otherwise what TFLite's reference kernel gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....core.arrays import HostArray
from ....core.errors import ArgumentError
from ..cases import Case, Encoding
from ..judging import ROUNDING, Problem, Tolerance, as_rows
from ..results import Verdict
from ..trial import Tensor
from .errors import RELATIVE, Error, distances, magnitude_of, ruler_for, worst
from .graph import Node

_BLOCK = 2**16  # entries of a softmax at a time: exact maths takes about 100 bytes for each
_NEGLIGIBLE_LOGIT = -69  # from its row's largest, which makes a probability of 1e-30
_MASKED_LOGIT = -1000  # even if its whole row is as low. The usual masks are -1e4 and below
_SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")


class Judgement(NamedTuple):
    verdict: Verdict
    error: Error


class ReferenceTruth:
    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], tolerance: Tolerance) -> None:
        self.expected = [each.values for each in outputs]
        self._rulers = [ruler_for(each, inputs, tolerance) for each in outputs]

    def allow(self, right: Sequence[HostArray]) -> None:
        """Make room for the outputs of another right kernel."""
        self._rulers = [ruler.allowing([y], truth) for ruler, y, truth in zip(self._rulers, right, self.expected)]

    def judge(self, outputs: Sequence[HostArray]) -> Judgement:
        error = worst([ruler.error(*pair) for ruler, *pair in zip(self._rulers, outputs, self.expected)])
        return Judgement(Verdict.PASSED if error.is_allowed else Verdict.FAILED, error)


class ExactTruth:
    """`theirs` is the reference kernel's output, if it gave one. Repeating its error row by row matches TFLite."""

    def __init__(self, node: Node, x: Tensor, y: Tensor, theirs: HostArray | None, tolerance: Tolerance) -> None:
        self._case = Case(node.operator == "LOG_SOFTMAX", _encoding(x), _encoding(y), x.values.shape, "", node.beta)
        self._x, self._theirs = as_rows(x.values), theirs
        expected = np.empty(self._x.shape, y.values.dtype)
        for rows, problem in self._problems():
            expected[rows] = problem.expected
        self.expected = [expected.reshape(y.values.shape)]
        self._ruler = ruler_for(y._replace(values=expected), unmasked(node, [x]), tolerance)

    def judge(self, outputs: Sequence[HostArray]) -> Judgement:
        limit, unit, magnitude, _ = self._ruler

        def by_row(values: HostArray, answer: HostArray) -> HostArray:
            return np.asarray(distances(values, answer).max(axis=1) / magnitude)

        bound, near = (limit, limit) if unit == RELATIVE else (limit + ROUNDING, 1.0)
        largest, all_excused = 0.0, True
        for rows, problem in self._problems():
            got = as_rows(outputs[0])[rows]
            errors = by_row(got, problem.exact)
            excused = errors <= bound
            if self._theirs is not None:
                theirs = as_rows(self._theirs)[rows]
                excused |= (by_row(theirs, problem.exact) > bound) & (by_row(got, theirs) <= near)
            largest, all_excused = max(largest, float(errors.max())), all_excused and bool(excused.all())
        error = Error(largest, limit, unit)
        if error.is_allowed:
            return Judgement(Verdict.PASSED, error)
        return Judgement(Verdict.MATCHES_TFLITE if all_excused else Verdict.FAILED, error)

    def _problems(self) -> Iterator[tuple[slice, Problem]]:
        count = max(1, _BLOCK // self._x.shape[1])
        for rows in (slice(start, start + count) for start in range(0, len(self._x), count)):
            yield rows, Problem(self._case, self._x[rows])


def find_truth(
    node: Node,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    reference: Sequence[HostArray] | None,
    tolerance: Tolerance,
) -> ExactTruth | ReferenceTruth | None:
    """`outputs` give the types, and `reference` is what the reference kernel gave, if it ran."""
    if node.operator in _SOFTMAXES and _has_exact_answer(inputs[0].values):
        try:
            return ExactTruth(node, inputs[0], outputs[0], reference[0] if reference else None, tolerance)
        except ArgumentError:  # a type or a beta that our maths does not take
            pass
    if reference is None:
        return None
    expected = [each._replace(values=values) for each, values in zip(outputs, reference)]
    return ReferenceTruth(unmasked(node, inputs), expected, tolerance)


def unmasked(node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """With 0 for a softmax's masked logits. As a magnitude, a mask of -1e9 would excuse any probabilities."""
    if node.operator not in _SOFTMAXES or not inputs or inputs[0].values.dtype.kind != "f":
        return inputs
    x = inputs[0].values
    lowest = np.fmax(x.max(axis=-1, keepdims=True, initial=_MASKED_LOGIT) + _NEGLIGIBLE_LOGIT, _MASKED_LOGIT)
    return [inputs[0]._replace(values=np.where(x < lowest, x.dtype.type(0), x))]


def rounded_otherwise(x: HostArray, steps: float = 1) -> HostArray:
    """Floats as a kernel might see them that rounds them to 8 bits with a scale of its own, or `steps` as coarse."""
    if x.dtype.kind != "f":
        return x
    shares = np.random.default_rng(0).random(x.shape, np.float32) - 0.5
    return np.asarray(x + shares * (steps * magnitude_of(Tensor("", x)) / 127), x.dtype)


def _has_exact_answer(x: HostArray) -> bool:
    """Runtimes differ, each with good reason, on a row that has no finite maximum."""
    return bool(x.ndim and x.size and np.isfinite(x.max(axis=-1)).all())


def _encoding(tensor: Tensor) -> Encoding:
    if tensor.values.dtype.kind == "f" or not tensor.scales:
        return Encoding(tensor.values.dtype)
    return Encoding(tensor.values.dtype, tensor.scales[0], tensor.zero_points[0])
