"""Names the likely cause of a wrong output.

Some causes are recognised by computing what a kernel with that fault would return. Others are tested by
experiment: the delegate gets the same row again without the suspected trigger, and must then be right.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import integer_range
from ...decoders import decoder_for
from .judging import Problem, as_rows

_TILES = (2, 4, 8, 16, 32, 64, 128, 256)
_SHORT_ROW = 64
_LARGE_SUM = 127  # of exp(z - max z)
_SMALLEST_NORMAL_FLOAT16 = 2.0**-14
_LARGE_LOGIT = 10  # exp overflows float16, and most fixed-point formats, from about here


class Cause(Enum):
    """Where two explain as many cases, the earlier is named."""

    CRASH = "crash", "The process died."
    HANG = "hang", "The process gave no answer within the time limit."
    ERROR = "error", "The interpreter or the command reported an error."
    TAKES_NOTHING = "takes nothing", "The delegate declined every case, so TFLite's own kernels would run instead."
    REQUIRED = "required but declined", "The delegate must take these cases, but left them to TFLite's own kernels."
    TFLITE_ERROR = "TFLite's own error", "The output matches TFLite's reference kernel, which is itself off here."
    LATER_RUNS = "wrong after the first run", "A second invocation on the same input is wrong. Is state left behind?"
    STALE_INPUT = "stale input", "This input is right at first, but not after its mirror image. Is it read only once?"
    FLUSHED = "subnormals flushed to zero", "float16 results below 2^-14 come out as 0. The rest are right."
    BETA_IGNORED = "beta ignored", "The output is right for a beta of 1. Beta is in the node's builtin_data."
    WRONG_AXIS = "wrong axis", "The output is right for other axes. TFLite always normalises over the last."
    WRAP_AROUND = "wrap-around", "An integer wraps where it should saturate or widen, such as 256 steps in 8 bits."
    LATER_ROWS = "wrong after the first row", "The first row is right, and so is a wrong row when it is run alone."
    NO_MAXIMUM = "no maximum subtracted", "A row far from 0 is wrong, and right once its maximum is moved to 0."
    DROPPED_TAIL = "dropped tail", "The entries after the last whole tile are left out of the sum or the output."
    NO_OUTPUT = "output not written", "The case ran without an error, but the output kept its old contents."
    LONG_ROWS = "overflow on long rows", "A row with a large sum of exponentials is wrong, and right when cut short."
    IMPRECISE = "imprecise", "The output is near the exact one, but outside the tolerance."
    UNEXPLAINED = "unexplained", "The output is wrong in none of the ways that the checker knows."
    WRONG_LAYER = "wrong result", "Alone, and on the reference kernels' inputs, this layer is outside the tolerance."
    WRONG_TOGETHER = "wrong together", "These nodes give another result together than one by one. Are they fused?"

    def __init__(self, label: str, explanation: str) -> None:
        self.label, self.explanation = label, explanation


@dataclass
class Evidence:
    """A wrong output, and the means to experiment."""

    problem: Problem
    output: HostArray
    limit: float
    passes: Callable[[Problem], bool]

    def __post_init__(self) -> None:
        self.wrong = as_rows(self.differs(self.problem.exact))  # which entries are, by row

    @property
    def wrong_row(self) -> HostArray:
        """The input of the first row that is wrong, as a tensor of its own."""
        return as_rows(self.problem.x)[[self.wrong.any(axis=1).argmax()]]

    def differs(self, answer: HostArray) -> HostArray:
        return self.problem.errors(self.output, self.problem.saturate(answer)) > self.limit

    def resembles(self, answer: HostArray) -> bool:
        """Whether the output is this answer, give or take the rounding of a kernel that is otherwise sound."""
        slack = 2 if self.problem.case.result.scale else 0
        errors = self.problem.errors(self.output, self.problem.saturate(answer))
        closer = as_rows(errors)[self.wrong].max() <= self.limit
        return bool(closer and errors.max() <= self.limit + slack)


def possible_causes(evidence: Evidence) -> list[Cause]:
    causes = [cause for cause in Cause if cause in _TESTS and _TESTS[cause](evidence)]
    if not causes or evidence.output.shape[-1] == 1:  # a single entry may fit by chance
        causes.append(Cause.UNEXPLAINED)
    return causes


def likeliest(possible: Sequence[Sequence[Cause]]) -> list[Cause]:
    """One cause for each case, from those that fit it. A cause that explains more of the cases is preferred."""
    chosen: dict[int, Cause] = {}
    while len(chosen) < len(possible):
        votes = Counter(cause for index, causes in enumerate(possible) if index not in chosen for cause in causes)
        best = max(Cause, key=lambda cause: votes[cause])
        chosen.update({index: best for index, causes in enumerate(possible) if index not in chosen and best in causes})
    return [chosen[index] for index in range(len(possible))]


def _no_output(evidence: Evidence) -> bool:
    return np.array_equal(evidence.output, evidence.problem.filler)


def _flushed(evidence: Evidence) -> bool:
    """A kernel may flush its results, or already its exponentials, which are then missing from the sum too."""
    problem = evidence.problem
    if problem.case.result.dtype != np.float16 or problem.case.log:
        return False
    flushed = (evidence.output == 0) & (problem.exact < _SMALLEST_NORMAL_FLOAT16 * (1 + evidence.limit))
    summed = problem.exact >= _SMALLEST_NORMAL_FLOAT16 * problem.exact.max(axis=-1, keepdims=True)
    answers = problem.exact, problem.solve(mask=summed)
    return any(not (evidence.differs(answer) & ~flushed).any() for answer in answers)


def _beta_ignored(evidence: Evidence) -> bool:
    return evidence.problem.case.beta != 1 and evidence.resembles(evidence.problem.solve(beta=1.0))


def _wrong_axis(evidence: Evidence) -> bool:
    rank = evidence.output.ndim
    choices = [axes for first in range(rank - 1) for axes in (first, tuple(range(first, rank)))]
    return any(evidence.resembles(evidence.problem.solve(axis=axes)) for axes in choices)


def _wrap_around(evidence: Evidence) -> bool:
    case = evidence.problem.case
    return bool(case.source.scale and case.result.scale) and (_output_wraps(evidence) or _difference_wraps(evidence))


def _output_wraps(evidence: Evidence) -> bool:
    problem = evidence.problem
    low, high = integer_range(problem.case.result.dtype)
    span, unsaturated = high - low + 1, problem.solve()
    unwrapped = evidence.output + span * np.rint((unsaturated - evidence.output) / span)
    return bool(as_rows(np.abs(unwrapped - unsaturated))[evidence.wrong].max() <= evidence.limit)


def _difference_wraps(evidence: Evidence) -> bool:
    """x - max is held in the input's own width, so only rows that span over half of its range go wrong."""
    problem = evidence.problem
    half = 256**problem.x.itemsize // 2
    rows = as_rows(problem.x)[evidence.wrong.any(axis=1)].astype(np.int64)
    if np.ptp(rows, axis=1).min() < half:
        return False
    narrowed = np.maximum(rows[:1], rows[0].max() - half + 1)
    return evidence.passes(Problem(problem.case, narrowed.astype(problem.x.dtype)))


