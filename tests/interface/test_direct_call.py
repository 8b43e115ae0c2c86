"""C reads NumPy's arrays itself for the everyday call, so it must pass over all that it cannot run as they are."""

import pickle

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.runtime import calls
from tests.support.contract import assert_contract
from tests.support.processes import run_python
from tests.support.tensors import assert_same_bits, read_only

X = np.random.default_rng(5).normal(0, 3, (2, 3, 6)).astype(np.float32)
ANY_BATCH = es.TensorInfo((None, None, 6), "float32")


def direct(plan):
    return lambda x, out: plan._direct((x,), out, None)


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize("example", [X, ANY_BATCH], ids=["fixed", "varying"])
@pytest.mark.parametrize("op", ["softmax", "logsumexp"])
def test_plain_arrays_take_it(op, example):
    call = direct(es.plan(getattr(es, op), example))
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (X, unaligned):
        result = call(x, None)
        assert_contract(result, X, op)
        out = np.zeros_like(result)
        assert call(x, out) is out and (out == result).all()


@pytest.mark.parametrize(
    "other",
    [
        np.asfortranarray(X),
        X[:, ::-1],
        np.broadcast_to(X[0], X.shape),
        X.astype(">f4"),
        X.view(np.int32),
        X.astype(np.float16),
        X[:1],
        X.reshape(3, 2, 6),
        X.reshape(2, 6, 3),
        X[..., None],
        X[0],
        np.zeros((), np.float32),
        X.view(Subclass),
        memoryview(X),
        X.tolist(),
        7,
    ],
)
def test_it_passes_over_any_other_input_or_output(other):
    call = direct(es.plan(es.softmax, ANY_BATCH))
    out, before = np.zeros_like(X), np.array(other)
    assert call(other, out) is None and not out.any()
    assert call(X.copy(), other) is None and (np.array(other) == before).all()


def test_it_passes_over_an_output_that_it_may_not_write():
    call = direct(es.plan(es.softmax, X))
    memory = np.zeros(X.size + 1, np.float32)
    assert call(memory[1:].reshape(X.shape), memory[:-1].reshape(X.shape)) is None and not memory.any()
    out = read_only(np.zeros_like(X))
    assert call(X, out) is None and not out.any()


@pytest.fixture
def general_calls(monkeypatch):
    """Counts the calls that no direct call took."""
    counted, prepare = [], es.Plan._prepare
    monkeypatch.setattr(es.Plan, "_prepare", lambda *args, **kwargs: counted.append(1) or prepare(*args, **kwargs))
    return counted


def test_masks_biases_and_several_operands_or_results_take_it(general_calls):
    q, targets = es.quantize(X, "int8"), np.zeros((2, 3), np.int64)
    for x in (X, q):
        for options in ({"mask": X > 0}, {"mask": (X > 0)[0, :, :1]}, {"mask": np.arange(6)}, {"bias": X[::-1, :1]}):
            es.plan(es.log_softmax, x)(x, **options)
            es.plan(es.top_k, x, 2)(x, **options)
            es.plan(es.cross_entropy, x, targets)(x, targets, **options)
    es.plan(es.softmax_grad, X, X)(X, X)
    es.plan(es.cross_entropy, X, targets)(X, targets.astype(np.longlong))
    assert not general_calls
    es.plan(es.softmax, X)(np.asfortranarray(X))
    assert general_calls


FUNCTIONS = {
    "softmax": lambda x, axis, **on: es.softmax(x, axis, mask=np.arange(x.shape[-1]) != 1, **on),
    "log_softmax": lambda x, axis, **on: es.log_softmax(es.QTensor(x.astype(np.int8), 0.3, 2), axis, **on),
    "logsumexp": lambda x, axis, **on: es.logsumexp(x, axis, bias=x[0], keepdims=True, **on),
    "integer mask": lambda x, axis, **on: es.softmax(x, axis, mask=np.arange(2 * x.shape[-1])[::2] % 3, **on),
    "broadcast mask": lambda x, axis, **on: es.softmax(x, axis, mask=np.broadcast_to(x.argsort()[0], x.shape), **on),
    "unpickled": lambda x, axis, **on: es.softmax(pickle.loads(pickle.dumps(x)), axis, **on),
    "one target": lambda x, axis, **on: es.cross_entropy(x[0, 0], 1, **on),
    "top_k": lambda x, axis, **on: es.top_k(x, 2, axis, **on),
    "cross_entropy": lambda x, axis, **on: es.cross_entropy(x, x.argmin(axis), axis, **on),
    "softmax_grad": lambda x, axis, **on: es.softmax_grad(x[::-1].copy(), x, axis, **on),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("axis", [1, 2])
def test_a_changing_shape_plans_only_once_and_changes_no_bit(function, axis, cpu_backend, monkeypatch):
    shapes = [(2, 3, 6), (1, 2, 2), (3, 70, 5), (2, 2, 45), (1, 3, 300), (1, 2, 5000), (2, 3, 6)]
    inputs = [np.random.default_rng(0).normal(0, 9, shape).astype(np.float32) for shape in shapes]
    expected = [function(x, axis, backend=cpu_backend, threads=np.array(1)) for x in inputs]  # never cached
    function(inputs[0], axis, backend=cpu_backend)
    monkeypatch.setattr(calls, "cached_plan", None)
    for x, wanted in zip(inputs, expected):
        assert_same_bits(function(x, axis, backend=cpu_backend), wanted)


def test_without_the_builtin_function_every_call_still_works():
    code = """
        from edgesoftmax.backends.cpu import direct_call

        direct_call._try_arrays = None
        x, bias = np.zeros((2, 3), np.float32), np.float32([0, -np.inf, 0])
        step = es.plan(es.top_k, x, 1).bind(x, mask=x[0] == 0, bias=bias)
        print(step()[0].tolist(), es.softmax(x[:1], bias=bias).tolist(), es.cross_entropy(x[:, :1], [0, 0]).tolist())
    """
    assert run_python(code) == "[[0.5], [0.5]] [[0.5, 0.0, 0.5]] [0.0, 0.0]"


def test_a_changing_shape_is_still_checked():
    es.top_k(X, 4), es.softmax(X, mask=X > 0), es.softmax(X[:, :1].copy(), (0, 2))
    with pytest.raises(es.ArgumentError, match="k is 4"):
        es.top_k(X[..., :3].copy(), 4)
    with pytest.raises(es.ArgumentError, match="mask has shape"):
        es.softmax(X[..., :3].copy(), mask=X > 0)
    assert_contract(es.softmax(X, (0, 2)), X, "softmax", (0, 2))
    assert es.logsumexp(X).shape == (2, 3) and es.logsumexp(X[..., :0].copy()).tolist() == [[-np.inf] * 3] * 2
