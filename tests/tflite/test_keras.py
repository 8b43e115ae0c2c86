"""Attention as Keras writes it: transposed scores, low fills, and weights that are cleared."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite.interpreter import describe_interpreter
from tests.support.shared import shared_path
from tests.support.skips import skip_unavailable
from tests.tflite.chains import Model
from tests.tflite.layers import error
from tests.tflite.support import interpreter, invoke
from tests.tflite.test_attention import assert_exact, normal

SWAP = [0, 1, 3, 2]


@pytest.mark.parametrize("name", ["causal_f32", "padding_f32", "dropout_f32", "dropout_int8"])
def test_converted_blocks_are_fused(name):
    if not describe_interpreter().startswith("ai-edge-litert"):
        skip_unavailable("LiteRT, whose operators these models need")
    path = shared_path(f"models/keras_{name}.tflite")
    assert len(es.accelerate(path).fused) == 1
    x = normal(1, 256, 128).astype("f")
    x[:, 200:] = 0
    (alone,), (ours,), (rounded,) = (
        invoke(interpreter(path.read_bytes(), options), x) for options in (None, {}, {"int8": True})
    )
    if name.endswith("int8"):  # the interpreter's own weights have only 8 bits
        assert error(ours, alone) < 0.15 and (rounded == ours).all()
    else:
        assert error(ours, alone) < 1e-5 < error(rounded, alone) < 0.05


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("adjoints", [(False, False), (False, True), (True, False), (True, True)])
def test_transposed_scores(dtype, adjoints, decided):
    m = Model(dtype)
    k = m.input(normal(2, 3, *((8, 30) if adjoints[0] else (30, 8))))
    q = m.input(normal(2, 1, *((21, 8) if adjoints[1] else (8, 21))))
    scores = m.transpose(m.arithmetic("mul", m.matmul(k, q, adjoints), m.constant(0.5)), SWAP)
    y = m.matmul(m.softmax(m.arithmetic("add", scores, m.input(normal(21, 30)))), m.input(normal(2, 3, 30, 5)))
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    assert_exact(result, m, y)


def masked(mask, *, fill=-1e9, clears=False, constant=False, inverted=False, change=lambda q, k, v: None, queries=20):
    m, arrays = Model(), [normal(2, 3, tokens, 8, seed=seed) for seed, tokens in enumerate((queries, 24, 24))]
    change(*arrays)
    q, k, v = map(m.input, arrays)
    condition = (m.constant if constant else m.input)(mask ^ inverted)

    def select(x, number):
        return m.select(condition, *[x, m.constant(number)][:: -1 if inverted else 1])

    weights = m.softmax(select(m.transpose(m.matmul(k, q, (False, True)), SWAP), fill), 0.5)
    return m, m.matmul(select(weights, 0.0) if clears else weights, v)


def _changed(mask, *place):
    mask = np.broadcast_to(mask, (2, 3, 20, 24)).copy()
    mask[place] ^= True
    return mask


CAUSAL = np.tri(20, 24, 4, bool)
MASKS = {
    "causal": CAUSAL,
    "causal for each head": np.broadcast_to(CAUSAL, (1, 3, 20, 24)),
    "causal from the first key": np.tri(20, 24, 0, bool),
    "one more key": _changed(CAUSAL, 1, 2, 3, 23),
    "one key fewer": _changed(CAUSAL, 1, 2, 19, 0),
    "padded keys": (np.arange(24) < [[17], [24]]).reshape(2, 1, 1, 24),
    "padded queries": (np.arange(20) < 15)[:, None],
    "both padded": (np.arange(20) < 15)[:, None] & (np.arange(24) < 15),
}


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("clears", [False, True])
def test_low_fills(name, clears):
    for constant, inverted in np.ndindex(2, 2):
        m, y = masked(MASKS[name], clears=clears, constant=constant, inverted=bool(inverted))
        loaded = interpreter(m.serialize(y), {"all_nodes": True})
        for _ in range(2):
            assert_exact(invoke(loaded, *m.feeds)[0], m, y)


def _outweigh_the_fill(q, k, v):
    q[1, 2, 3], k[1, 2] = -1e9, abs(k[1, 2]) + 1


EXTREMES = {
    "scores below the fill": _outweigh_the_fill,
    "NaN in a masked key": lambda q, k, v: k[0, 1, 23].fill(np.nan),
    "NaN in a query": lambda q, k, v: q[0, 1, 2::15].fill(np.nan),
    "an infinite masked value": lambda q, k, v: v[1, 0, 23, :2].fill(np.inf),
}


@np.errstate(all="ignore")
@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize("mask, clears", [("causal", False), ("padded keys", True), ("both padded", True)])
def test_a_fill_still_excludes_nothing(name, mask, clears, decided):
    m, y = masked(MASKS[mask], clears=clears, change=EXTREMES[name])
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    assert_exact(result, m, y)


@pytest.mark.parametrize("fill", [-3.0, -1e9])
@pytest.mark.parametrize("constant", [False, True])
def test_a_mask_is_read_again_when_it_changes_or_its_chain_is_resized(fill, constant):
    first = np.arange(24) % 3 > 0 if constant else CAUSAL
    m, y = masked(first, fill=fill, constant=constant)
    loaded = interpreter(m.serialize(y), {"all_nodes": True})
    for queries, mask in (20, CAUSAL), (20, ~CAUSAL), (1, CAUSAL[:1]), (20, CAUSAL):
        m, y = masked(first if constant else mask, fill=fill, constant=constant, queries=queries)
        for details, array in zip(loaded.get_input_details(), m.feeds):
            loaded.resize_tensor_input(details["index"], array.shape)
        loaded.allocate_tensors()
        assert_exact(invoke(loaded, *m.feeds)[0], m, y)


def _cleared(m, scores, fill=-1e9, cleared=0.0, other=False, bias=False):
    mask = m.input(np.tri(20, 20, 0, bool))
    scores = m.select(mask, scores, m.constant(fill))
    weights = m.softmax(m.arithmetic("add", scores, m.input(normal(20))) if bias else scores)
    return m.select(m.input(np.tri(20, 20, -1, bool)) if other else mask, weights, m.constant(cleared))


NEAR_MISSES = {
    "moves their heads": lambda m, s: m.softmax(m.transpose(s, [1, 0, 2, 3])),
    "after a mask": lambda m, s: m.softmax(m.transpose(m.arithmetic("add", s, m.input(normal(20))), SWAP)),
    "go straight": lambda m, s: _cleared(m, s, cleared=0.5),
    "-1e8 or less": lambda m, s: _cleared(m, s, fill=-5.0),
    "clears its weights": lambda m, s: _cleared(m, s, other=True),
    "and not just where": lambda m, s: _cleared(m, s, bias=True),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_a_near_miss_is_not_fused_and_says_why(reason, decided):
    m = Model()
    q, k, v = (m.input(normal(2, 2, 20, 8, seed=seed)) for seed in range(3))
    y = m.matmul(NEAR_MISSES[reason](m, m.matmul(q, k, (False, True))), v)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("not fused") and reason in decisions
    np.testing.assert_allclose(result, y.value, atol=2e-5)