def _later_rows(evidence: Evidence) -> bool:
    return not evidence.wrong[0].any() and evidence.passes(Problem(evidence.problem.case, evidence.wrong_row))


def _dropped_tail(evidence: Evidence) -> bool:
    problem, length = evidence.problem, evidence.output.shape[-1]
    for whole in {length - length % tile for tile in _TILES} - {length} | {length - 1}:
        if whole == 0:  # the row may be all tail, and so unwritten, or divided by an empty sum
            blank = _no_output(evidence) or (evidence.output == evidence.output.flat[0]).all()
            tiled = Problem(problem.case, np.resize(evidence.wrong_row, (1, _TILES[-1])))
            fits = (blank or not np.isfinite(evidence.output).all()) and evidence.passes(tiled)
        else:
            without_tail = problem.solve(mask=np.arange(length) < whole)
            fits = not evidence.wrong[:, :whole].any() or not evidence.differs(without_tail)[..., :whole].any()
        if fits:
            return True
    return False


def _no_maximum(evidence: Evidence) -> bool:
    case, row = evidence.problem.case, evidence.wrong_row
    top = row.max(keepdims=True)
    if abs(case.beta * decoder_for(case.source.info(row.shape)).decode(top).item()) < _LARGE_LOGIT:
        return False
    if not case.source.scale:
        return evidence.passes(Problem(case, row - top))
    # Unsigned values cannot go below a maximum of 0, so their zero point moves instead.
    low, _ = integer_range(row.dtype)
    zero_point = top.item() if low == 0 else 0
    centred = np.maximum(row.astype(np.int64) - top + zero_point, low).astype(row.dtype)
    return evidence.passes(Problem(replace(case, source=replace(case.source, zero_point=zero_point)), centred))


def _long_rows(evidence: Evidence) -> bool:
    problem, row = evidence.problem, evidence.wrong_row
    total = 1 / problem.probabilities(row, log=False).max()
    return total > _LARGE_SUM and evidence.passes(Problem(problem.case, row[:, :_SHORT_ROW]))


def _imprecise(evidence: Evidence) -> bool:
    problem = evidence.problem
    if not problem.case.result.scale:
        return bool(problem.errors(evidence.output).max() < 0.1)
    # A few steps of an 8-bit output, in steps of this one.
    return bool(problem.errors(evidence.output).max() <= 8 * 256 ** (evidence.output.itemsize - 1))


_TESTS: dict[Cause, Callable[[Evidence], bool]] = {
    Cause.NO_OUTPUT: _no_output,
    Cause.FLUSHED: _flushed,
    Cause.BETA_IGNORED: _beta_ignored,
    Cause.WRONG_AXIS: _wrong_axis,
    Cause.WRAP_AROUND: _wrap_around,
    Cause.LATER_ROWS: _later_rows,
    Cause.DROPPED_TAIL: _dropped_tail,
    Cause.NO_MAXIMUM: _no_maximum,
    Cause.LONG_ROWS: _long_rows,
    Cause.IMPRECISE: _imprecise,
}
