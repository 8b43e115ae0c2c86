"""Norms that a model writes out, and near misses, with the option int8."""

import numpy as np
import pytest

from tests.tflite.layers import Layers, keras_norm, torch_norm
from tests.tflite.support import interpreter, invoke


def _moments(m, x):
    """As tf.nn.moments and tf.nn.batch_normalization write it."""
    mean = m.reduce("mean", x)
    root = m.mul(m.root(m.reduce("mean", m.squared_difference(x, mean))), m.row(x))
    return m.add(m.mul(x, root), m.sub(m.row(x), m.mul(mean, root)))


def _plain(m, x, axes=(-1,), share=None):
    centred = m.sub(x, m.reduce("mean", x, axes))
    squares = m.mul(centred, centred)
    return m.mul(m.root(m.mul(m.reduce("sum", squares), share) if share else m.reduce("mean", squares)), centred)


def _rms(m, x):
    return m.mul(m.mul(x, m.root(m.mul(m.reduce("sum", m.mul(x, x)), 1 / 12))), m.row(x))


FORMS = {
    "litert-torch": torch_norm,
    "Keras": keras_norm,
    "moments": _moments,
    "plain": lambda m, x: m.add(m.mul(_plain(m, x), 2.0), m.normal(1, 1, 1, 12)),
    "with a sum": lambda m, x: _plain(m, x, share=1 / 12),
    "RMS": _rms,
    "RMS with a mean": lambda m, x: m.mul(m.root(m.reduce("mean", m.apply("square", x))), x),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_one_node_at_any_size(form, in_8_bits):
    m = Layers()
    y = FORMS[form](m, m.input(m.normal(1, 12, 12) + 1))
    (result,), left, _ = in_8_bits(m, y)
    assert not left and result.shape == y.value.shape
    np.testing.assert_allclose(result, y.value, atol=1e-5)
    x, content = m.normal(1, 31, 12).astype("f"), m.serialize(y)
    ours, alone = interpreter(content, {"int8": 1, "all_nodes": 1}), interpreter(content, resolver="BUILTIN_REF")
    np.testing.assert_allclose(invoke(ours, x), invoke(alone, x), atol=1e-5)


def test_a_norm_may_be_read_both_before_and_after_its_weight_and_bias(in_8_bits):
    m = Layers()
    plain = torch_norm(m, x := m.input(m.normal(1, 5, 12)))
    outputs = plain, m.add(m.mul(plain, m.row(x)), m.row(x)), m.mul(plain, m.row(x))
    results, left, _ = in_8_bits(m, *outputs)
    assert not left
    np.testing.assert_allclose(results, [y.value for y in outputs], atol=1e-5)


def _mean_is_read(m, x):
    mean = m.reduce("mean", x)
    centred = m.sub(x, mean)
    return m.add(m.mul(centred, m.root(m.reduce("mean", m.apply("square", centred)))), mean)


def _two_roots(m, x):
    mean = m.reduce("mean", x)
    root = m.root(m.reduce("mean", m.squared_difference(x, mean)))
    return m.sub(m.mul(x, m.mul(root, 2.0)), m.mul(mean, root))


def _not_centred(m, x):
    return m.mul(x, m.root(m.reduce("mean", m.squared_difference(x, m.reduce("mean", x)))))


def _reversed(m, x):
    mean = m.reduce("mean", x)
    return m.mul(m.sub(mean, x), m.root(m.reduce("mean", m.squared_difference(x, mean))))


NEAR_MISSES = {
    "another axis": lambda m, x: _plain(m, x, (1,)),
    "two axes": lambda m, x: _plain(m, x, (1, 2)),
    "means that lie along a row": lambda m, x: torch_norm(m, x, (1, 1, -1)),
    "the unbiased variance": lambda m, x: _plain(m, x, share=1 / 11),
    "a clip": lambda m, x: m.mul(x, m.root(m.reduce("mean", m.mul(x, x, activation=2)))),
    "a mean that is read again": _mean_is_read,
    "two roots": _two_roots,
    "not centred": _not_centred,
    "reversed": _reversed,
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left(name, in_8_bits):
    m = Layers()
    y = NEAR_MISSES[name](m, m.input(m.normal(1, 12, 12) + 1))
    (result,), left, _ = in_8_bits(m, y)
    assert "MEAN" in left
    np.testing.assert_allclose(result, y.value, atol=1e-4)


ENDINGS = {
    "a second weight": lambda m, y: m.mul(m.mul(y, m.row(y)), m.row(y)),
    "a weight after the bias": lambda m, y: m.mul(m.add(y, m.row(y)), m.row(y)),
    "a weight for each row": lambda m, y: m.mul(y, m.normal(12, 1)),
    "an activation": lambda m, y: m.mul(y, m.row(y), activation=1),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_last_node_that_is_no_part_of_a_norm_is_left(name, in_8_bits):
    m = Layers()
    y = ENDINGS[name](m, _plain(m, m.input(m.normal(1, 12, 12))))
    (result,), left, _ = in_8_bits(m, y)
    assert left == ["MUL"]
    np.testing.assert_allclose(result, y.value, atol=1e-5)


def test_a_small_norm_is_taken_only_behind_one_of_our_nodes(in_8_bits):
    m = Layers()
    _, left, reasons = in_8_bits(m, _rms(m, m.input(m.normal(3, 12))), all_nodes=False)
    assert "RSQRT" in left and "too small" in reasons
    m = Layers()
    assert not in_8_bits(m, keras_norm(m, m.dense(m.input(m.normal(3, 128)), 128)), all_nodes=False)[1]


def test_a_size_at_which_it_is_no_norm_is_an_error_with_the_remedy():
    m = Layers()
    loaded = interpreter(m.serialize(torch_norm(m, m.input(m.normal(1, 5, 12)))), {"int8": 1, "all_nodes": 1})
    with pytest.raises(RuntimeError, match=r"no norm along the last axis.*int8=false"):
        invoke(loaded, np.ones((2, 5, 12), "f"))
