"""Padded keys are skipped only where that changes nothing. These need only NumPy."""

import itertools

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.attention import Case, assert_attention, assert_rounded_attention, exact, relative_error
from tests.support.tensors import assert_same_bits

LOWEST = np.finfo(np.float32).min
KINDS = pytest.mark.parametrize(("dtype", "int8"), [("float32", False), ("float32", True), ("int8", False)])


def operands_of(queries, keys, dtype, **fields):
    return Case(queries, keys, 32, 32, types=(dtype,) * 3, zero_points=(3, -20, 9), **fields).arguments()[0]


def check(operands, int8, backend, **options):
    y = es.attention(*operands, **options, int8=int8, dtype="float32", backend=backend)
    (assert_rounded_attention if int8 else assert_attention)(y, *operands, **options)
    assert relative_error(y, exact(*operands, **options)[0]) < 0.03
    return y


@KINDS
@pytest.mark.parametrize("side", ["right", "left"])
def test_every_length_around_a_vector_and_a_block(dtype, int8, side, cpu_backend):
    operands = operands_of(50, 140, dtype, shared=1)
    forms = itertools.cycle(itertools.product((1, 50), (-10000, LOWEST, -np.inf, "float16", "mask")))
    for kept in (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 63, 64, 65, 84, 127, 128, 129, 138, 139, 140):
        rows, low = next(forms)
        keep = np.tile(np.arange(140) < kept if side == "right" else np.arange(140) >= 140 - kept, (rows, 1))
        if low == "mask":
            check(operands, int8, cpu_backend, mask=keep)
        else:
            bias = np.float16(np.where(keep, 0, -60000)) if low == "float16" else np.float32(np.where(keep, 0, low))
            check(operands, int8, cpu_backend, bias=bias)


@KINDS
@pytest.mark.parametrize("keys", [513, 1100])
def test_long_sums_carry_over_padding_at_the_start(dtype, int8, keys, cpu_backend):
    for causal in False, True:
        check(operands_of(41, keys, dtype), int8, cpu_backend, mask=np.arange(keys) > 2, causal=causal)


@KINDS
@pytest.mark.parametrize("shared", [1, 2])
def test_rows_that_differ_in_one_place_are_not_taken_for_one(dtype, int8, shared, cpu_backend):
    operands = operands_of(50, 77, dtype, shared=shared)
    for place in (0, 0, 76), (1, 1, 0), (0, 24, 70), (1, 48, 76), (1, 49, 46):
        bias = np.tile(np.float32(np.arange(77) >= 46) * -10000, (2, 50, 1))
        bias[place] = 30
        y = check(operands, int8, cpu_backend, bias=bias)
        assert relative_error(y[place[:2]], exact(*operands, bias=bias)[0][place[:2]]) < 0.03
        check(operands, int8, cpu_backend, mask=bias > -1)


@KINDS
@pytest.mark.parametrize("padded", [[0], [13], [49], range(30, 50), range(50)])
def test_a_query_that_sees_only_padding_shares_its_weight_among_it(dtype, int8, padded, cpu_backend):
    bias = np.tile(np.float32(np.arange(100) >= 60) * -2000, (50, 1))
    bias[padded] = -2000
    operands = operands_of(50, 100, dtype)
    y = check(operands, int8, cpu_backend, bias=bias)
    assert relative_error(y[:, padded], exact(*operands)[0][:, padded]) < 0.03


@KINDS
@pytest.mark.parametrize("key", [60, 63, 64, 99])
@pytest.mark.parametrize("query", [0, 25, 49])
def test_a_high_score_outweighs_a_finite_bias(dtype, int8, key, query, cpu_backend):
    q, k = np.zeros((50, 32), np.float32), np.zeros((100, 32), np.float32)
    v = np.repeat(np.float32(np.arange(100) == key)[:, None], 32, 1)
    q[query], k[key] = 18, 18  # the score is 10368
    operands = [x if dtype == "float32" else es.quantize(x, dtype) for x in (q, k, v)]
    bias = np.tile(np.float32(np.arange(100) >= 60) * -10000, (50, 1))
    y = es.attention(*operands, beta=1.0, bias=bias, int8=int8, dtype="float32", backend=cpu_backend)
    np.testing.assert_allclose(y[:, 0], np.arange(50) == query, atol=0.01)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("low", [-10000, LOWEST])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_no_nan_is_lost_in_finite_padding(int8, low, poison, cpu_backend):
    for operand, key, flips in itertools.product((1, 2, 3), (60, 63, 64, 99), (False, True)):
        tensors = [*operands_of(50, 100, "float32"), np.tile(np.float32(np.arange(100) >= 60) * low, (2, 50, 1))]
        tensors[operand][(0, 31, key) if operand == 3 else (0, key, 31)] = poison
        q, k, v, bias = tensors
        if flips:
            k, v, bias = k[:, ::-1], v[:, ::-1], bias[..., ::-1].copy()
        y = es.attention(q, k, v, bias=bias, int8=int8, backend=cpu_backend)
        wanted = np.isnan(es.attention(q, k, v, bias=bias, backend="reference"))
        assert wanted.any() and np.array_equal(np.isnan(y), wanted), (operand, key, flips)


@pytest.mark.parametrize("int8", [False, True])
def test_skipping_changes_no_bit(int8, cpu_backend):
    """An excluded NaN among the padding leaves no bound, so that the kernel must score it."""
    q, k, v = operands_of(50, 100, "float32")
    bias = np.float32(np.arange(100) >= 45) * -10000
    bias[[50, 80]] = -np.inf
    skipped = es.attention(q, k, v, bias=bias, int8=int8, backend=cpu_backend)
    k[:, [50, 80]] = np.nan
    assert_same_bits(es.attention(q, k, v, bias=bias, int8=int8, backend=cpu_backend), skipped)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("kept", [0, 1, 63, 64, 65, 512, 513, 1098])
def test_a_few_queries_over_a_cache_that_is_not_full(dtype, kept, cpu_backend):
    operands = operands_of(1, 1100, dtype, shared=1)
    keep = np.arange(1100) < np.reshape([kept, kept + 1], (2, 1, 1))
    check(operands, False, cpu_backend, mask=keep)
    check(operands, False, cpu_backend, bias=np.float32(np.where(keep[::-1], 0, -np.inf)))


@pytest.mark.parametrize("queries", [2, 3, 7])
def test_the_excluded_end_of_a_cache_changes_no_bit(queries, cpu_backend):
    """It is skipped only while the last query excludes it too."""
    operands = operands_of(queries, 128, "float32", heads=8, shared=8)
    for kept in 9, 24, 56, 88, 120:
        keep = np.tile(np.arange(128) < kept, (queries, 1))
        skipped = es.attention(*operands, mask=keep, backend=cpu_backend)
        keep[-1, -1] = True
        assert_same_bits(es.attention(*operands, mask=keep, backend=cpu_backend)[:, :-1], skipped[:, :-1])
