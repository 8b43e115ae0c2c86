"""`accelerate` with samples: its figures, and its limit on the error."""

import math

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.quantization import quantize_dynamic

import edgesoftmax as es
from edgesoftmax.accelerating import checking, drafts, search
from edgesoftmax.models.accuracy import Change, compare, worst_error
from edgesoftmax.models.check import Check
from edgesoftmax.models.report import TOO_HARMFUL, Outcome, Report
from edgesoftmax.models.timing import Times

from .support import Builder, block, normal, operators, qkv, run

WIDTH = 128


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checking, "SECONDS", 0)


def layers(b, x, count, harmful=()):
    """Rotations. A harmful one gets a large offset that its weights cancel, and that swamps its input in 8 bits."""
    names = []
    for number in range(count):
        weights = np.linalg.qr(normal(WIDTH, WIDTH, seed=number))[0]
        if number in harmful:
            x, weights = b.Add(x, 1000 * weights[:, 0]), weights * (np.arange(WIDTH, dtype="f") > 0)
        names.append(b.MatMul(x, weights))
        x = b.Neg(names[-1])
    return x, names


def stack(count, harmful=()):
    b = Builder()
    y, names = layers(b, b.input(normal(8, WIDTH), ["rows", WIDTH]), count, harmful)
    onnx.save(b.model(y), "model.onnx")
    return names, [b.feeds, {"input0": 3 * normal(5, WIDTH)}]


def error_of(path, samples, reference="model.onnx"):
    y, r = (np.concatenate([run(each, s, optimized=False)[0].ravel() for s in samples]) for each in (path, reference))
    return np.linalg.norm(y - r) / np.linalg.norm(r)


def test_the_figures_are_those_of_the_written_file():
    names, samples = stack(3)
    report = es.accelerate("model.onnx", "fast.onnx", int8=True, samples=samples)
    assert [each.node for each in report.taken] == names and not report.was_int8
    y, r = (np.concatenate([run(each, s)[0] for s in samples]) for each in ("fast.onnx", "model.onnx"))
    (change,) = report.check.outputs.values()
    assert 0.001 < report.check.error == pytest.approx(error_of("fast.onnx", samples), 1e-3)
    assert change.cosine == pytest.approx(np.vdot(y, r) / np.linalg.norm(y) / np.linalg.norm(r), abs=1e-6)
    assert change.same_class == np.mean(y.argmax(1) == r.argmax(1)) and report.check.gain > 0


def test_just_the_harmful_layers_stay_in_float():
    names, samples = stack(7, harmful=(2, 5))
    es.accelerate("model.onnx", "fast.onnx", int8=True)
    assert error_of("fast.onnx", samples) > 0.3
    report = es.accelerate("model.onnx", "fast.onnx", int8=True, samples=samples)
    assert set(report.kept) == {(names[2], TOO_HARMFUL), (names[5], TOO_HARMFUL)}
    assert f"\n    {names[2]}\n" in str(report) and len(report.taken) == 5
    assert error_of("fast.onnx", samples) <= 0.1


def test_the_limit_holds_though_the_trials_mislead(monkeypatch):
    names, samples = stack(5, harmful=(3,))
    monkeypatch.setattr(drafts, "_choose", lambda *_: (names, 1))
    report = es.accelerate("model.onnx", "fast.onnx", int8=True, samples=samples)
    assert error_of("fast.onnx", samples) <= 0.1 and [each.node for each in report.taken] == names[4:]


def test_a_tight_limit_leaves_every_layer_in_float():
    _, samples = stack(2)
    report = es.accelerate("model.onnx", "fast.onnx", int8=True, samples=samples, max_error=1e-4)
    assert error_of("fast.onnx", samples) <= 1e-4 and "Every layer stays in float" in str(report)


def test_where_fusing_alone_passes_the_limit():
    """Fusing drops the rounding of the scores, which is coarse here."""
    b = Builder()
    q, k, v = qkv(b)
    model = b.model(b.MatMul(b.Softmax(b.rounded(b.MatMul(q, k), 4, np.int8(0))), v))
    onnx.save(model, "model.onnx")
    report = es.accelerate("model.onnx", "fast.onnx", samples=b.feeds)
    assert report.fused and report.check.error > 0.1 and "WARNING" in str(report).splitlines()[0]
    report = es.accelerate("model.onnx", "fast.onnx", int8=True, samples=b.feeds)
    assert operators(onnx.load("fast.onnx")) == operators(model)
    assert (report.fused, len(report.left), report.check.error, report.is_all_float) == ((), 1, 0, True)


def test_a_quantized_source_is_judged_by_its_products_in_float():
    b = Builder()
    x = normal(8, WIDTH) * np.float32([[30]] + [[1]] * 7)  # one scale for all rows leaves little of the last seven
    steps = np.random.default_rng(0).integers(-63, 64, (WIDTH, WIDTH)).astype("f")
    steps[0, 0] = 127  # so the weights lose nothing
    y = b.MatMul(b.input(x), steps)
    model = b.model(b.Mul(y, np.float32([[0]] + [[1]] * 7)))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(model.graph.output[0].name, 1, [8, WIDTH]))
    onnx.save(model, "model.onnx")
    quantize_dynamic("model.onnx", "dynamic.onnx")
    report = es.accelerate("dynamic.onnx", "fast.onnx", int8=True, samples=b.feeds)
    assert 0.1 < report.check.source_error == pytest.approx(error_of("dynamic.onnx", [b.feeds]), 0.01)
    assert 0.03 > report.check.error == pytest.approx(error_of("fast.onnx", [b.feeds]), 0.01)
    assert "float original" in str(report) and "float original" in str(es.accelerate("fast.onnx", "b.onnx", int8=True))
    assert es.accelerate("dynamic.onnx", "fast.onnx", samples=b.feeds).check.error == 0


