"""`int8=True`, against float64 and against itself. It needs only NumPy, so it also runs under emulators."""

from functools import partial

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.attention import ROUNDED, Case, assert_rounded_attention, exact, relative_error
from tests.support.tensors import assert_same_bits

PLAIN = Case(70, 150, 32, 32)


@pytest.fixture
def attend(cpu_backend):
    return lambda *operands, **options: es.attention(*operands, **options, int8=True, backend=cpu_backend)


def normal(queries=70, keys=150, depth=64):
    random = np.random.default_rng([queries, keys, depth])
    return [random.standard_normal((2, tokens, depth), np.float32) for tokens in (queries, keys, keys)]


@pytest.mark.parametrize("group", ROUNDED)
def test_the_table(group, attend):
    for case in ROUNDED[group]:
        operands, options = case.arguments()
        y = attend(*operands, **options, dtype="float32")
        assert_rounded_attention(y, *operands, **options)
        assert relative_error(y, exact(*operands, **options)[0]) < 0.03, case  # its scores spread more than normal


@pytest.mark.parametrize("depth", [16, 20, 32, 64, 80, 96, 128, 512])
def test_the_error_on_normal_data(depth, attend):
    operands = normal(depth=depth)
    assert relative_error(attend(*operands), exact(*operands)[0]) < 0.014


def test_the_error_where_the_scores_spread_twice_as_far(attend):
    operands = [1.4 * x for x in normal(200, 1500)]
    assert relative_error(attend(*operands), exact(*operands)[0]) < 0.02


def test_it_rounds_wherever_stored_bytes_have_dot_products(attend, cpu_backend):
    operands = normal()
    in_bytes = [es.quantize(x, "int8") for x in operands]
    has_dots = "_dots_" in es.plan(es.attention, *in_bytes, backend=cpu_backend).kernel
    assert ("rounded" in es.plan(es.attention, *operands, int8=True, backend=cpu_backend).kernel) == has_dots
    assert np.array_equal(attend(*operands), es.attention(*operands, backend=cpu_backend)) != has_dots
    assert_same_bits(attend(*in_bytes), es.attention(*in_bytes, backend=cpu_backend))


@pytest.mark.parametrize("shape", [(1, 150, 64), (39, 150, 64), (70, 39, 64), (63, 150, 16), (70, 150, 8)])
def test_floats_serve_where_they_are_as_quick(shape, attend, cpu_backend):
    operands = normal(*shape)
    assert_same_bits(attend(*operands), es.attention(*operands, backend=cpu_backend))


@pytest.mark.parametrize("depth", [32, 64, 80])
@pytest.mark.parametrize("kind", ["outlier", "offset"])
def test_keys_with_an_outlier_channel_or_an_offset(depth, kind, attend):
    q, k, v = normal(depth=depth)
    if kind == "outlier":
        q[..., 5], k[..., 5] = 0, 35
    else:  # which a rotation without signs would gather in one channel
        q, k = q - q.mean(-1, keepdims=True), k + 4
    assert relative_error(attend(q, k, v), exact(q, k, v)[0]) < (0.055 if kind == "outlier" else 0.045)


@pytest.mark.parametrize("depth", [16, 32, 64, 96, 512])
def test_no_sum_overflows_where_a_query_equals_a_key(depth, attend):
    """Sparse rows are flat once rotated, so their products are the largest."""
    random = np.random.default_rng(depth)
    spikes = np.eye(depth)[random.permutation(depth)[:16]]
    rows = np.concatenate([spikes, -spikes, random.choice([-1, 1], (32, depth)), np.ones((1, depth))])
    rows = (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)
    v = np.eye(len(rows), dtype=np.float32)
    np.testing.assert_allclose(attend(rows, rows, v, beta=2.0), exact(rows, rows, v, 2.0)[0], rtol=0.05)


@pytest.mark.parametrize("value", [3, -3])
def test_no_sum_overflows_where_all_weights_and_values_are_the_largest(value, attend):
    q, k, v = normal()
    np.testing.assert_allclose(attend(0 * q, k, np.full_like(v, value)), value, rtol=2e-4)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, 3e38, 1e9, 1e-30, 0])
