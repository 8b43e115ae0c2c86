"""Norms in each form that models give them, and the two operators of ours that take their place."""

import random
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.skips import skip_unavailable

from .support import Builder, accelerated, assert_same_meaning, normal, operators, run, session

OURS = {"domain": "edgesoftmax.onnxruntime", "version": 3}
WIDTH = 300
X, SKIP = normal(2, 7, WIDTH) + 3, normal(2, 7, WIDTH, seed=1)
WEIGHT, BIAS, ADDEND = (normal(WIDTH, seed=seed) for seed in range(2, 5))
ROWS = ["batch", "tokens", WIDTH]
EPSILON = 0.25  # large enough to show


def exact(x, centres, weight=1, bias=0, epsilon=EPSILON):
    x = np.float64(x) - (np.mean(x, -1, np.float64, keepdims=True) if centres else 0)
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon) * weight + bias


def with_outputs(b, *names):
    b.nodes[-1].output[:] = names
    return b.model(*filter(None, names))


@pytest.mark.parametrize(
    "operator, opset, rows, ours",
    [
        ("LayerNormalization", 17, [WEIGHT, BIAS], "EdgeLayerNorm"),
        ("LayerNormalization", 17, [WEIGHT], "EdgeLayerNorm"),
        ("SimplifiedLayerNormalization", 14, [WEIGHT], "EdgeRmsNorm"),
        ("RMSNormalization", 23, [WEIGHT], "EdgeRmsNorm"),
    ],
)
@pytest.mark.parametrize("attributes", [{}, {"epsilon": EPSILON, "axis": 2}])
def test_a_norm_that_is_one_operator(operator, opset, rows, ours, attributes, tmp_path):
    b, x = Builder(opset), X / 300  # so the default epsilon shows too
    model = b.model(getattr(b, operator)(b.input(x, ROWS), *rows, **attributes))
    try:
        session(model)
    except Exception:
        if opset < 23:
            raise
        skip_unavailable("this ONNX Runtime is older than opset 23")
    target, report = assert_same_meaning(model, b.feeds, tmp_path)
    assert operators(target) == [ours] and len(report.taken) == 1
    expected = exact(x, ours == "EdgeLayerNorm", *rows, epsilon=attributes.get("epsilon", 1e-5))
    np.testing.assert_allclose(run(target, b.feeds)[0], expected, atol=3e-6)


@pytest.mark.parametrize("centres", [True, False])
@pytest.mark.parametrize("has_addend, skip", [(True, SKIP), (False, SKIP[:1]), (True, SKIP[0])])
def test_a_norm_with_a_skip_adds_its_bias_first_and_gives_the_sum(centres, has_addend, skip, tmp_path):
    b, rows = Builder(), [WEIGHT, BIAS] if centres else [WEIGHT]
    add = b.SkipLayerNormalization if centres else b.SkipSimplifiedLayerNormalization
    add(b.input(X, ROWS), b.input(skip), *rows, *[ADDEND] * has_addend, epsilon=EPSILON, domain="com.microsoft")
    model = with_outputs(b, "y", "", "", "sum")
    if centres or not has_addend:  # ONNX Runtime 1.19 overlooks the bias of the RMS norm, against its own schema
        assert_same_meaning(model, b.feeds, tmp_path)
    target, _ = accelerated(model, tmp_path)
    assert operators(target) == ["Add"] * (1 + has_addend) + ["EdgeLayerNorm" if centres else "EdgeRmsNorm"]
    assert target.graph.node[-2].input[1] == "input1"
    total = np.float64(X) + skip + ADDEND * has_addend
    np.testing.assert_allclose(run(target, b.feeds), [exact(total, centres, *rows), total], atol=5e-6)


