"""The oracle agrees with mpmath, and refuses results just past each bound."""

import mpmath
import numpy as np
import pytest
import scipy.special

import edgesoftmax as es
from tests.support import contract
from tests.support.contract import assert_contract, assert_top_k, exact

ROW = np.random.default_rng(1).normal(0, 5, 30).astype(np.float32)


@pytest.mark.parametrize("longdouble", [contract.LONGDOUBLE_IS_WIDER, False])
@pytest.mark.parametrize("beta", [1.0, -0.3, 0.0, 9.0])
def test_exact_is_mpmaths_result_rounded(beta, longdouble, monkeypatch):
    monkeypatch.setattr(contract, "LONGDOUBLE_IS_WIDER", longdouble)
    q = es.QTensor(np.array([32767, 32760, 32001], np.int16), [0.1, 0.10001, 0.1012], -32768, channel_axis=0)
    with mpmath.workdps(120):
        steps = [(int(value) + 32768) * mpmath.mpf(scale) for value, scale in zip(q.data, q.scale)]
        for x, reals in [(ROW, [mpmath.mpf(float(value)) for value in ROW]), (q, steps)]:
            total = mpmath.log(sum(mpmath.exp(beta * real) for real in reals))
            logs = [beta * real - total for real in reals]
            for op, values in [("logsumexp", [total]), ("log_softmax", logs), ("softmax", map(mpmath.exp, logs))]:
                np.testing.assert_allclose(exact(op, x, beta=beta), [float(value) for value in values], 3e-16)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["softmax", "log_softmax", "logsumexp"])
def test_a_float_result_passes_inside_the_bound_and_fails_outside(op, dtype):
    x = np.zeros((1, 8), dtype)
    right, bound = exact(op, x), (8 + np.log(8)) * float(np.finfo(dtype).eps)
    assert 0.7 < assert_contract((right * (1 + 0.9 * bound)).astype(dtype), x, op) <= 1
    for wrong in (right * (1 + 1.15 * bound), right * np.nan, right * np.inf):
        with pytest.raises(AssertionError):
            assert_contract(wrong.astype(dtype), x, op)


def test_a_winner_rounded_to_zero_fails():
    x = np.array([20, 0], np.float32)
    with pytest.raises(AssertionError):
        assert_contract(scipy.special.log_softmax(x), x, "log_softmax")


def test_half_precision_gets_one_rounding_and_no_more():
    right = exact("log_softmax", ROW).astype(np.float16)
    assert_contract(right, ROW, "log_softmax")
    with pytest.raises(AssertionError):
        assert_contract(np.nextafter(right, np.float16(0)), ROW, "log_softmax")


@pytest.mark.parametrize(("steps", "passes"), [(100.505, True), (100.52, False)])
def test_an_8_bit_result_gets_051_of_a_step(steps, passes):
    x = np.log([steps, 256 - steps])
    result = es.QTensor(np.array([100, 155], np.uint8), 1 / 256)
    if passes:
        assert_contract(result, x, "softmax")
    else:
        with pytest.raises(AssertionError):
            assert_contract(result, x, "softmax")


@pytest.mark.parametrize("wrong", [[0, 1, 0], [np.nan, np.nan, np.nan], [np.nan, np.nan, 1e-40]], ids=str)
def test_special_values_are_held_exactly(wrong):
    x, mask = np.array([np.nan, 1, 2], np.float32), [True, True, False]
    assert_contract(np.array([np.nan, np.nan, 0], np.float32), x, "softmax", mask=mask)
    with pytest.raises(AssertionError):
        assert_contract(np.array(wrong, np.float32), x, "softmax", mask=mask)


@pytest.mark.parametrize("wrong", [[1, 0], [0, 0], [0, 2], [0, 3]], ids=str)
def test_top_k_indices_are_held_exactly(wrong):
    x, values = np.zeros(3, np.float32), np.full(2, 1 / 3, np.float32)
    assert_top_k(values, np.array([0, 1], np.int64), x)
    with pytest.raises(AssertionError):
        assert_top_k(values, np.array(wrong, np.int64), x)
