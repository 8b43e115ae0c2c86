"""Attention's arguments, views and plans. They need only NumPy."""

import pickle
import tracemalloc

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.runtime import calls
from tests.support.attention import Case, assert_attention
from tests.support.tensors import assert_same_bits, misaligned, read_only, with_data

(Q, K, V), _ = Case(5, 7, 8, 6, heads=4).arguments()
BYTES, _ = Case(5, 7, 8, 6, heads=4, types=("int8",) * 3, zero_points=(1, 2, 3)).arguments()

VIEWS = {
    "tokens first": lambda x: np.ascontiguousarray(x.swapaxes(0, 1)).swapaxes(0, 1),
    "slice": lambda x: np.pad(x, 3)[3:-3, 3:-3, 3:-3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "misaligned": lambda x: misaligned(x, 1),
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("queries", [1, 30])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_any_view_gives_the_same_bits(view, queries, dtype, cpu_backend):
    operands, _ = Case(queries, types=(dtype,) * 3).arguments()
    expected = es.attention(*operands, dtype="float32", backend=cpu_backend)
    viewed, out = [with_data(x, view(x.data if dtype == "int8" else x)) for x in operands], view(expected * 0)
    es.attention(*viewed, out=out, backend=cpu_backend)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("view", list(VIEWS.values())[:4], ids=list(VIEWS)[:4])
def test_views_and_masks_cost_no_copy_and_the_scores_no_memory(view):
    q, k, v, out = (view(np.ones((2, 4000, 64), np.float32)) for _ in range(4))
    mask = np.broadcast_to(np.arange(4000) < 100, (2, 4000, 4000))
    tracemalloc.start()
    es.attention(q, k, v, mask=mask, out=out)
    es.plan(es.attention, q, k, v).bind(q, k, v, mask=mask, out=out)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < q.nbytes and np.allclose(out, 1)


@pytest.mark.parametrize("operands", [(Q, K, V), BYTES, (Q, *BYTES[1:])])
def test_growing_lengths_plan_once(operands, monkeypatch):
    q, k, v = operands
    es.attention(q, k, v, causal=True, mask=np.ones(7, int), bias=Q[0, 0, :7])
    monkeypatch.setattr(calls, "cached_plan", None)
    for n in range(1, 7):
        views, options = (q[:, :n], k[:, :n], v[:, :n]), {"mask": np.arange(n) + 1, "bias": Q[0, 0, :n]}
        assert_attention(es.attention(*views, causal=True, **options), *views, causal=True, **options)


def test_other_depths_and_scales_get_plans_of_their_own():
    for depth, scale in ((8, 0.1), (4, 0.1), (4, 0.2), (8, 0.1)):
        q, (k, v) = Q[..., :depth], (es.QTensor(x.data[..., :depth], scale) for x in BYTES[1:])
        assert_attention(es.attention(q, k, v), q, k, v)


def test_a_plan_takes_any_lengths_and_a_bound_call_reads_again(backend):
    infos = [es.TensorInfo((x.shape[0], None, x.shape[2]), "float32") for x in (Q, K, V)]
    plan = pickle.loads(pickle.dumps(es.plan(es.attention, *infos, causal=True, backend=backend)))
    assert plan.outputs == (es.TensorInfo((4, None, 6), "float32"),)
    assert_attention(
        plan(Q[:, :2], K[:, :3], V[:, :3], bias=Q[0, 0, :3]),
        Q[:, :2],
        K[:, :3],
        V[:, :3],
        causal=True,
        bias=Q[0, 0, :3],
    )
    v, mask = V.copy(), np.ones(7, bool)
    step = plan.bind(Q, K, v, mask=mask)
    v *= 2
    mask[1] = False
    assert_attention(step(), Q, K, v, causal=True, mask=mask)
    for wrong, word in (((Q[:2], K, V), "q is"), ((Q, K[:1], V[:1]), "k is"), ((Q, K, V[:, 1:]), "v has shape")):
        with pytest.raises(es.ArgumentError, match=word):
            plan(*wrong)


def test_the_result_has_the_type_of_q_and_the_quantization_of_v():
    y = es.attention(*BYTES)
    assert (y.dtype, y.scale, y.zero_point) == ("int8", BYTES[2].scale, 3)
    assert es.attention(*BYTES, dtype="uint8").zero_point == 131
    assert es.attention(Q, *BYTES[1:]).dtype == "float32"
    assert_attention(es.attention(Q, K, V, dtype="uint8", scale=0.01, zero_point=9), Q, K, V)
    out = es.QTensor(np.zeros(y.shape, np.int8), 0.001, -5)
    assert es.attention(*BYTES, out=out) is out
    assert_attention(out, *BYTES)
    assert_same_bits(es.attention(*BYTES, out=out.data), y)


def test_empty_tensors(backend):
    assert es.attention(Q[:, :0], K, V, backend=backend).shape == (4, 0, 6)
    assert es.attention(Q[:0], K[:0], V[:0], backend=backend).shape == (0, 5, 6)
    assert (es.attention(Q, K[:, :0], V[:, :0], mask=np.ones(0, bool), backend=backend) == 0).all()


DEEP = np.zeros((2, 7, 513), np.float32)
BAD = [
    ({"q": Q[:3]}, "k has 2 heads"),
    ({"q": Q[..., :7]}, "k has the depth 8"),
    ({"q": Q[0, 0]}, "q has shape"),
    ({"q": Q[None]}, "k has shape"),
    ({"q": np.stack([Q, Q]), "k": K[None], "v": V[None]}, "k has shape"),
    ({"v": V[:, :6]}, "v has shape"),
    ({"v": V[:1]}, "v has shape"),
    ({"v": DEEP}, "v has the depth 513"),
    ({"q": DEEP, "k": DEEP}, "q has the depth 513"),
    ({"q": Q[..., :0], "k": K[..., :0]}, "q has the depth 0"),
    ({"k": BYTES[1].data}, "k is bare int8"),
    ({"k": es.quantize(K, "int16")}, "k must be"),
    ({"v": es.quantize(V, "int8", channel_axis=0)}, "v must be"),
    ({"mask": np.ones((5, 8), bool)}, "mask has shape"),
    ({"mask": np.ones((1, 1, 1, 1), bool)}, "mask has shape"),
    ({"mask": np.ones((5, 7), np.float32)}, "bias"),
    ({"bias": np.ones((2, 5, 7), np.float32)}, "bias has shape"),
    ({"scale": 0.125}, "pass beta"),
    ({"beta": np.nan}, "beta"),
    ({"causal": np.ones((5, 7), bool)}, "causal"),
    ({"dtype": "int8", "out": None}, "v has no scale"),
    ({"dtype": "int16", "scale": 1, "out": None}, "the result must be"),
    ({"out": np.zeros((4, 5, 8), np.float32)}, "out has shape"),
    ({"out": read_only(np.zeros((4, 5, 6), np.float32))}, "out is read-only"),
    ({"out": Q[..., :6]}, "out shares memory"),
    ({"out": np.lib.stride_tricks.as_strided(np.zeros(200, np.float32), (4, 5, 6), (120, 4, 4))}, "out is a view"),
]


@pytest.mark.parametrize(("changes", "words"), BAD, ids=[words for _, words in BAD])
def test_bad_input_is_named_and_nothing_is_written(changes, words):
    good = {"q": Q, "k": K, "v": V, "out": np.zeros((4, 5, 6), np.float32)}
    es.attention(**good), es.attention(**good, bias=Q[0, 0, :7])  # so that the direct call meets it first
    arguments = {**good, **changes}
    good["out"][...] = 7
    before = np.copy(arguments["out"])
    with pytest.raises(es.ArgumentError, match=words):
        es.attention(**arguments)
    assert np.array_equal(arguments["out"], before)


def test_out_may_lie_between_the_operands(backend):
    packed = np.random.default_rng(0).normal(size=(3, 4, 4)).astype(np.float32)
    q, k, v, out = packed.swapaxes(0, 1)
    assert_attention(es.attention(q, k, v, out=out, backend=backend), q, k, v)


def test_a_mask_of_a_higher_rank_is_refused_on_a_later_call_too():
    es.attention(Q[0], K[0], V[0])
    with pytest.raises(es.ArgumentError, match="mask has shape"):
        es.attention(Q[0], K[0], V[0], mask=np.ones((1, 5, 7), bool))
