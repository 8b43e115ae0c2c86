"""Attention's cases. They need only NumPy, so they also run under emulators and sanitizers."""

import itertools

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.attention import QUICK, TABLE, Case, assert_attention, assert_cases, stored
from tests.support.tensors import assert_same_bits

KINDS = pytest.mark.parametrize(("queries", "dtype"), [(1, "float32"), (20, "float32"), (1, "int8"), (20, "int8")])


@pytest.mark.parametrize("group", TABLE)
def test_the_table(group, backends):
    assert_cases(TABLE[group], backends)


def test_a_quick_sample(cpu_backend):
    assert_cases(QUICK, [cpu_backend])


@pytest.mark.parametrize(("cache", "zero_point"), [("float32", 0), ("int8", 0), ("int8", -20)])
def test_each_count_of_few_queries_over_keys_that_end_anywhere(cache, zero_point, cpu_backend):
    sizes = itertools.cycle(itertools.product((1, 3, 7, 9, 31, 37, 64, 69, 513), (5, 16, 26, 64)))
    for queries in range(1, 15):
        for keys, depth in itertools.islice(sizes, 5):
            types, zero_points = ("float32", cache, cache), (0, zero_point, zero_point)
            operands, _ = Case(queries, keys, depth, depth, shared=1, types=types, zero_points=zero_points).arguments()
            bias = np.random.default_rng(keys).normal(size=(queries, keys)).astype(np.float32)
            for options in {}, {"bias": bias}, {"mask": bias > -1}:
                assert_attention(es.attention(*operands, **options, backend=cpu_backend), *operands, **options)


@KINDS
@pytest.mark.parametrize("gap", [5, 11, 12, 17])
@pytest.mark.parametrize("place", [0, -1])
def test_a_long_flat_tail_is_not_lost_beside_one_high_score(queries, dtype, gap, place, backend):
    k, v = np.zeros((40_000, 1)), np.full((40_000, 1), 3.1)
    k[place], v[place] = 1, -3.1
    q, k, v = (stored(x, dtype) for x in (np.ones((queries, 1)), k, v))
    assert_attention(es.attention(q, k, v, beta=gap, dtype="float32", backend=backend), q, k, v, factor=4, beta=gap)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("slope", [0, 1e-6, 1e-4, 1e-2])
def test_the_error_does_not_grow_as_the_maximum_keeps_rising(queries, slope, backend):
    k, v = np.arange(100_000, dtype=np.float32)[:, None], np.linspace(0.1, 0.9, 100_000, dtype=np.float32)[:, None]
    q = np.ones((queries, 1), np.float32)
    assert_attention(es.attention(q, k, v, beta=slope, backend=backend), q, k, v, factor=4, beta=slope)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("depth", [64, 512])
def test_constant_rows_whose_roundings_all_lean_one_way(queries, depth, backend):
    q = np.ones((queries, depth), np.float32)
    k = np.repeat(np.linspace(1.1, 1.101, 50, dtype=np.float32)[:, None], depth, 1)
    v = np.resize(np.float32([1, -1]), (50, 1))
    assert_attention(es.attention(q, k, v, beta=10, backend=backend), q, k, v, beta=10)


@pytest.mark.parametrize("queries", [1, 50])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("how", ["mask", "bias"])
def test_an_excluded_key_changes_no_bit_whatever_it_holds(queries, dtype, poison, how, backend):
    (q, k, v), _ = Case(queries, 150, types=(dtype,) * 3).arguments()
    keep = np.arange(150) % 7 != 3
    options = {how: keep if how == "mask" else np.where(keep, 0, -np.inf).astype(dtype), "backend": backend}
    clean = es.attention(q, k, v, **options)
    k[:, ~keep] = v[:, ~keep] = poison
    assert_same_bits(es.attention(q, k, v, **options), clean)


@pytest.mark.parametrize("queries", [1, 3, 50])
@pytest.mark.parametrize("keys", [10, 64, 70])
@pytest.mark.parametrize("int8", [False, True])
def test_a_score_of_minus_infinity_hides_its_value(queries, keys, int8, backend):
    (q, k, v), _ = Case(queries, keys, 32, 32).arguments()
    k[:, 5] = -np.inf
    clean = es.attention(abs(q), k, v, int8=int8, backend=backend)
    v[:, 5, ::3] = np.nan
    assert np.isfinite(clean).all()
    assert_same_bits(es.attention(abs(q), k, v, int8=int8, backend=backend), clean)


@pytest.mark.parametrize("queries", [2, 50])
@pytest.mark.parametrize("operand", [1, 2])
def test_a_nan_reaches_only_the_queries_that_see_it(queries, operand, backend):
    operands, _ = Case(queries).arguments()
    clean = es.attention(*operands, causal=True, backend=backend)
    operands[operand][0, -1] = np.nan
    clean[0, -1] = np.nan
    assert np.array_equal(es.attention(*operands, causal=True, backend=backend), clean, equal_nan=True)


