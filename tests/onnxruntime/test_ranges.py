"""A fused chain saturates where its nodes did, and does with infinities what they did."""

import numpy as np
import pytest
from onnx import TensorProto

from .support import Builder, accelerated, assert_same_meaning, normal, qkv, run

LOWEST = float(np.finfo(np.float32).min)


def saturating_chain(seed, rounds=True):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def draw():
        return random.random(pick((queries, keys), (2, 1, 1, keys), (3, queries, 1)))

    b, queries, keys = Builder(pick(11, 17), rounds), pick(1, 3, 20, 60), pick(1, 9, 70, 130)
    q, k, v = b.input(normal(2, 3, queries, 8)), *(b.input(normal(2, 3, keys, 8, seed=i)) for i in (1, 2))
    if pick(0, 0, 1):
        q, k, v = (b.rounded(x, pick(0.03, 0.004), np.int8(-5)) for x in (q, k, v))
    scores = b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2]))
    for _ in range(pick(1, 2, 3, 5)):
        step = pick("Mul", "Add", "Sub", "Where", "Relu", "Clip", "Clip", "pair", "pair")
        if step == "Mul":
            scores = b.Mul(scores, pick(0.5, 2.0, -1.5))
        elif step in ("Add", "Sub"):
            sign, places = 1 if step == "Add" else -1, draw()
            addend = np.where(places < 0.4, sign * pick(-np.inf, -np.inf, -20.0), 3 * places)
            scores = getattr(b, step)(scores, b.input(np.where(places > 0.99, pick(0, np.inf), addend).astype("f")))
        elif step == "Where":
            scores = b.Where(b.input(draw() < 0.6), scores, pick(-np.inf, LOWEST, -3.0, 1.0))
        elif step == "Relu":
            scores = b.Relu(scores)
        elif step == "Clip":
            scores = b.Clip(scores, *pick(("", 2.0), (-1.0,), (-5.1, 5.1), (0.5, 3.0), (-np.inf, -1.0)))
        else:
            scores = b.inner_pair(scores, pick(0.01, 0.1), pick(np.int8(0), np.uint8(0), np.uint8(200)))
    weights = b.Softmax(scores, axis=-1)
    return b.model(b.MatMul(b.Where(b.IsNaN(weights), 0.0, weights) if pick(0, 1) else weights, v)), b.feeds


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 5000), marks=pytest.mark.full)], ids=str)
def test_random_chains_with_clips_narrow_ranges_and_infinities(seeds, tmp_path):
    fused = 0
    for seed in seeds:
        model, feeds = saturating_chain(seed)
        _, report = accelerated(model, tmp_path)
        if not report.fused:
            assert "no clamp" in str(report) or "scores equal" in str(report), (seed, report)
            continue
        fused += 1
        tolerance = 0.003 if "int8" in report.fused[0].detail else 3e-5
        assert_same_meaning(model, feeds, tmp_path, saturating_chain(seed, rounds=False)[0], tolerance)
    assert fused > 0.8 * len(seeds)


@pytest.mark.parametrize("queries", [1, 60])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("place", ["q", "k", "hidden k", "v", "hidden v", "bias", "row of the bias"])
def test_a_special_value_spreads_as_it_did(place, special, guarded, queries, tmp_path):
    b, bias = Builder(), np.where(np.arange(140) < 64, normal(2, 1, 1, 140), -np.inf)
    q, k, v = b.input(normal(2, 3, queries, 8)), *(b.input(normal(2, 3, 140, 8, seed=i)) for i in (1, 2))
    weights = b.Softmax(b.Add(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), b.input(bias)))
    model = b.model(b.MatMul(b.Where(b.IsNaN(weights), 0.0, weights) if guarded else weights, v))
    if "bias" in place:
        bias[0, 0, 0, slice(None) if "row" in place else 5] = special
    else:
        b.feeds[{"q": q, "k": k, "v": v}[place[-1]]][0, 1, 100 if "hidden" in place else 0, 2] = special
    target, report = accelerated(model, tmp_path)
    (ours,), (theirs,) = run(target, b.feeds), run(model, b.feeds, optimized=False)
    assert report.fused
    np.testing.assert_allclose(ours, np.where(np.isinf(theirs), np.nan, theirs), atol=1e-5)  # as for any infinite sum


