"""What we keep, its owner may change: the keys of caches, and the arguments of bound calls."""

import array
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.lib.stride_tricks import sliding_window_view

import edgesoftmax as es
from edgesoftmax.support.cache import Cache
from tests.support.contract import assert_contract
from tests.support.tensors import assert_same_bits

X = np.random.default_rng(7).normal(0, 3, (4, 4)).astype(np.float32)
LARGE = (300, 1000)  # the allocator unmaps so much once it is freed


class Number:
    """An integer that can change under one hash."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value

    def __iadd__(self, more):
        self.value += more
        return self


class Viewable:
    """Hands NumPy whatever array it holds now."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


INTEGER_USES = {
    "k": lambda n: es.top_k(X, n),
    "axis": lambda n: es.softmax(X, n),
    "axes": lambda n: es.logsumexp(X, (n,)),
    "gradient's axis": lambda n: es.softmax_grad(X, X, n),
    "planned axis": lambda n: es.plan(es.softmax, X, n)(X),
}


@pytest.mark.parametrize("make", [torch.tensor, np.array, Number])
@pytest.mark.parametrize("use", INTEGER_USES.values(), ids=INTEGER_USES)
def test_an_integer_that_changes_is_read_again(use, make):
    n = make(0)
    assert_same_bits(use(n), use(0))
    n += 1
    assert_same_bits(use(n), use(1))


@pytest.mark.parametrize("make", [torch.tensor, np.array])
@pytest.mark.parametrize(("argument", "first"), [("scale", 0.25), ("zero_point", 3), ("beta", 0.5)])
def test_a_number_that_changes_is_read_again(argument, first, make):
    def call(value):
        return es.softmax(X, dtype="int8", **{argument: value})

    value = make(first)
    assert_same_bits(call(value), call(first))
    value *= 2
    assert_same_bits(call(value), call(2 * first))


def test_a_flag_that_changes_is_read_again():
    flag = torch.tensor(False)
    assert es.logsumexp(X, keepdims=flag).shape == (4,) and es.top_k(X, 1, log=flag)[0].min() > 0
    flag.fill_(True)
    assert es.logsumexp(X, keepdims=flag).shape == (4, 1) and es.top_k(X, 1, log=flag)[0].max() <= 0


