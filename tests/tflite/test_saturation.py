"""A fused chain keeps each range at which the model saturates, and its infinities. Otherwise it is left."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from tests.tflite.chains import NOT_EQUAL, SELECT_V2, Model, Tensor
from tests.tflite.support import interpreter, invoke
from tests.tflite.test_attention import assert_exact, normal

LOWEST = np.finfo(np.float32).min
ONE = 1 / 128, 0  # the steps of a range from -1 to 1


def attend(dtype, scores, weights=lambda m, w: w, beta=1.0, queries=30):
    m = Model(dtype)
    q, k = m.input(normal(2, queries, 8)), m.input(normal(2, 8, 12))
    return m, m.matmul(weights(m, m.softmax(scores(m, q, k), beta)), m.input(normal(2, 12, 8)))


def alone(m, y):
    return invoke(interpreter(m.serialize(y)), *m.feeds)[0]


def _add(m, x, **limits):
    return m.arithmetic("add", x, m.input(normal(12)), **limits)


CLIPS = {
    "products": lambda m, q, k: m.matmul(q, k, steps=ONE),
    "products that cannot be negative": lambda m, q, k: m.matmul(q, k, steps=(1 / 64, -128)),
    "products, before a bias": lambda m, q, k: _add(m, m.matmul(q, k, steps=ONE)),
    "scaled scores": lambda m, q, k: m.arithmetic("mul", m.matmul(q, k), m.constant(-0.5), steps=(1 / 64, 100)),
    "biased scores": lambda m, q, k: _add(m, m.matmul(q, k), steps=ONE),
    "requantized scores": lambda m, q, k: m.requantize(m.matmul(q, k), ONE),
    "an activation": lambda m, q, k: _add(m, m.matmul(q, k), activation=2, steps=(1 / 32, 0)),
    "scaled queries": lambda m, q, k: m.matmul(
        m.arithmetic("mul", q, m.constant(4.0), steps=(q.info.scale, 7)), k, steps=(1 / 16, 0)
    ),
}


@pytest.mark.parametrize("queries", [1, 30])
@pytest.mark.parametrize("place", CLIPS)
def test_a_narrow_range_gives_the_interpreters_result(place, queries, decided):
    m, y = attend("int8", CLIPS[place], queries=queries)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    assert_exact(result, m, y)
    assert abs(result.astype(int) - alone(m, y)).max() <= 5  # what its rounding of scores and weights comes to


@pytest.mark.parametrize("queries", [1, 30])
def test_the_largest_weight_saturates(queries, decided):
    def narrow(m, w):
        return m.requantize(w, (0.55 / 255, -128))

    m, y = attend("int8", lambda m, q, k: m.matmul(q, k), narrow, beta=2.0, queries=queries)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    assert_exact(result, m, y)
    assert abs(result.astype(int) - alone(m, y)).max() <= 8


def test_weights_that_saturate_below_a_half_are_left(decided):
    m, y = attend("int8", lambda m, q, k: m.matmul(q, k), lambda m, w: m.requantize(w, (1 / 1024, -128)))
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions == "not fused: its weights saturate below 0.5 / taken"
    assert abs(result.astype(int) - alone(m, y)).max() <= 2
    m, y = attend("int8", lambda m, q, k: m.matmul(q, k), lambda m, w: m.requantize(w, ONE))
    assert decided(m, y, all_nodes=True)[1].startswith("fused")


def test_a_select_between_two_quantizations_is_left(decided):
    def scores(m, q, k):
        return m.select(m.input(normal(12) > 0), m.matmul(q, k, steps=ONE), m.constant(-30.0))

    m, y = attend("int8", scores)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert "different scales" in decisions and abs(result.astype(int) - alone(m, y)).max() <= 2


@pytest.mark.parametrize("hidden", [-1e4, -1e9])
def test_a_range_that_a_mask_has_stretched_is_kept(hidden, decided):
    m, keep = Model("int8"), np.arange(12) < 9
    products = m.matmul(m.input(normal(2, 30, 8)), m.input(normal(2, 8, 12)))
    mask = m.input(np.where(keep, 0, hidden))
    scores = m.arithmetic("add", products, mask, steps=(-hidden / 255, 127))
    y = m.matmul(m.softmax(scores), m.input(normal(2, 12, 8)))
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    assert_exact(result, m, y)


def test_a_relu_in_a_coarse_range_stays_at_zero(decided):
    m, y = attend("int8", lambda m, q, k: m.matmul(q, k, steps=(4.0, -128)))
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    assert_exact(result, m, y)


FILLS = {
    "select": lambda m, s: m.select(m.input(np.tri(30, 12, -1, bool)), s, m.constant(LOWEST)),
    "add": lambda m, s: m.arithmetic("add", s, m.input(np.where(np.tri(30, 12, -1), 0, LOWEST))),
    "unequal": lambda m, s: m.arithmetic("add", s, m.input(np.linspace(1, 0.75, 12) * LOWEST)),
}


@pytest.mark.parametrize("fill", FILLS)
def test_the_softmaxs_beta_does_not_make_a_finite_mask_overflow(fill, decided):
    m, y = attend("float32", lambda m, q, k: FILLS[fill](m, m.matmul(q, k)), beta=2.0)
    (result,), decisions = decided(m, y, all_nodes=True)
    v = m.feeds[-1]
    assert decisions.startswith("fused")
    np.testing.assert_allclose(result[:, 0], v[:, -1] if fill == "unequal" else v.mean(1), atol=1e-5)
    np.testing.assert_allclose(result, alone(m, y), atol=1e-5)


def test_a_negative_beta(decided):
    m, y = attend("float32", lambda m, q, k: _add(m, m.matmul(q, k), activation=3), beta=-0.5)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    np.testing.assert_allclose(result, alone(m, y), atol=1e-5)


@np.errstate(all="ignore")
def test_quantized_weights_are_never_nan(decided):
    def pair(m, w):
        stored = m.graph.node(builder.QUANTIZE, [w.index], es.TensorInfo(w.value.shape, "int8", 1 / 256, -128))
        return Tensor(m.graph.node(builder.DEQUANTIZE, [stored], w.info), np.nan_to_num(w.value), w.info)

    bias = np.where(np.tri(30, 12, -1), 0, -np.inf)
    m, y = attend("float32", lambda m, q, k: m.arithmetic("add", m.matmul(q, k), m.input(bias)), pair)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused") and np.isfinite(alone(m, y)).all() and not result[:, 0].any()
    assert_exact(result, m, y)


@np.errstate(all="ignore")
def test_a_guard_still_gives_zeros(decided):
    def guard(m, w):
        flags = es.TensorInfo(w.value.shape, "bool")
        is_nan = Tensor(m.graph.node(NOT_EQUAL, [w.index, w.index], flags), np.isnan(w.value), flags)
        return m.node(SELECT_V2, [is_nan, m.constant(0.0), w], np.nan_to_num(w.value))

    bias = np.zeros((30, 12))
    bias[0], bias[1, 3] = -np.inf, np.nan
    m, y = attend("float32", lambda m, q, k: m.arithmetic("add", m.matmul(q, k), m.input(bias)), guard)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions == "not fused: something else reads its weights / taken" and not result[:, :2].any()
    assert_exact(result, m, y)