@pytest.mark.parametrize(
    "x, weight, attributes, outputs, reason",
    [
        (X, normal(7, WIDTH), {"axis": 1}, ["y"], "last axis"),
        (X, WEIGHT, {}, ["y", "mean"], "something else reads"),
        (X, WEIGHT, {}, ["y", "", "deviation"], "something else reads"),
        (X, normal(7, WIDTH), {}, ["y"], "one row"),
        (X, normal(1), {}, ["y"], "one row"),
        (X, WEIGHT, {"epsilon": 0.0}, ["y"], "epsilon"),
        (X.astype("f2"), WEIGHT.astype("f2"), {}, ["y"], "float32"),
        (X.astype("f8"), WEIGHT.astype("f8"), {}, ["y"], "float32"),
        (X[:1, :1, :8], WEIGHT[:8], {}, ["y"], "too small"),
    ],
)
def test_an_operator_that_is_a_near_miss_is_kept(x, weight, attributes, outputs, reason, tmp_path):
    b = Builder()
    b.LayerNormalization(b.input(x), weight, **attributes)
    target, report = accelerated(with_outputs(b, *outputs), tmp_path)
    assert operators(target) == ["LayerNormalization"] and reason in report.kept[0].detail


# Each leaves the model something other than a norm that we can take.
FAULTS = [
    "axis",
    "mean_read",
    "root_read",
    "variance_read",
    "cube",
    "other_mean",
    "other_dividend",
    "double",
    "zero_epsilon",
    "half",
]


def written_out(choose, centres, fault):
    """A model, its feeds, and the operators that should be left after the norm."""
    b, dtype = Builder(choose([11, 14, 18])), "f8" if fault == "double" else "f4"
    x, other = (b.input(each.astype(dtype), ROWS) for each in (X, SKIP))
    code, left = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), []

    def number(value):
        return np.array(value, dtype)

    def copy(value):
        return choose([lambda: value, lambda: value, lambda: b.Cast(value, to=code), lambda: b.Identity(value)])()

    def either_way(operator, first, second):
        return operator(*choose([(first, second), (second, first)]))

    def mean_of(value):
        axes = [1 if fault == "axis" else choose([-1, 2])]
        return b.ReduceMean(copy(value), axes=axes) if b.opset < 18 else b.ReduceMean(copy(value), axes)

    mean = mean_of(other if fault == "other_mean" else x) if centres else None
    d = b.Sub(copy(x), mean) if centres else x
    square = b.Pow(copy(d), number(3 if fault == "cube" else 2)) if fault == "cube" or choose([0, 1]) else b.Mul(d, d)
    if fault == "half":
        square = b.Cast(b.Cast(square, to=onnx.TensorProto.FLOAT16), to=code)
    variance = mean_of(square)
    root = b.Sqrt(either_way(b.Add, variance, number(0 if fault == "zero_epsilon" else EPSILON)))
    d = other if fault == "other_dividend" else b.Sub(x, mean) if centres and choose([0, 0, 1]) else d
    y = choose(
        [
            lambda: b.Div(copy(d), copy(root)),
            lambda: either_way(b.Mul, copy(d), b.Div(number(1), root)),
            lambda: either_way(b.Mul, d, copy(b.Reciprocal(root))),
        ]
    )()
    for operator, row in ("Mul", WEIGHT), ("Add", BIAS):
        term = choose([None, row, row, row[None, None], row[None, None, None], row[:7, None], row[:1]])
        if term is not None:
            y = either_way(getattr(b, operator), copy(y), term.astype(dtype))
            is_taken = term.shape[-1] == WIDTH and term.ndim <= 3 and not left and (centres or operator == "Mul")
            left += [] if is_taken else [operator]
    read = {"mean_read": [mean], "root_read": [root], "variance_read": [variance]}.get(fault, [])
    return b.model(y, *read), b.feeds, left