def test_a_query_without_keys_gives_zero_where_the_weights_are_quantized(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    weights = b.Softmax(b.Add(b.MatMul(q, k), b.input(np.where(np.tri(20, 24, -1), 0, -np.inf).astype("f"))))
    model = b.model(b.MatMul(b.rounded(weights, 1 / 256, np.int8(-128)), v))
    target, report = assert_same_meaning(model, b.feeds, tmp_path, tolerance=0.02)
    assert report.fused and not run(target, b.feeds)[0][:, :, 0].any()


@pytest.mark.parametrize("limits", [{"max": 2.0}, {"min": -1.0, "max": 1.0}])
def test_an_old_clip_has_its_limits_as_attributes(limits, tmp_path):
    b = Builder(9)
    q, k, v = qkv(b)
    model = b.model(b.MatMul(b.Softmax(b.Clip(b.MatMul(q, k), **limits), axis=3), v))
    assert assert_same_meaning(model, b.feeds, tmp_path)[1].fused


@pytest.mark.parametrize(
    "stored, low, high", [("INT4", -8, 7), ("UINT4", 0, 15), ("INT16", -32768, 32767), ("FLOAT8E4M3FN", None, None)]
)
def test_a_pair_saturates_at_the_ends_of_its_own_type(stored, low, high, tmp_path):
    def chain(saturate):
        b = Builder(21)
        q, k, v = qkv(b)
        return b.model(b.MatMul(b.Softmax(saturate(b, b.MatMul(q, k))), v)), b.feeds

    scale, code = 2 / (high or 448), getattr(TensorProto, stored)
    model, feeds = chain(lambda b, s: b.DequantizeLinear(b.QuantizeLinear(s, scale, output_dtype=code), scale))
    truth = chain(lambda b, s: b.Clip(s, low * scale, 2.0))[0] if high else None
    _, report = assert_same_meaning(model, feeds, tmp_path, truth)
    assert report.fused if high else "to integers" in report.left[0].detail


@pytest.mark.parametrize("second", [0.004, 0.03])
def test_the_pairs_round_the_operands_and_the_result_still_saturate(second, tmp_path):
    b, swap = Builder(), {"perm": [0, 2, 1, 3]}

    def transposed(x):
        return b.rounded(b.Transpose(b.rounded(x, 0.004, np.int8(9)), **swap), second, np.int8(9))

    q, k, v = (transposed(b.input(normal(2, 20, 3, 8, seed=i) + 0.5)) for i in range(3))
    y = b.MatMul(b.Softmax(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2]))), v)
    y = b.rounded(b.Transpose(b.rounded(y, 0.001, np.int8(0)), **swap), second / 4, np.int8(0))
    target, report = assert_same_meaning(b.model(y), b.feeds, tmp_path, tolerance=second / 2)
    assert report.fused and run(target, b.feeds)[0].max() == pytest.approx(0.127, abs=0.001)


@pytest.mark.parametrize("fill", [-1e4, -1e9, LOWEST / 2])
def test_a_range_that_a_mask_has_stretched_is_kept(fill, tmp_path):
    def chain(rounds):
        b = Builder(rounds=rounds)
        q, k, v = qkv(b)
        scores = b.Add(b.MatMul(q, k), b.input(np.where(np.arange(24) < 17, 0, fill).astype("f")))
        return b.model(b.MatMul(b.Softmax(b.inner_pair(scores, -fill / 255, np.int8(127))), v)), b.feeds

    assert assert_same_meaning(*chain(rounds=True), tmp_path, truth=chain(rounds=False)[0])[1].fused


@pytest.mark.parametrize("sign, zero_point", [(1.0, -128), (-1.0, 127)])
def test_a_relu_in_a_coarse_range_stays_at_zero(sign, zero_point, tmp_path):
    def chain(rounds):
        b = Builder(rounds=rounds)
        q, k, v = qkv(b)
        return b.model(
            b.MatMul(b.Softmax(b.Mul(b.inner_pair(b.MatMul(q, k), 4, np.int8(zero_point)), sign)), v)
        ), b.feeds

    assert assert_same_meaning(*chain(rounds=True), tmp_path, truth=chain(rounds=False)[0])[1].fused
