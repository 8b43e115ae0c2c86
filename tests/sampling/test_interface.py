"""Sampling's arguments, plans and errors, in Python and in C."""

import multiprocessing
import pickle

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import ffi, lib, struct
from edgesoftmax.runtime.calls import shared_cache as cache

X = np.random.default_rng(0).normal(0, 1, (2, 3, 50)).astype(np.float32)
BEST = X.argmax(-1)


def test_the_result_has_a_token_for_each_row(backend):
    assert np.array_equal(es.sample(X, temperature=0, backend=backend), BEST)
    one = es.sample(X[0, 0].tolist(), temperature=0, backend=backend)
    assert (one.shape, one.dtype, int(one)) == ((), np.int64, BEST[0, 0])
    assert es.sample(X[:0], backend=backend).shape == (0, 3)


def test_rng_is_what_numpy_takes():
    expected = es.sample(X, uniform=np.random.default_rng(5).random((2, 3)))
    for rng in (5, np.random.default_rng(5), np.random.SeedSequence(5), np.random.PCG64(5)):
        assert np.array_equal(es.sample(X, rng=rng), expected)
    assert es.sample(X[0, 0], rng=5) == expected[0, 0]


def test_each_row_may_have_its_own_settings(backend):
    rng = np.random.default_rng(1)
    settings = {
        "temperature": rng.choice([0, 0.5, 2], (2, 3)),
        "top_k": rng.integers(0, 9, (2, 3)),
        "top_p": rng.random((2, 3)),
        "min_p": rng.random((2, 3)).astype(np.float32) / 4,
        "repetition_penalty": 1 + rng.random((2, 3)),
        "uniform": rng.random((2, 3)),
        "previous": rng.integers(-1, 50, (2, 3, 20), np.int16),
    }
    tokens = es.sample(X, backend=backend, **settings)
    for row in np.ndindex(2, 3):
        assert tokens[row] == es.sample(X[row], **{name: value[row] for name, value in settings.items()})


def test_changing_settings_make_no_new_plan():
    es.sample(X, previous=[0])
    before = set(cache._values)
    for step in range(1, 30):
        es.sample(X, temperature=step / 9, top_k=step, previous=np.arange(step), repetition_penalty=1.1)
    assert set(cache._values) == before


def test_threads_and_many_rows_change_nothing():
    x, uniform = np.random.default_rng(2).normal(size=(5000, 20)), np.random.default_rng(3).random(5000)
    expected = np.concatenate(
        [es.sample(x[half::2], uniform=uniform[half::2], top_p=0.8)[:, None] for half in (0, 1)], 1
    )
    assert np.array_equal(es.sample(x, uniform=uniform, top_p=0.8, threads=3), expected.ravel())


def test_a_plan_keeps_settings_that_each_call_may_replace(backend):
    plan = es.plan(es.sample, es.TensorInfo((None, 3, 50), "float32"), temperature=0, rng=1, backend=backend)
    assert (len(plan.inputs), plan.outputs) == (1, (es.TensorInfo((None, 3), "int64"),))
    assert np.array_equal(plan(X), BEST)
    assert np.array_equal(pickle.loads(pickle.dumps(plan))(X[:1]), BEST[:1])
    for options in ({"mask": np.arange(50) % 2}, {"bias": X[0, 0]}, {"previous": [1, 2], "repetition_penalty": 9}):
        out = np.empty((2, 3), np.int64)
        assert plan(X, out=out, temperature=2, uniform=0.3, **options) is out
        assert np.array_equal(out, es.sample(X, temperature=2, uniform=0.3, **options))
    with pytest.raises(es.ArgumentError, match="temp is no setting"):
        plan(X, temp=1)
    with pytest.raises(es.ArgumentError, match="top_p is 2"):
        es.plan(es.sample, X, top_p=2)


@pytest.mark.parametrize("as_given", [np.array, lambda tokens: np.array(tokens, np.int32), list])
def test_a_bound_call_reads_its_arrays_again(as_given):
    x, temperature, previous = np.float32([3, 2, -50]), np.zeros(()), as_given([-1, -1])
    step = es.plan(es.sample, x).bind(x, temperature=temperature, previous=previous, repetition_penalty=2, rng=0)
    assert step() == 0
    previous[1] = 0
    assert step() == 1
    temperature[...] = 1
    assert {int(step()) for _ in range(60)} == {0, 1}
    temperature[...] = -1
    with pytest.raises(es.ArgumentError, match="temperature is -1"):
        step()