@pytest.mark.parametrize("seed", range(40))
def test_a_written_out_norm_is_taken_and_a_near_miss_is_not(seed, tmp_path):
    choose, fault = random.Random(seed).choice, FAULTS[seed % len(FAULTS)] if seed >= 20 else None
    centres = choose([True, False]) or fault in ("mean_read", "other_mean")
    model, feeds, left = written_out(choose, centres, fault)
    is_changed = fault in (None, "other_mean")
    target, report = assert_same_meaning(model, feeds, tmp_path) if is_changed else accelerated(model, tmp_path)
    kinds = [each for each in operators(target) if each not in ("Cast", "Identity")]
    if fault is None:
        assert kinds == ["EdgeLayerNorm" if centres else "EdgeRmsNorm", *left]
    elif fault == "other_mean":  # what follows the difference is an RMS norm still
        assert "EdgeLayerNorm" not in kinds
    else:
        assert target.graph.node == model.graph.node
        assert len(report.kept) == (fault not in ("cube", "other_dividend", "half"))


@pytest.mark.parametrize("centres", [True, False])
@pytest.mark.parametrize("shape", [(5,), (400, 257), (3, 40000), (0, 5), (5, 0), (2, *[1] * 12, 3, 5)])
def test_our_norms_are_exact_and_threads_change_no_bit(centres, shape):
    b, x, length = Builder(), normal(*shape) + 1000 * centres, shape[-1]
    rows = [normal(length, seed=1), normal(length, seed=2)][: 1 + centres]
    operator = b.EdgeLayerNorm if centres else b.EdgeRmsNorm
    model = b.model(operator(b.input(x), b.input(rows[0]), *rows[1:], epsilon=EPSILON, **OURS))
    (y,) = run(model, b.feeds)
    np.testing.assert_allclose(y, exact(x, centres, *rows) if x.size else x, atol=5e-6)
    np.testing.assert_array_equal(run(model, b.feeds, threads=3)[0], y)


@pytest.mark.parametrize(
    "rows, attributes, message",
    [
        ([], {"epsilon": None}, "needs the attribute epsilon"),
        ([], {"epsilon": 1}, "needs the attribute epsilon"),
        *(([], {"epsilon": value}, "epsilon must be") for value in (-1.0, np.nan, np.inf)),
        ([], {"version": 4}, "use a newer edgesoftmax"),
        ([WEIGHT[:-1]], {}, "one row"),
        ([WEIGHT[:0]], {}, "one row"),
        ([normal(2, WIDTH)], {}, "one row"),
        (["", normal(WIDTH, 1)], {}, "one row"),
        ([WEIGHT, normal(WIDTH + 1)], {}, "one row"),
        ([WEIGHT.astype("f2")], {}, "float16"),
        ([WEIGHT, BIAS, BIAS], {}, "input"),
    ],
)
def test_a_damaged_norm_is_an_error_when_the_session_is_made(rows, attributes, message):
    b = Builder()
    model = b.model(b.EdgeLayerNorm(b.input(X, ROWS), *rows, **{"epsilon": 1e-5, **OURS, **attributes}))
    with pytest.raises(Exception, match=message):
        session(model)


@pytest.mark.parametrize("x, weight", [(X[..., 1:], WEIGHT), (X, WEIGHT[1:]), (X, WEIGHT[None, :].T)])
@pytest.mark.parametrize("is_constant", [True, False])
def test_sizes_that_only_a_run_tells_are_checked_then(x, weight, is_constant):
    b = Builder()
    row = weight if is_constant else b.input(weight, [None] * weight.ndim)
    model = b.model(b.EdgeRmsNorm(b.input(np.ascontiguousarray(x), [None] * 3), row, epsilon=1e-5, **OURS))
    with pytest.raises(Exception, match=r"edgesoftmax: EdgeRmsNorm: .*one row"):
        run(model, b.feeds)


def test_a_stored_file_of_version_3_gives_what_it_gave():
    """Never write the file again: it stands for those that people have."""
    model = onnx.load(Path(__file__).with_name("version_3") / "norms.onnx")
    weight, bias = map(onnx.numpy_helper.to_array, model.graph.initializer)
    x = normal(3, 40) + 1
    expected = exact(x, True, weight, bias), exact(x, True, 1, bias), exact(x, False, weight), exact(x, False)
    np.testing.assert_allclose(run(model, {"input0": x}), expected, atol=3e-6)