def test_a_branch_that_no_sample_reaches_is_not_claimed():
    b = Builder()
    x, has_cache = b.input(normal(8, WIDTH)), b.input(np.array(False))
    branches = {}
    for name in "then_branch", "else_branch":
        start = len(b.nodes)
        y = helper.make_empty_tensor_value_info(layers(b, x, 1)[0])
        branches[name] = helper.make_graph(b.nodes[start:], name, [], [y])
    y = b.If(b.Not(has_cache), **branches)
    del b.nodes[:-2]
    onnx.save(b.model(y), "model.onnx")
    report = es.accelerate("model.onnx", "fast.onnx", int8=True, samples=b.feeds)
    assert "in the parts that ran" in str(report) and "Not checked: the branch where 'Not4' is false" in str(report)
    assert len(onnx.load("fast.onnx").graph.output) == 1
    both = [b.feeds, {**b.feeds, has_cache: np.array(True)}]
    assert es.accelerate("model.onnx", "fast.onnx", int8=True, samples=both).check.unreached == ()


X = {"input0": normal(2, 20, 16)}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"samples": []}, "samples is empty"),
        ({"samples": X["input0"]}, "must be a dict"),
        ({"samples": "sample.npz"}, "must be a dict"),
        ({"samples": [X, {"x": 1}]}, "sample 2 does not fit: model.onnx also takes 'input0'"),
        ({"samples": {"input0": normal(3)}}, "in the shape"),
        ({"samples": [X, {"input0": X["input0"] > 0}]}, "sample 2: input 'input0' is bool"),
        ({"samples": {"input0": X["input0"] * np.nan}, "int8": True}, "all NaN"),
        *(({"max_error": value}, "max_error must be") for value in (-1, math.nan, math.inf, "0.1", None)),
        ({"int8": "false"}, "True or False"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, options, message):
    onnx.save(block()[0], "model.onnx")
    with pytest.raises(es.ArgumentError, match=message):
        es.accelerate("model.onnx", "fast.onnx", **options)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_random_model_is_refused(tmp_path):
    b = Builder()
    x = b.input(normal(8, WIDTH))
    onnx.save(b.model(layers(b, b.Dropout(x, 0.5, True), 1)[0]), "model.onnx")
    with pytest.raises(es.ArgumentError, match="randomness"):
        es.accelerate("model.onnx", "fast.onnx", int8=True, samples=b.feeds)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "reference, result, error",
    [
        ([3.0, 4.0], [3.0, 4.5], 0.1),
        ([3.0, 4.0, -np.inf, np.nan], [3.0, 4.5, -np.inf, np.nan], 0.1),
        ([3.0, 4.0, -9990.0, -3e38], [3.0, 4.5, -9991.0, -3e38], 0.1),
        ([0.0, -1e9], [0.0, 0.0], 1),
        ([3e4, -4e4], [3.5e4, -4e4], 0.1),
        ([3.0, 4.0], [3.0, np.nan], math.inf),
        ([3.0, np.nan], [3.0, 4.0], math.inf),
        ([3.0, np.inf], [3.0, -np.inf], math.inf),
        ([3.0, 4.0], [[3.0, 4.0]], math.inf),
        ([3, 4], [3], math.inf),
        ([0.0], [1e-9], math.inf),
        ([1e300, 1e300], [1e300, 9e299], math.inf),
        ([1.0], [0.0], 1),
        ([], [], 0),
    ],
)
def test_the_error_of_odd_outputs(reference, result, error):
    fine = {"first": np.ones(2), "y": np.zeros(2)}
    references, results = ([{**fine, "y": np.array(y)}, fine] for y in (reference, result))
    assert worst_error(compare(references, results)) == pytest.approx(error)


@pytest.mark.parametrize("harmful", [1, 4, 200])
def test_the_search_finds_the_fewest_layers_in_few_runs(harmful):
    harms = np.full(200, 0.003)
    harms[np.random.default_rng(0).permutation(200)[:harmful]] = np.geomspace(
        0.3, 0.3 if harmful < 9 else 0.001, harmful
    )
    runs = []

    def error(layers):
        runs.append(layers)
        return np.linalg.norm(harms[list(map(int, layers))])

    ranked = search.rank(list(map(str, range(200))), error, 0.1)
    count = search.count_to_keep(ranked, error, 0.1)
    fewest = np.count_nonzero(np.cumsum(np.sort(harms) ** 2) > 0.01)
    assert len(runs) <= min(8 + 16 * harmful, 256) and sorted(map(int, ranked)) == list(range(200))
    assert error(ranked[count:]) <= 0.1 and count <= fewest


def test_a_large_model_gets_one_screen():
    outputs = {f"out{number}": Change(0.05 if number == 7 else 0.01, 0.999, 0.99996) for number in range(61)}
    taken = [Outcome(f"layer{number}", f"linear layer {number % 30}") for number in range(200)]
    kept = [Outcome(f"bad{number}", TOO_HARMFUL) for number in range(40)]
    check = Check(2, outputs, 0.1, Times(3, 1, 3, (2.9, 3.1)))
    report = Report((), (), (Outcome("odd", "a reason"),), tuple(taken), tuple(kept), check)
    text = str(report)
    assert text.startswith("3.00 times as fast, with an error of 0.05 on 2 samples") and len(text.splitlines()) <= 24
    assert all(each in text for each in ("out0", "out7", "99.9%", "7 × linear layer 0", "bad0", "37 more", "a reason"))
    assert all(each in report.describe(verbose=True) for each in ("out60", "layer199", "bad39"))
