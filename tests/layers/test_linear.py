"""The linear layer's contract and its interface."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from torch.nn import functional

import edgesoftmax as es

from .support import depth_of, errors, normal, rms, rotated

X, MATRIX, BIAS, RESIDUAL = normal(3, 5, 40), normal(24, 40), normal(24), normal(3, 5, 24)
W = es.Weights(MATRIX)


def error_of(x, matrix):
    return errors(es.linear(x, es.Weights(matrix)), x, matrix)


@pytest.mark.parametrize("inputs", [1, 7, 100, 384, 576, 4096, 16384, 50000, 131072])
def test_the_error_on_normal_data(inputs):
    assert rms(error_of(normal(32, inputs), normal(48, inputs))) <= (0.018 if inputs <= 16384 else 0.022)


def with_outliers(values, positions):
    values[:, positions] *= 500
    return values


@pytest.mark.parametrize("inputs", [40, 352, 704, 768, 1400, 2816, 3072, 4096, 16384])
def test_the_error_with_outliers_and_offsets(inputs):
    few = [[0], [inputs - 1], [inputs - 2], [2, 6, 8], [inputs // 3, inputs - 4, inputs - 2]]
    kinds = [lambda v: v, lambda v: v + 300, *(lambda v, at=at: with_outliers(v, at) for at in few)]
    for of_rows in kinds:
        for of_weights in kinds:
            x, matrix = of_rows(normal(24, inputs)), of_weights(normal(32, inputs))
            assert rms(error_of(x, matrix)) <= 0.03 * max(1, math.sqrt(inputs / 4096))


@pytest.mark.parametrize("inputs", [1, 2, 32, 100, 768])
def test_the_worst_case(inputs):
    """Rounding loses all of a rotated row but its one large entry, where the weights are large; and the reverse."""
    depth, rotation = depth_of(inputs), rotated(np.eye(inputs)) / 16
    spike, flat = np.r_[1, np.full(depth - 1, 0.49 / 127)], np.r_[0, np.ones(depth - 1)]
    pair = np.r_[1, 1, np.full(depth - 2, 0.49 / 64)]
    rows = np.float32([spike, flat, pair, *normal(5, depth)] @ rotation.T)
    worst = abs(error_of(rows, rows)).max() / math.sqrt(inputs)
    bound = math.sqrt(depth) / 100 + depth / 40000
    assert worst <= bound and (inputs != depth or worst > bound / 3)


@pytest.mark.parametrize(
    ("activation", "theirs"),
    [
        (None, lambda y: y),
        ("relu", functional.relu),
        ("gelu", functional.gelu),
        ("gelu_tanh", lambda y: functional.gelu(y, approximate="tanh")),
        ("silu", functional.silu),
    ],
)
def test_pytorch_agrees(activation, theirs, backend):
    x, matrix, bias = (torch.from_numpy(each).double() for each in (X, W.dequantize(), BIAS))
    expected = theirs(functional.linear(x, matrix, bias)).numpy() + RESIDUAL
    y = es.linear(X, W, BIAS, activation=activation, residual=RESIDUAL, backend=backend)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 if backend == "reference" else 0.2)


def test_any_layout_gives_the_same_bits():
    expected = es.linear(X, W, BIAS, residual=RESIDUAL)
    for change in (
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        torch.from_numpy,
        lambda a: np.repeat(a, 2, -1)[..., ::2],
    ):
        np.testing.assert_array_equal(es.linear(change(X), W, change(BIAS), residual=change(RESIDUAL)), expected)
    np.testing.assert_array_equal(es.linear(X[1, 2], W, BIAS, residual=RESIDUAL[1, 2]), expected[1, 2])
    np.testing.assert_array_equal(es.linear(np.float16(X), W), es.linear(np.float32(np.float16(X)), W))


def test_it_works_in_place(backend):
    x, w = normal(700, 40), es.Weights(normal(40, 40))
    expected = es.linear(x, w, residual=x, backend=backend)
    for _ in range(2):  # the second time, by the direct call
        residual, both = x.copy(), x.copy()
        assert es.linear(x, w, residual=residual, out=residual, backend=backend) is residual
        es.linear(both, w, residual=both, out=both, backend=backend)
        np.testing.assert_array_equal([residual, both], [expected, expected])


def test_empty_tensors(backend):
    assert es.linear(X[:0], W, BIAS, backend=backend).shape == (0, 5, 24)
    assert es.linear(X, es.Weights(MATRIX[:0]), BIAS[:0], backend=backend).shape == (3, 5, 0)


def test_plans_keep_the_weights_and_take_the_rest_by_name(backend):
    expected = es.linear(X[0], W, BIAS, activation="relu", residual=RESIDUAL[0], backend=backend)
    x = es.TensorInfo((None, 40), "float32")
    bare = es.plan(es.linear, x, W, activation="relu", backend=backend)
    whole = es.plan(es.linear, x, W, BIAS, activation="relu", residual=RESIDUAL[0], backend=backend)
    for plan in (bare, whole, pickle.loads(pickle.dumps(whole)), copy.deepcopy(bare)):
        np.testing.assert_array_equal(plan(X[0], bias=BIAS, residual=RESIDUAL[0]), expected)
        np.testing.assert_array_equal(plan(X[0, :2], residual=RESIDUAL[0, :2], bias=BIAS), expected[:2])
    np.testing.assert_array_equal(whole(X[0], BIAS, RESIDUAL[0]), expected)
    np.testing.assert_array_equal(whole(X[0], BIAS, residual=RESIDUAL[0]), expected)
    with pytest.raises(es.ArgumentError, match="bias is given both by position and by name"):
        whole(X[0], RESIDUAL[0], bias=BIAS)
    buffer = np.zeros_like(X[0])
    step = bare.bind(buffer, bias=BIAS, residual=RESIDUAL[0])
    buffer[:] = X[0]
    np.testing.assert_array_equal(step(), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": MATRIX}, r"w is a ndarray; pack it once with w = Weights\(matrix\)"),
        ({"x": X[..., :39]}, r"x has shape \(3, 5, 39\), but w of shape \(24, 40\) needs a last axis of 40$"),
        ({"x": RESIDUAL}, "pack its transpose"),
        ({"x": np.float32(1)}, "needs a last axis of 40"),
        ({"x": np.float64(X)}, r"x is float64, but this operation takes float32; pass np.float32\(x\)"),
        ({"x": es.quantize(X, "int8", 0.1)}, "x is quantized.*dequantize it"),
        ({"bias": BIAS[:1]}, r"bias has shape \(1,\), but .* calls for \(24,\)"),
        ({"bias": RESIDUAL}, "bias has shape"),
        ({"residual": BIAS}, r"residual has shape \(24,\), but .* calls for \(3, 5, 24\)"),
        ({"activation": "tanh"}, "activation must be None or one of relu, gelu, gelu_tanh, silu, not 'tanh'"),
        ({"activation": ["relu"]}, "activation must be"),
        ({"out": X.copy()}, "out has shape"),
        ({"out": X.reshape(-1)[:360].reshape(3, 5, 24)}, "out partly overlaps"),
        ({"x": X[0, 0], "bias": BIAS, "out": BIAS}, "out shares memory"),
    ],
)
def test_bad_arguments_name_the_fix(changes, message):
    es.linear(X, W), es.linear(X, W, BIAS), es.linear(X, W, residual=RESIDUAL), es.linear(X[0, 0], W, BIAS)
    with pytest.raises(es.ArgumentError, match=message):  # though direct calls are cached
        es.linear(**{"x": X, "w": W, **changes})