@pytest.mark.parametrize("how", ["mask", "bias", "causal", "beside padding"])
def test_an_excluded_key_changes_no_bit_whatever_it_holds(poison, how, attend):
    (q, k, v), _ = PLAIN.arguments()
    hidden = np.arange(150) >= 120 if how == "causal" else np.arange(150) % 7 == 3
    keep = ~hidden | (np.arange(70) >= 40)[:, None]  # the first 40 queries exclude them
    options = {
        "mask": {"mask": keep},
        "bias": {"bias": np.where(keep, 0, -np.inf).astype(np.float32)},
        "causal": {"causal": True},
        "beside padding": {"mask": keep, "bias": np.float32(np.arange(150) > 90) * -10000},
    }[how]
    clean = attend(q, k, v, **options)
    k[:, hidden] = v[:, hidden] = poison
    assert_same_bits(attend(q, k, v, **options)[:, :40], clean[:, :40])


def test_no_head_batch_entry_or_thread_changes_a_bit(attend):
    (q, k, v), _ = Case(500, 100, 32, 32, batch=(2,)).arguments()
    alone = attend(q[0, 1], k[0, 1], v[0, 1])
    q[1], k[0, 0], v[1] = np.nan, 1e20, np.inf
    assert_same_bits(attend(q, k, v, threads=3)[0, 1], alone)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operand", [0, 1, 2])
def test_infinities_and_nan_do_what_they_do_in_floats(operand, poison, attend):
    operands = normal()
    operands[operand][0, 66, 9] = poison
    y, wanted = attend(*operands), es.attention(*operands, backend="reference")
    finite = np.isfinite(wanted)
    assert not finite.all() and np.array_equal(np.isnan(y), ~finite)
    assert relative_error(y[finite], wanted[finite]) < 0.02


@pytest.mark.parametrize("size", [1e-30, 1e-13, 3e-13, 1e-9, 1e9, 3e11, 1e30])
def test_tiny_and_huge_magnitudes(size, attend):
    q, k, v = normal()
    wanted = exact(q, k, v)[0]
    assert relative_error(attend(q * size, k / size, v), wanted) < 0.02
    assert relative_error(attend(q, k, v * size), wanted * size) < 0.02


def test_each_row_has_its_own_scale(attend):
    q, k, v = normal()
    q[:, 1], k[:, 2], v[:, 3] = 0, 0, 0
    v[:, 4] *= 1e6
    k[:, 5] *= 1e3
    bias = np.zeros(150, np.float32)
    bias[4], bias[5] = -14, -9000  # so each counts for little
    y, wanted = attend(q, k, v, bias=bias), exact(q, k, v, bias=bias)[0]
    assert relative_error(y, wanted) < 0.02
    assert not attend(q, k, 0 * v).any() and not attend(q, k, v, mask=False).any()


def test_a_long_flat_tail_is_not_lost_beside_one_high_score(attend):
    q, k, v = np.zeros((64, 16), np.float32), np.zeros((20_000, 16), np.float32), np.ones((20_000, 16), np.float32)
    bias = np.zeros(20_000, np.float32)
    bias[0], v[0] = 12, -1
    np.testing.assert_allclose(attend(q, k, v, bias=bias), exact(q, k, v, bias=bias)[0], atol=0.001)


def test_the_error_of_very_short_queries_over_many_keys(cpu_backend):
    rng = np.random.default_rng(1)
    q, k, v = (rng.standard_normal(shape, np.float32) for shape in ((64, 2), (20000, 2), (20000, 32)))
    y, exact = es.attention(q, k, v, int8=True, backend=cpu_backend), es.attention(q, k, v, backend="reference")
    assert np.linalg.norm(y - exact) < 0.014 * np.linalg.norm(exact)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_the_bias_of_an_excluded_key_changes_no_bit(int8, causal, cpu_backend):
    rng = np.random.default_rng(0)
    q, k, v = rng.standard_normal((3, 200, 64), np.float32)
    mask, bias = np.arange(200) >= 30, np.tile(rng.standard_normal(200, np.float32), (200, 1))
    excluded = ~(mask & np.tri(200, k=0 if causal else 200, dtype=bool))
    attend = partial(es.attention, q, k, v, mask=mask, causal=causal, int8=int8, backend=cpu_backend)
    for others in (rng.standard_normal(bias.shape, np.float32), np.float32(-10000), np.float32(np.nan)):
        np.testing.assert_array_equal(attend(bias=np.where(excluded, others, bias)), attend(bias=bias))
