"""A contest: our call and the others' on one problem, checked against each other and then timed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..core.arrays import HostArray
from ..ops.dense import softmax, top_k
from ..ops.quantize import quantize
from ..runtime.planning import plan
from . import buffers, ours, peers
from .checks import AGREEMENT_OF_LARGEST, MAX_ERROR, disagreement, relative_error
from .problems import Attention, Call, Dense, Linear, Norm, Problem, Sparse, stored
from .timing import Effort, best_times

CHANGING_LENGTHS = 2048  # more than the cache of plans holds

OURS, COPY = "edgesoftmax", "copy"


@dataclass(frozen=True)
class Contest:
    ours: Call
    kernel: str
    peers: dict[str, Call]

    def held_to(self, exact: HostArray) -> Contest:
        others = {name: call._replace(exact=exact) for name, call in self.peers.items()}
        return Contest(self.ours._replace(exact=exact), self.kernel, others)


@dataclass(frozen=True)
class Case:
    """A line of the benchmark. `enter` makes its contest, or returns None if a library that it needs is absent."""

    group: str
    problem: Problem
    enter: Callable[[], Contest | None]
    variant: str = ""

    @property
    def name(self) -> str:
        return f"{self.problem} {self.variant}".strip()


@dataclass(frozen=True)
class Result:
    """Seconds per call. `disagreements` holds the peers whose output is not ours, and by how much of its range.

    Where the exact result is known, `errors` takes its place: the relative error of each side, ours included.
    """

    case: Case
    kernel: str | None = None
    ours: float | None = None
    copy: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    disagreements: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)

    @property
    def wrong_sides(self) -> list[str]:
        return [*self.disagreements, *(name for name, error in self.errors.items() if not error <= MAX_ERROR)]

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.ours and self.peers else None


def run_case(case: Case, effort: Effort) -> Result:
    contest = case.enter()
    if contest is None:
        return Result(case)
    sides, expected = {OURS: contest.ours, **contest.peers}, _output(contest.ours)
    errors = {name: relative_error(_output(call), call.exact) for name, call in sides.items() if call.exact is not None}
    gaps = {name: disagreement(_output(call), expected) for name, call in contest.peers.items() if name not in errors}
    calls = {name: call.run for name, call in sides.items()}
    times = best_times({**calls, COPY: _copy_of_input(case.problem)}, effort)
    disagreements = {name: gap for name, gap in gaps.items() if not gap <= AGREEMENT_OF_LARGEST}
    return Result(case, contest.kernel, times.pop(OURS), times.pop(COPY), times, disagreements, errors)


def against_peers(problem: Problem) -> Contest:
    offered = {name: peers.solve(name, problem) for name in (peers.LITERT, peers.ONNX_RUNTIME, peers.PYTORCH)}
    if not any(offered.values()):
        offered = {peers.NUMPY: peers.solve(peers.NUMPY, problem)}
    contest = Contest(*ours.solve(problem), {name: call for name, call in offered.items() if call})
    return contest.held_to(problem.exact()) if isinstance(problem, (Linear, Norm)) else contest


def against_recipes(problem: Dense) -> Contest | None:
    offered = {name: peers.compose(name, problem) for name in (peers.LITERT, peers.ONNX_RUNTIME)}
    calls = {name: call for name, call in offered.items() if call}
    return Contest(*ours.solve(problem), calls) if calls else None


def against_float32(problem: Dense) -> Contest:
    """The peers get the real values, and neither dequantize nor quantize."""
    result, floats = problem.result_info(), against_peers(replace(problem, dtype="float32")).peers

    def in_steps(call: Call) -> Call:
        return Call(call.run, lambda y: stored(quantize(call.read(y), result.dtype, result.scale, result.zero_point)))

    return Contest(*ours.solve(problem), {name: in_steps(call) for name, call in floats.items()})


def rounded_against_floats(problem: Attention) -> Contest:
    floats, _ = ours.solve(replace(problem, int8=False))
    return Contest(*ours.solve(problem), {"our float32": floats}).held_to(problem.exact())


def padded_against_unpadded(problem: Attention) -> Contest:
    """The other side has no bias and attends to every key, so each has an exact result of its own."""
    unpadded = replace(problem, padding=None)
    (call, kernel), (other, _) = ours.solve(problem), ours.solve(unpadded)
    return Contest(call._replace(exact=problem.exact()), kernel, {"unpadded": other._replace(exact=unpadded.exact())})


def against_one_thread(problem: Dense) -> Contest:
    return Contest(*ours.solve(problem, threads=2), {"one thread": ours.solve(problem)[0]})


def delegate_against_interpreter(problem: Dense) -> Contest | None:
    alone = peers.solve(peers.LITERT, problem)
    if alone is None:
        return None
    from .peers import litert

    return Contest(litert.with_our_delegate(problem), "delegate", {peers.LITERT: alone})


def bound_against_invoke(problem: Dense) -> Contest | None:
    invoke = peers.solve(peers.LITERT, problem)
    return invoke and Contest(*ours.solve(problem), {peers.LITERT: invoke})


def plan_against_round_trip(problem: Dense) -> Contest | None:
    if peers.LITERT not in peers.installed():
        return None
    from .peers import litert

    x = problem.values()
    made, y = plan(softmax, x), buffers.copy(stored(x))
    return Contest(Call(lambda: made(x, out=y)), made.kernel, {peers.LITERT: litert.round_trip(problem)})


def one_shot_against_torch(problem: Dense) -> Contest | None:
    if peers.PYTORCH not in peers.installed():
        return None
    from .peers import pytorch

    x = problem.values()
    return Contest(Call(lambda: softmax(x)), plan(softmax, x).kernel, {peers.PYTORCH: pytorch.one_shot(problem)})


def extra_against_plain(problem: Dense) -> Contest:
    """A mask that keeps all, or a bias of 0, so that the results agree."""
    x = problem.values()
    made, y = plan(softmax, x), buffers.copy(stored(x))
    mask, bias = np.ones(problem.shape, bool), np.zeros(problem.shape, np.float32)
    extra = (lambda: made(x, out=y, bias=bias)) if problem.biased else (lambda: made(x, out=y, mask=mask))
    return Contest(Call(extra), made.kernel, {"without": Call(lambda: made(x, out=y))})


def top_k_against_torch(problem: Dense) -> Contest | None:
    if peers.PYTORCH not in peers.installed():
        return None
    from .peers import pytorch

    x = problem.values()
    made = plan(top_k, x, problem.k)
    return Contest(Call(lambda: made(x), lambda best: best[0]), made.kernel, {peers.PYTORCH: pytorch.one_shot(problem)})


def changing_lengths_against_torch(problem: Dense) -> Contest | None:
    """One call on each of up to `CHANGING_LENGTHS` lengths, whose mean is the problem's."""
    if peers.PYTORCH not in peers.installed():
        return None
    from .peers import pytorch

    *others, mean = problem.shape
    reach = min(mean, CHANGING_LENGTHS // 2)
    xs = [
        stored(replace(problem, shape=(*others, length)).values()) for length in range(mean - reach + 1, mean + reach)
    ]
    return Contest(
        Call(lambda: [softmax(x) for x in xs][-1]), "softmax(...)", {peers.PYTORCH: pytorch.softmax_of_each(xs)}
    )


def _output(call: Call) -> HostArray:
    return np.array(call.read(call.run()))


def _copy_of_input(problem: Problem) -> Callable[[], object]:
    source = problem.entries()[1] if isinstance(problem, Sparse) else stored(problem.values())
    return partial(np.copyto, buffers.copy(source), source)