def _draw_into(queue):
    queue.put(es.sample(np.zeros((8, 1000))).tolist())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_draws_its_own_numbers():
    es.sample(X)
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=_draw_into, args=(queue,))
    child.start()
    child.join()
    assert queue.get() != es.sample(np.zeros((8, 1000))).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "temperature is -1; it must be 0, or"),
        ({"temperature": np.nan}, "temperature is nan"),
        ({"temperature": "hot"}, "temperature must be a number"),
        ({"temperature": None}, "temperature must be a number"),
        ({"temperature": 10**400}, "temperature must be a number"),
        ({"temperature": [1, 1]}, r"temperature has shape \(2,\)"),
        ({"top_p": 1.5}, "top_p is 1.5; it must be from 0 to 1"),
        ({"top_p": [1, 1, -1]}, r"top_p is -1 for row \[0, 2\]"),
        ({"min_p": 2}, "min_p is 2"),
        ({"top_k": -1}, "top_k is -1"),
        ({"top_k": 2.5}, "top_k must be an integer"),
        ({"top_k": True}, "top_k must be an integer"),
        ({"repetition_penalty": 0}, "repetition_penalty is 0"),
        ({"uniform": 1.0}, "uniform is 1; it must be at least 0 and below 1"),
        ({"uniform": 0.5, "rng": 0}, "drop one"),
        ({"rng": "seed"}, "rng must be a seed"),
        ({"previous": [1, 50]}, r"previous\[0, 0, 1\] is 50, but x has 50 tokens"),
        ({"previous": np.uint64([2**64 - 1])}, "but x has 50 tokens"),
        ({"previous": [0.5]}, "previous is float64"),
        ({"previous": np.zeros((4, 2), int)}, r"previous has shape \(4, 2\)"),
        ({"previous": 3}, r"previous has shape \(\)"),
        ({"mask": np.arange(3)[:, None] != 1}, r"row \[0, 1\] of x has nothing to draw"),
        ({"bias": np.float32([np.inf])}, r"row \[0, 0\] of x holds NaN or \+inf, or its bias"),
    ],
)
def test_a_bad_argument_is_named(options, message, backend):
    with pytest.raises(es.ArgumentError, match=message):
        es.sample(X, backend=backend, **options)


@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_row_is_named_and_nothing_is_written(rows, value, backend):
    x, out = np.zeros((rows, 9), np.float32), np.full(rows, -7)
    x[-1, 8] = value
    with pytest.raises(es.ArgumentError, match=rf"row \[{rows - 1}\] of x holds NaN"):
        es.plan(es.sample, x, backend=backend)(x, out=out)
    assert (out == -7).all()


@pytest.mark.parametrize("x", [np.float32(1), np.zeros((2, 0), np.float32), np.zeros(3, np.int8)])
def test_bad_logits_are_named(x):
    with pytest.raises(es.ArgumentError, match=r"^x "):
        es.sample(x)


def run_in_c(x, settings, previous=None, inner=1, output=lib.ES_INT64):
    tokens, table = np.full(len(x), -1), ffi.new("es_sampling[]", [settings] * len(x))
    shape = ffi.new("size_t[]", [0 if previous is None else previous.shape[1]])
    given = [(lib.ES_INPUT, lib.ES_FLOAT32, ffi.from_buffer(x)), (lib.ES_SETTINGS, lib.ES_FLOAT64, table)]
    given += [(lib.ES_OUTPUT, output, ffi.from_buffer(tokens))]
    given += [] if previous is None else [(lib.ES_PREVIOUS, lib.ES_INT32, ffi.from_buffer(previous), 1, shape)]
    infos = [struct("es_tensor_info", type=each[1]) for each in given]
    size = ffi.sizeof("es_operand")
    operands = ffi.new("es_operand[]", [(size, each[0], info, *each[2:]) for each, info in zip(given, infos)])
    descriptor = struct("es_descriptor", op=lib.ES_SAMPLE, length=x.shape[1], inner=inner, beta=1)
    plan = ffi.new("es_plan **")
    if status := lib.es_create_operands(descriptor, operands, len(given), ffi.NULL, 0, plan):
        return status, None
    workspace = np.empty(lib.es_workspace_size(plan[0]), np.uint8)
    status = lib.es_run_operands(plan[0], len(x), operands, len(given), ffi.from_buffer(workspace))
    lib.es_destroy(plan[0])
    return status, tokens.tolist()


def test_the_c_interface():
    x, greedy = np.float32([[3, 2], [3, 2]]), {"repetition_penalty": 2, "top_p": 1}
    assert run_in_c(x, greedy) == (lib.ES_OK, [0, 0])
    assert run_in_c(x, {**greedy, "temperature": 1, "uniform": 0.9}) == (lib.ES_OK, [1, 1])
    assert run_in_c(x, greedy, np.int32([[-1, 1], [0, 0]])) == (lib.ES_OK, [0, 1])
    assert run_in_c(x, greedy, np.int32([[0], [2]])) == (lib.ES_ERROR_INDEX, [-1, -1])
    assert run_in_c(x, {**greedy, "top_k": 0.5}) == (lib.ES_ERROR_SETTINGS, [-1, -1])
    assert run_in_c(np.float32([[0], [-np.inf]]), greedy) == (lib.ES_ERROR_ROW, [-1, -1])
    assert run_in_c(x[:, :0], greedy) == (lib.ES_ERROR_ROW, [-1, -1])
    assert run_in_c(x, greedy, inner=2)[0] == lib.ES_ERROR_DESCRIPTOR
    assert run_in_c(x, greedy, output=lib.ES_FLOAT64)[0] == lib.ES_ERROR_TYPE
