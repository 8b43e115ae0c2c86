"""The benchmark compares like with like."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from edgesoftmax.bench import contests, logits, ours, peers, report
from edgesoftmax.bench.classes import CLASSES
from edgesoftmax.bench.contests import Case, Contest, Result, run_case
from edgesoftmax.bench.problems import Call, Dense, Scatter, stored
from edgesoftmax.bench.sweep import SERIES
from edgesoftmax.bench.timing import Effort, best_times

ONCE = Effort(rounds=1, seconds_per_batch=0)


def assert_everyone_agrees(case):
    result = run_case(case, ONCE)
    assert result.peers, case
    assert result.wrong_sides == [], case


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_computes_what_its_peers_do(name):
    for case in CLASSES[name].cases([(60, 7, 9)], logits.normal):
        assert_everyone_agrees(case)


@pytest.mark.parametrize("name", [name for name in CLASSES if name != "attention-padded"])  # which asks no peer
def test_numpy_stands_in_for_every_class(name, monkeypatch):
    monkeypatch.setattr(peers, "installed", lambda: {peers.NUMPY: np.__version__})
    for case in CLASSES[name].cases([(60, 7, 9)], logits.normal):
        assert_everyone_agrees(replace(case, enter=partial(contests.against_peers, case.problem)))


@pytest.mark.parametrize("kind", logits.KINDS)
@pytest.mark.parametrize("name", ["recipe-q8-softmax", "recipe-int16-softmax", "delegate-q8-log-softmax"])
def test_the_peers_take_every_kind_of_logits_once_quantized(name, kind):
    for case in CLASSES[name].cases([(3, 9)], logits.KINDS[kind]):
        assert_everyone_agrees(case)


@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize("shape", [(20, 1), (3, 40)])
def test_every_series_of_the_sweep_has_a_peer(name, shape):
    problem = Dense(shape, logits.normal, *SERIES[name])
    assert_everyone_agrees(Case(name, problem, partial(contests.against_peers, problem)))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("mistake", [{"axis": 0}, {"log": True}, {"causal": True}, {"logits": logits.confident}])
def test_a_peer_that_solves_another_problem_is_reported(dtype, mistake):
    problem = Dense((30, 30), logits.normal, dtype)
    wrong = peers.solve(peers.NUMPY, replace(problem, **mistake))
    result = run_case(Case("masked", problem, lambda: Contest(*ours.solve(problem), {"Wrong": wrong})), ONCE)
    assert list(result.disagreements) == ["Wrong"]
    assert "* Wrong disagrees" in report.tables([result], [])


def test_nan_is_a_disagreement():
    problem = Dense((2, 2), logits.normal)
    contest = Contest(*ours.solve(problem), {"Wrong": Call(lambda: np.full((2, 2), np.nan))})
    assert list(run_case(Case("masked", problem, lambda: contest), ONCE).disagreements) == ["Wrong"]


def test_a_class_is_the_geometric_mean_against_each_case_s_fastest_peer():
    case, worst = (Case("top-k", Dense(shape, logits.normal), None) for shape in [(1, 2), (3, 4)])
    results = [
        Result(case, ours=1.0, peers={"A": 8.0, "B": 9.0}),
        Result(worst, ours=2.0, peers={"A": 3.0, "B": 1.0}),
        Result(case, ours=1.0, peers={"B": 2.0}),
    ]
    assert report.summarise(results) == [("top-k", pytest.approx(2), 0.5, 8, 3, ["B", "A"], "softmax float32 3x4")]
    assert report.tables(results, []).endswith("softmax float32 3x4  below target")


def test_calls_are_interleaved():
    order = []
    best_times({name: partial(order.append, name) for name in "ab"}, Effort(rounds=3, seconds_per_batch=0))
    assert "".join(order).endswith("aabb" + "bbaa" + "aabb")


def test_awkward_logits_are_what_they_claim():
    tiny = np.finfo(np.float32).tiny
    exponentials = np.exp(logits.negative((4, 1000)).astype(np.float64))
    assert (exponentials.max(-1) == 1).all() and np.mean(exponentials < tiny) > 0.5
    assert 0 < np.abs(logits.denormal((4, 1000))).max() < tiny


@pytest.mark.parametrize(("shape", "axis"), [((1, 21, 5, 6), 1), ((21, 30), 0)])
def test_the_axis_class_has_its_rows_and_its_winners_along_the_channels(shape, axis):
    problem = CLASSES["axis"].cases([shape], logits.confident)[0].problem
    assert problem.axis == axis and str(problem).endswith(f"axis {axis}")
    assert ((problem.values() == 30).sum(axis) == 1).all()


@pytest.mark.parametrize("width", [1, 8])
def test_confident_groups_have_one_winner_in_ten(width):
    assert np.mean(Scatter((1000, width), logits.confident, "sorted", False).values() == 30) == 0.1


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("length", range(1000, 1005))
def test_our_buffers_are_aligned_like_the_peers(dtype, length):
    problem = Dense((3, length), logits.normal, dtype)
    for tensor in (problem.values(), ours.solve(problem)[0].run()):
        assert stored(tensor).ctypes.data % 64 == 0


def test_index_orders():
    index = {
        order: Scatter((10_000,), logits.normal, order, False).index() for order in ("sorted", "shuffled", "skewed")
    }
    assert (np.diff(index["sorted"]) >= 0).all() and (np.diff(index["shuffled"]) < 0).any()
    assert np.bincount(index["skewed"]).max() > 1000 > 30 > np.bincount(index["shuffled"]).max()