@KINDS
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bias_without_a_distribution_gives_nan(queries, dtype, poison, backend):
    operands, _ = Case(queries, types=(dtype,) * 3).arguments()
    bias = np.zeros((2, 1, 70), np.float32)
    bias[1, 0, 5] = poison
    y = es.attention(*operands, bias=bias, dtype="float32", backend=backend)
    assert np.isfinite(y[0]).all() and np.isnan(y[1]).all()


@KINDS
def test_the_lowest_finite_bias_excludes_nothing(queries, dtype, backend):
    (q, k, v), _ = Case(queries, types=(dtype,) * 3).arguments()
    lowest = np.finfo(np.float32).min
    assert_attention(es.attention(q, k, v, bias=np.float32(lowest), backend=backend), q, k, v, beta=0.0)
    y = es.attention(q, k, v, bias=np.where(np.arange(70) > 66, 0, lowest).astype(np.float32), backend=backend)
    assert_attention(y, q, k[:, 67:], v[:, 67:])


@pytest.mark.parametrize("queries", [1, 400])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_threads_change_no_bit(queries, dtype, cpu_backend):
    operands, options = Case(queries, 3000, heads=6, types=(dtype,) * 3, causal=True).arguments()
    alone = es.attention(*operands, **options, dtype="float32", backend=cpu_backend)
    assert_same_bits(es.attention(*operands, **options, dtype="float32", backend=cpu_backend, threads=3), alone)


def attend(values, queries=1, scores=None, dtype="float32", **options):
    v = np.array(values, dtype)[..., None]
    k = np.zeros_like(v) if scores is None else np.array(scores, dtype)[..., None]
    return es.attention(np.ones((queries, 1), dtype), k, v, **options).ravel().tolist()


@pytest.mark.parametrize("queries", [1, 20])
def test_known_answers(queries, backend):
    on = {"queries": queries, "backend": backend}
    assert attend([2, 4, np.nan], mask=[1, 1, 0], **on) == [3] * queries
    assert attend([2, 4], scores=[-1e5, -1e5], **on) == [3] * queries
    assert attend([2, 4], mask=False, **on) == attend([2, 4], bias=-np.inf, **on) == attend([], **on) == [0] * queries
    assert attend([1] * 1024 + [7], mask=np.arange(1025) == 1024, **on) == [7] * queries
    assert attend([100] * 4096, dtype="float16", **on) == [100] * queries


def test_causal_aligns_the_ends(backend):
    assert attend([1, 2, 3, 6], 2, causal=True, backend=backend) == pytest.approx([2, 3], rel=1e-7)
    assert attend([5], 3, causal=True, backend=backend) == [0, 0, 5]


def test_neighbouring_heads_share_a_key_head(backend):
    q, k, v = np.ones((4, 1, 1)), np.ones((2, 1, 1)), np.reshape([10.0, 20.0], (2, 1, 1))
    assert es.attention(q, k, v, backend=backend).ravel().tolist() == [10, 10, 20, 20]


@pytest.mark.parametrize("queries", [1, 20])
def test_a_query_with_no_key_gives_the_zero_point(queries, backend):
    operands, _ = Case(queries, types=("int8",) * 3, zero_points=(0, 0, 17)).arguments()
    assert (es.attention(*operands, mask=False, backend=backend).data == 17).all()


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize(("k", "beta"), [(-1e19, 0.5), (1e19, 1e-24)])
def test_only_z_must_be_finite_and_not_the_bare_product(queries, k, beta, backend):
    q, v = np.full((queries, 4), 1e19, np.float32), np.float32([[1], [2], [3], [4]])
    assert (es.attention(q, np.full((4, 4), k, np.float32), v, beta=beta, backend=backend) == 2.5).all()


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("keys", [2, 2000])
def test_an_infinite_value_gives_nan(queries, keys, backend):
    assert np.isnan(attend([np.inf] + [1] * keys, queries, backend=backend)).all()


@KINDS
def test_a_float64_bias_keeps_the_kernel_and_stays_finite(queries, dtype, backend):
    operands, options = Case(queries, types=(dtype,) * 3, bias="full").arguments()
    plans = [es.plan(es.attention, *operands, bias=np.zeros(1, each), backend=backend) for each in ("f4", "f8")]
    assert plans[0].kernel == plans[1].kernel
    assert_attention(plans[1](*operands, bias=options["bias"].astype(np.float64)), *operands, **options)
    assert_attention(plans[1](*operands, bias=-1e300), *operands, beta=0.0)
