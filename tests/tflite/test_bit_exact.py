"""mode="tflite" against the reference kernels of the real interpreter."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite.builder import softmax_model
from edgesoftmax.tflite.interpreter import describe_interpreter
from tests.tflite.golden import GOLDEN, checksum, golden_input
from tests.tflite.support import KERNELS, info_of, interpreter, invoke, result_info

LENGTHS = [1, 2, 3, 4, 7, 10, 12, 16, 31, 64, 100, 255, 256, 500, 1001, 4000, 8000, 32000]

# For int16 alone, tflite-runtime rounds scale * beta to float32. LiteRT and TFLite Micro do not, and nor do we.
ROUNDS_INT16_GAIN = describe_interpreter().startswith("tflite-runtime")


def largest_sum(op, source, result):
    """The sum of exponentials from which the reference kernel aborts or overflows."""
    return 65536 if source == "int16" else 4096 if op == "log_softmax" else 8192 if result == "int16" else 512


def mixed_rows(rng, dtype, rows, length):
    """Rows of every spread and offset, some with one entry at the top of the type."""
    limits = np.iinfo(dtype)
    spread = np.exp(rng.uniform(-1, np.log(limits.max - limits.min), (rows, 1)))
    values = rng.uniform(limits.min, limits.max, (rows, 1)) + spread * rng.uniform(-1, 1, (rows, length))
    values[::4, rng.integers(length)] = limits.max
    return np.clip(np.rint(values), limits.min, limits.max).astype(dtype)


def assert_same_integers(op, x, result, beta=1.0):
    model = softmax_model(info_of(x), result_info(op, x, result), log=op == "log_softmax", beta=beta)
    (expected,) = invoke(interpreter(model, resolver="BUILTIN_REF"), x)
    where = f"shape {x.shape}, scale {x.scale!r}, beta {beta!r}"
    direct = getattr(es, op)(x, beta=beta, dtype=result, mode="tflite")
    assert np.count_nonzero(direct.data != expected) == 0, where
    assert np.count_nonzero(invoke(interpreter(model, {"mode": "tflite"}), x)[0] != expected) == 0, where


def campaign(op, source, result, outputs):
    rng = np.random.default_rng(KERNELS.index((op, source, result)))
    while outputs > 0:
        # Mostly the gains of real models, but also all that the reference kernel survives.
        usual, extreme = ((-16, -6), (-50, 2.3)) if source == "int16" else ((-8, 1), (-25.9, 8))
        gain = 2 ** rng.uniform(*(usual if rng.random() < 0.6 else extreme))
        beta = 1.0 if op == "log_softmax" or rng.random() < 0.3 else 2 ** rng.uniform(-6, 6)
        if source == "int16" and ROUNDS_INT16_GAIN:
            beta = 2.0 ** round(np.log2(beta))
        length = int(rng.choice(LENGTHS))
        data = mixed_rows(rng, source, max(4, 4000 // length), length)
        sums = np.exp(gain * (data - data.max(1, keepdims=True).astype(float))).sum(1)
        data = data[sums < 0.999 * largest_sum(op, source, result)]
        if data.size:
            zero_point = 0 if source == "int16" else int(rng.choice(data[0]))
            assert_same_integers(op, es.QTensor(data, gain / beta, zero_point), result, beta)
            outputs -= min(data.size, 8000)  # so that a few long rows do not end the campaign


@pytest.mark.parametrize("op, source, result", KERNELS)
def test_no_mismatch_in_a_million_outputs(op, source, result):
    campaign(op, source, result, 1_000_000)


@pytest.mark.full
@pytest.mark.parametrize("op, source, result", KERNELS)
def test_no_mismatch_in_thirty_million_outputs(op, source, result):
    campaign(op, source, result, 30_000_000)


@pytest.mark.parametrize("op, source, result", KERNELS)
def test_the_longest_flat_row_that_tflite_survives(op, source, result):
    assert_same_integers(op, es.QTensor(np.ones((1, largest_sum(op, source, result) - 1), source), 0.1), result)


@pytest.mark.parametrize("op, source, result", KERNELS)
def test_scales_at_the_edges_of_a_multiplier(op, source, result):
    data = mixed_rows(np.random.default_rng(0), source, 200, 10)
    for power in range(-25, 3 if source == "int16" else 9):
        exact = np.float32(2.0**power)
        for scale in np.nextafter(exact, np.float32(0)), exact:
            assert_same_integers(op, es.QTensor(data, float(scale)), result)


def test_int16_with_a_zero_beta_or_a_large_scale_that_does_not_overflow():
    rng = np.random.default_rng(0)
    assert_same_integers("softmax", es.QTensor(mixed_rows(rng, "int16", 50, 9), 0.01), "int16", beta=0.0)
    for scale, widest_gap in (8.0, 32768), (100.0, 2048):
        data = rng.choice(np.array([0, -1, -2, -widest_gap], np.int16), (50, 40))
        assert_same_integers("softmax", es.QTensor(data, scale), "int16")


@pytest.mark.parametrize("source, result, scale, zero_point", [("uint8", "uint8", 1 / 255, 3), ("int8", "int16", 1, 0)])
def test_the_delegate_ignores_the_output_quantization_where_tflite_does(source, result, scale, zero_point):
    x = es.QTensor(mixed_rows(np.random.default_rng(0), source, 50, 10), 0.05)
    model = softmax_model(info_of(x), es.TensorInfo(x.shape, result, scale, zero_point))
    expected = invoke(interpreter(model, resolver="BUILTIN_REF"), x)
    np.testing.assert_array_equal(invoke(interpreter(model, {"mode": "tflite"}), x), expected)


def test_int16_with_any_beta_as_each_runtime_rounds_it():
    rng = np.random.default_rng(0)
    for _ in range(100):
        scale, beta = np.float32(2 ** rng.uniform(-14, -9)), np.float32(rng.uniform(0.1, 3))
        x = es.QTensor(mixed_rows(rng, "int16", 400, 16), float(scale))
        model = softmax_model(info_of(x), result_info("softmax", x), beta=beta)
        (expected,) = invoke(interpreter(model, resolver="BUILTIN_REF"), x)
        if ROUNDS_INT16_GAIN:
            x, beta = es.QTensor(x.data, float(scale * beta)), 1.0
        np.testing.assert_array_equal(es.softmax(x, beta=beta, mode="tflite").data, expected)


@pytest.mark.parametrize("op, source, result", GOLDEN)
def test_the_golden_checksums_are_the_interpreters(op, source, result):
    x = golden_input(source)
    model = softmax_model(info_of(x), result_info(op, x, result), log=op == "log_softmax")
    assert checksum(invoke(interpreter(model, resolver="BUILTIN_REF"), x)[0]) == GOLDEN[op, source, result]
