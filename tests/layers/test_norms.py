"""Both norms against float64. These also run on emulated CPUs."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.fences import Fenced, read_only_copy

from .support import normal

LENGTHS = [*range(1, 20), 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 384, 513, 1025, 40001]


def exact(function, x, epsilon):
    x = np.float64(x)
    if function is es.layer_norm:
        x = x - x[..., :1]
        x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon)


def assert_within_bound(y, normalized, weight=1.0, bias=0.0):
    bound = 4 * 2.0**-23 * (np.maximum(1, abs(normalized)) * abs(weight) + abs(bias))
    assert y.dtype == np.float32 and (abs(y - (normalized * weight + bias)) <= bound).all()


def hard_rows(length):
    rows = normal(4, length)
    rows[1, 0], rows[2, -1], rows[3] = 1e4, -1e4, 1 + 2.0**-23 * (rows[3] > 1)
    return np.float32([*rows, *(rows[0] + offset for offset in (0.4, 0.6, 30, -1e4, 1e6))])


@pytest.mark.parametrize("function", [es.layer_norm, es.rms_norm])
def test_the_bound_holds_within_the_buffers(function, backend):
    for length in LENGTHS:
        x, weight, bias = hard_rows(length), normal(length), normal(length, seed=1)
        choices = [
            {},
            {"weight": weight},
            *[{"bias": bias}, {"weight": weight, "bias": bias}] * (function is es.layer_norm),
        ]
        for place, given in enumerate(choices):
            fenced = {name: read_only_copy(array, place % 2) for name, array in {"x": x, **given}.items()}
            out = Fenced(x.nbytes, place % 2).bytes.view(np.float32).reshape(x.shape)
            function(**fenced, epsilon=1e-20, out=out, backend=backend)
            assert_within_bound(out, exact(function, x, 1e-20), **given)


@pytest.mark.parametrize("function", [es.layer_norm, es.rms_norm])
@pytest.mark.parametrize("size", [1e-30, 1e-18, 1e-3, 1e18, 1e30, 5e37])
def test_any_magnitude(function, size, backend):
    x = normal(3, 70) * np.float32(size)
    for epsilon in (0, 1e-5, 1e30):
        assert_within_bound(function(x, epsilon=epsilon, backend=backend), exact(function, x, epsilon))


def test_known_answers(backend):
    y = es.layer_norm(np.float32([10000, 10001, 10002, 10003]), backend=backend)
    np.testing.assert_allclose(y, [-1.3416, -0.4472, 0.4472, 1.3416], atol=5e-5)
    np.testing.assert_allclose(
        es.rms_norm(np.float32([3e-3, 4e-3]), backend=backend), np.array([3, 4]) / 13.5**0.5, 1e-6
    )


@pytest.mark.parametrize("epsilon", [0, 1e-5])
def test_a_constant_row_gives_the_bias(epsilon, backend):
    x, bias = np.float32([[0], [0.1], [-7e9], [3e38]]).repeat(100, 1), normal(100)
    assert (es.layer_norm(x, None, bias, epsilon=epsilon, backend=backend) == bias).all()
    assert not es.rms_norm(x[0], epsilon=epsilon, backend=backend).any()


@pytest.mark.parametrize("function", [es.layer_norm, es.rms_norm])
def test_a_row_that_is_not_finite_gives_nan_and_spoils_no_other(function, backend):
    x = normal(4, 70)
    clean = function(x, backend=backend)
    x[0, 0], x[1, 40], x[2, -1] = np.inf, np.nan, -np.inf
    y = function(x, backend=backend)
    assert np.isnan(y[:3]).all() and (y[3] == clean[3]).all()


@pytest.mark.parametrize("function", [es.layer_norm, es.rms_norm])
def test_threads_plans_and_working_in_place_change_no_bit(function, backend):
    x, weight = normal(500, 389), normal(389)
    expected, plan = function(x, weight, backend=backend), es.plan(function, x, backend=backend, threads=2)
    np.testing.assert_array_equal(function(x[7], weight, backend=backend), expected[7])
    np.testing.assert_array_equal(plan(x, weight=weight), expected)
    np.testing.assert_array_equal(plan.bind(x, weight=weight, out=x)(), expected)
    assert function(x[:, :0], weight[:0], backend=backend).shape == (500, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight": normal(7)}, r"weight has shape \(7,\), but x of shape \(2, 8\) calls for \(8,\)"),
        ({"bias": normal(2, 8)}, "bias has shape"),
        ({"weight": np.ones(8)}, r"weight is float64.*np.float32\(weight\)"),
        ({"epsilon": -1}, "epsilon must be a number from 0"),
        ({"epsilon": np.nan}, "epsilon must be"),
        ({"x": np.float32(1)}, "x is a scalar"),
    ],
)
def test_bad_arguments_name_the_fix(changes, message):
    es.layer_norm(normal(2, 7), normal(7))
    with pytest.raises(es.ArgumentError, match=message):
        es.layer_norm(**{"x": normal(2, 8), **changes})
