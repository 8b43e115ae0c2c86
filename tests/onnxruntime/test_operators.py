"""The stored form of our operators, written by hand, against float64."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import edgesoftmax as es
from tests.support.attention import Case, assert_attention
from tests.support.contract import assert_contract

from .support import Builder, normal, run, session
from .test_facts import facts_of

OURS = {"domain": "edgesoftmax.onnxruntime", "version": 2}
NEWEST = {**OURS, "version": 3}


def steps(name, x):
    return {f"{name}_scale": x.scale, f"{name}_zero_point": x.zero_point} if isinstance(x, es.QTensor) else {}


def stored(x):
    return x.data if isinstance(x, es.QTensor) else x


@pytest.mark.parametrize("types", [("float32",) * 3, ("int8", "uint8", "int8"), ("float32", "int8", "int8")])
@pytest.mark.parametrize("queries", [1, 50, 401])
def test_attention_keeps_its_bound_and_threads_change_no_bit(types, queries):
    operands, options = Case(
        queries, 300, heads=6, batch=(2,), types=types, zero_points=(3, -9, 5), bias="padding"
    ).arguments()
    operands = [es.QTensor(x.data, 1 / 32, x.zero_point) if isinstance(x, es.QTensor) else x for x in operands]
    b = Builder()
    inputs = [b.input(np.ascontiguousarray(stored(x).swapaxes(1, 2))) for x in operands]
    attributes = {f"{name}_axes": [0, 2, 1, 3] for name in "qkvy"}
    for name, x in zip("qkv", operands):
        attributes |= steps(name, x)
    model = b.model(b.EdgeAttention(*inputs, b.input(options["bias"]), beta=0.25, **attributes, **OURS))
    (y,) = run(model, b.feeds)
    assert_attention(y.swapaxes(1, 2), *operands, **options)
    shared = session(model, threads=3)
    with ThreadPoolExecutor(3) as pool:
        for (again,) in pool.map(lambda _: shared.run(None, b.feeds), range(3)):
            np.testing.assert_array_equal(again, y)


@pytest.mark.parametrize("causal", [1, 2])
@pytest.mark.parametrize("queries, keys", [(1, 9), (9, 1), (250, 250), (250, 300), (250, 70)])
def test_causal_attention_lines_up_its_first_or_its_last_query(queries, keys, causal):
    q, k, v = normal(2, 4, queries, 8), normal(2, 2, keys, 8, seed=1), normal(2, 2, keys, 5)
    kept, b = normal(2, 1, 1, keys) > -1, Builder()
    inputs = *map(b.input, (q, k, v)), "", b.input(kept)
    (y,) = run(b.model(b.EdgeAttention(*inputs, beta=0.5, excludes=1, causal=causal, **NEWEST)), b.feeds, threads=2)
    assert_attention(y, q, k, v, beta=0.5, mask=kept & np.tri(queries, keys, (keys - queries) * (causal - 1), bool))


@pytest.mark.parametrize("tokens, depth", [(64, 32), (500, 64)])
@pytest.mark.parametrize(
    "attributes",
    [{}, {"clears_nans": 1}, {"score_high": 2.0, "weight_high": 0.6}, {"excludes": 1, "causal": 2}],
    ids=str,
)
def test_attention_in_8_bits_is_near_floats_and_threads_change_no_bit(attributes, tokens, depth):
    def result(int8, threads=1):
        b = Builder()
        inputs = [b.input(normal(2, 2, tokens, depth, seed=seed)) for seed in range(3)]
        padding = np.where(np.arange(tokens) < np.reshape([tokens, 45], (2, 1, 1, 1)), 0, -1e4).astype("f")
        y = b.EdgeAttention(*inputs, b.input(padding), beta=depth**-0.5, int8=int8, **attributes, **NEWEST)
        return run(b.model(y), b.feeds, threads=threads)[0]

    exact, rounded = result(0), result(1)
    for entry in 0, 1:  # an error of 0 would show that it kept to floats
        assert 0.001 < np.linalg.norm(rounded[entry] - exact[entry]) / np.linalg.norm(exact[entry]) < 0.02
    np.testing.assert_array_equal(result(1, threads=3), rounded)


@pytest.mark.parametrize(
    "shapes, axes",
    [
        ([(2, 5, 6, 4), (2, 7, 2, 4), (2, 7, 2, 3)], {f"{name}_axes": [0, 2, 1, 3] for name in "qkvy"}),
        ([(1, 5, 4), (2, 3, 4, 7), (7, 3)], {"k_axes": [0, 1, 3, 2]}),
        ([(1, 4), (7, 4), (7, 3), (2, 5, 7)], {}),
    ],
)
def test_shapes_are_followed_through_attention(shapes, axes):
    b = Builder()
    model = b.model(b.EdgeAttention(*(b.input(normal(*shape)) for shape in shapes), beta=1.0, **axes, **OURS))
    assert facts_of(model) == [(onnx.TensorProto.FLOAT, run(model, b.feeds)[0].shape)]


@pytest.mark.parametrize("op, name", [("EdgeSoftmax", "softmax"), ("EdgeLogSoftmax", "log_softmax")])
@pytest.mark.parametrize("shape", [(7,), (300, 257), (3, 40000), (0, 5), (5, 0), (2, *[1] * 12, 3, 5)])
def test_the_softmaxes_keep_their_contract(op, name, shape):
    reals = normal(*shape) * 3
    for x in reals, es.quantize(reals, "int8", 1 / 16, 3):
        b, like = Builder(), getattr(es, name)(x)
        model = b.model(getattr(b, op)(b.input(stored(x)), beta=0.5, **steps("x", x), **steps("y", like), **OURS))
        (y,) = run(model, b.feeds, threads=2)
        assert_contract(y if x is reals else es.QTensor(y, like.scale, like.zero_point), x, name, beta=0.5)


X = normal(2, 3, 4)


@pytest.mark.parametrize(
    "inputs, changes, message",
    [
        ([X, X, X], {"version": 4}, "use a newer edgesoftmax"),
        ([X, X, X], {"version": 3, "int8": 1.0}, "as ints"),
        ([X, X, X], {"version": 3, "excludes": 1, "causal": 3}, "from 0 to 2"),
        ([X, X, X], {"version": 3, "causal": 1}, "causal needs excludes"),
        ([X, X, X], {"version": 3, "excludes": 1, "score_low": 0.0}, "cannot go with a limit"),
        ([X, X, X], {"score_high": 2}, "as floats"),
        ([X, X, X], {"product_low": 2.0, "product_high": 1.0}, "low"),
        ([X, X, X], {"score_low": float("nan")}, "low"),
        ([X, X, X], {"beta": 1}, "needs the attribute beta"),
        ([X, X, X], {"beta": float("nan")}, "beta"),
        ([X, X, X], {"q_axes": [0, 1, 1]}, "each axis once"),
        ([X, X, X], {"y_axes": [0, -1, 1]}, "each axis once"),
        ([X, X, X], {"k_axes": list(range(40))}, "more than 12 axes"),
        ([X, X, X], {"y_axes": [0, 2, 1]}, "keep the last axis"),
        ([X, X, X], {"q_zero_point": 2**40}, "zero point"),
        ([X, X.astype("i1"), X], {}, "scale"),
        ([X, X.astype("f8"), X], {}, "float32, int8 and uint8"),
        ([X[0, 0], X, X], {}, "two axes"),
        ([X.reshape((1,) * 10 + X.shape), X, X], {}, "more than 12 axes"),
        ([X, normal(2, 3, 5), X], {}, "differ in depth"),
        ([X, X, normal(2, 5, 4)], {}, "k and v differ"),
        ([normal(3, 3, 4), X, X], {}, "leading axes"),
        ([X, X, X, normal(5)], {}, "does not fit the scores"),
        ([X, X, X, None, np.ones(3, bool)], {}, "a mask needs a bias"),
        ([normal(2, 513)] * 3, {}, "512"),
    ],
)
def test_a_bad_node_is_an_error_of_the_runtime(inputs, changes, message):
    b = Builder()
    names = ["" if x is None else b.input(x) for x in inputs]
    model = b.model(b.EdgeAttention(*names, **{"beta": 1.0, **OURS, **changes}))
    with pytest.raises(Exception, match=f"edgesoftmax: EdgeAttention: .*{re.escape(message)}"):
        run(model, b.feeds)


def test_a_runtime_that_is_too_old_gets_a_message():
    """This stands in for 1.16: its table has the first function, and it has none of a later version."""
    messages, pointer = [], ctypes.c_void_p
    create_status = ctypes.CFUNCTYPE(pointer, ctypes.c_int, ctypes.c_char_p)(lambda _, text: messages.append(text) or 8)
    table, version = (pointer * 1)(ctypes.cast(create_status, pointer)), ctypes.create_string_buffer(b"1.16.3")
    get_api = ctypes.CFUNCTYPE(pointer, ctypes.c_uint32)(
        lambda wanted: ctypes.addressof(table) if wanted <= 16 else None
    )
    get_version = ctypes.CFUNCTYPE(pointer)(lambda: ctypes.addressof(version))
    base = (pointer * 2)(*(ctypes.cast(function, pointer) for function in (get_api, get_version)))
    assert ctypes.CDLL(es.onnxruntime_path()).RegisterCustomOps(None, base) == 8
    assert messages == [b"edgesoftmax: 1.16.3: this ONNX Runtime is too old; use 1.17 or later"]