MOVES = {
    "share_memory_": lambda t: t.share_memory_(),
    "set_": lambda t: t.set_(t.clone()),
    "data": lambda t: setattr(t, "data", t.clone()),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_bound_call_follows_tensors_that_move(move, backend):
    x, y, mask = torch.zeros(LARGE), torch.zeros(LARGE), torch.ones(LARGE, dtype=torch.bool)
    step = es.plan(es.softmax, x, backend=backend).bind(x, out=y, mask=mask)
    for tensor in (y, x, mask):
        move(tensor)
        x.normal_(generator=torch.Generator().manual_seed(tensor.element_size()))
        mask.copy_(x > -1)
        y.zero_()
        assert np.shares_memory(step(), y.numpy())
        assert_contract(y.numpy(), x.numpy(), "softmax", mask=mask.numpy())


def test_a_bound_call_follows_a_new_layout_and_refuses_a_new_shape():
    x = torch.tensor(X)
    step = es.plan(es.softmax, x).bind(x)
    first = step()
    x.t_()
    assert step() is first
    assert_contract(first, X.T, "softmax")
    x.resize_(2, 8)
    for _ in range(2):
        with pytest.raises(es.ArgumentError, match=r"^x is"):
            step()


def test_quantized_and_sparse_tensors_follow_their_memory():
    data, out, values = torch.zeros(LARGE, dtype=torch.int8), torch.zeros(LARGE, dtype=torch.int8), torch.zeros(90000)
    q, a = es.QTensor(data, 0.1), es.CooTensor([np.arange(90000)], values, (90000,))
    row, step, sparse_step = q[1], es.plan(es.softmax, q).bind(q), es.plan(es.sparse_softmax, a).bind(a)
    result = es.softmax(q, out=out)
    for tensor in (data, out, values):
        tensor.share_memory_()
        tensor[..., 5] = 100
    assert row.data[5] == q.data[1, 5] == q[::-1].data[0, 5] == result.data[0, 5] == a.values[5] == 100
    assert_contract(step(), q, "softmax")
    assert sparse_step().values[5] == 1


def test_an_array_cannot_be_resized_under_a_bound_call():
    memory = np.zeros(8, np.float32)
    step = es.plan(es.softmax, memory[:4]).bind(memory[:4])
    with pytest.raises(ValueError, match="cannot resize"):
        memory.resize(1 << 20, refcheck=False)
    assert step().tolist() == [0.25] * 4


def test_a_bound_call_reads_lists_again(backend):
    x, mask = [0.0, 0.0, 0.0], [True, True, False]
    step = es.plan(es.softmax, x, backend=backend).bind(x, mask=mask)
    result = step()
    assert result.tolist() == [0.5, 0.5, 0]
    for kept in range(3):
        mask[:] = [at == kept for at in range(3)]
        assert step() is result and result.tolist() == mask
    mask[:], x[0] = [True] * 3, -np.inf
    assert step().tolist() == [0, 0.5, 0.5]


def test_a_bound_call_follows_other_owners_of_memory():
    x, out, buffer = Viewable(X.copy()), Viewable(np.empty_like(X)), array.array("f", [0, 0])
    step, buffer_step = es.plan(es.softmax, X).bind(x, out=out), es.plan(es.softmax, buffer).bind(buffer)
    x.array, out.array, buffer[0] = X[::-1].copy(), np.empty_like(X), -np.inf
    step()
    assert_contract(out.array, x.array, "softmax")
    assert buffer_step().tolist() == [0, 1]


def test_a_bound_call_follows_a_scipy_array():
    a = scipy.sparse.csr_array(([0.0, 0.0], [1, 0], [0, 2]), (1, 2))
    step = es.plan(es.sparse_softmax, a).bind(a)
    a.data = np.array([0.0, -np.inf])
    assert step().toarray().tolist() == [[0, 1]]
    a.has_sorted_indices = False
    a.sort_indices()
    with pytest.raises(es.ArgumentError, match="pattern"):
        step()


def test_an_out_that_is_only_ever_a_copy_is_refused():
    class Frame:
        def __array__(self, dtype=None, copy=None):
            return np.zeros_like(X).T

    with pytest.raises(es.ArgumentError, match="no memory to write to"):
        es.softmax(X, out=Frame())


def test_an_out_whose_elements_overlap_is_refused(backend):
    memory = np.zeros(7, np.float32)
    with pytest.raises(es.ArgumentError, match="elements share memory"):
        es.softmax(X, out=sliding_window_view(memory, 4, writeable=True), backend=backend)
    assert not memory.any()


@pytest.mark.parametrize("hold", [np.array, torch.tensor])
def test_the_input_as_out_is_known_by_its_memory(hold, backend):
    q = es.QTensor(hold(np.ones((2, 3), np.int8)), 0.1)
    calls = [
        lambda: es.softmax(q[0], out=q[0], backend=backend),
        lambda: es.softmax(q, out=es.QTensor(q.data, 0.1), backend=backend),
        lambda: es.plan(es.softmax, q[0], out=q[0], backend=backend).bind(q[0], out=q[0]),
        lambda: es.scatter_softmax(q[0], [0, 0, 1], out=q[0], backend=backend),
    ]
    for call in calls:
        with pytest.raises(es.ArgumentError, match=r"out=q\.data"):
            call()
    assert (q.data == 1).all()
    assert es.softmax(q[0], out=q[1], backend=backend).data.tolist() == [3] * 3
    assert es.softmax(q[0], out=es.QTensor(q.data[0], 1 / 256, -128), backend=backend).data.tolist() == [-43] * 3


def test_a_cache_keeps_within_its_entries_and_its_bytes():
    cache = Cache(max_entries=3, max_bytes=100)
    for key, size in zip("abcd", [1, 1, 1, 1]):
        cache.put(key, key, size)
    assert [cache.get(key) for key in "abcd"] == [None, "b", "c", "d"]
    cache.put("e", "e", 99)
    cache.put("f", "f", 101)
    assert [cache.get(key) for key in "bcdef"] == [None, None, "d", "e", None]


def held_after(calls):
    tracemalloc.start()
    try:
        for call in calls:
            call()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_cached_plans_are_bounded_in_bytes():
    data = np.zeros((2, 50000), np.int8)
    calls = (lambda n=n: es.softmax(es.QTensor(data, np.full(50000, 1 + n), 0, 1)) for n in range(30))
    assert held_after(calls) < 64 << 20  # each plan and its key take 4 MB


def test_a_models_schedules_are_bounded_in_bytes():
    net = es.Network()
    x = net.input("x", es.TensorInfo((None, 100_000), "int8", np.linspace(0.1, 0.2, 100_000), 0, 1))
    net.output("y", net.dequantize(x))
    model = es.load(net)
    assert held_after(lambda n=n: model.run(np.zeros((n, 100_000), np.int8)) for n in range(24)) < 64 << 20


def test_a_bound_view_of_a_tensor_that_moves_raises():
    plan, out = es.plan(es.softmax, X), torch.zeros(X.shape)
    first = plan.bind(X, out=out)
    steps = [plan.bind(first()), plan.bind(X, out=out.numpy()[:])]
    assert_contract(steps[0](), es.softmax(X), "softmax")
    out.share_memory_()
    for step in steps:
        with pytest.raises(es.ArgumentError, match="has moved"):
            step()
