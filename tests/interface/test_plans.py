"""Plans and bound calls."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.cases import OPS, Case
from tests.support.contract import assert_contract, stored
from tests.support.tensors import assert_same_bits

X = np.random.default_rng(3).normal(0, 3, (4, 6)).astype(np.float32)
Q = es.QTensor(np.ones((4, 6), np.int8), 0.1, 3)


def test_a_plan_says_what_runs_it(cpu_backend):
    info = es.TensorInfo((None, 1000), "int8", 0.1)
    plan = es.plan(es.log_softmax, info, backend=cpu_backend)
    assert plan.backend == "cpu" and plan.inputs == (info,)
    assert plan.outputs == (es.TensorInfo((None, 1000), "int8", 1 / 16, 127),)
    assert plan.kernel.startswith("log_softmax_q8_") and plan.kernel.endswith(cpu_backend.replace("cpu-", "_"))


@pytest.mark.parametrize("name", ["backend", "kernel", "inputs", "outputs", "beta"])
def test_a_plan_is_immutable(name):
    with pytest.raises(AttributeError):
        setattr(es.plan(es.softmax, X), name, None)


@pytest.mark.parametrize("op", OPS)
def test_none_takes_any_leading_sizes(op, backend):
    plan = Case(op, "float32", (), 2, k=2).plan(es.TensorInfo((None, None, 5, 3), "float32"), backend=backend)
    for leading in [(1, 1), (7, 3), (0, 2), (2, 40)]:
        case = Case(op, "float32", (*leading, 5, 3), 2, k=2, mask="random")
        x, mask = case.inputs()
        case.checker(x, mask)(plan(x, mask=mask))


@pytest.mark.parametrize(
    ("example", "other"),
    [
        (X, X[:3]),
        (X, X.reshape(6, 4)),
        (X, X[None]),
        (X, X.astype(np.float64)),
        (X, X.view(np.int32)),
        (X, Q),
        (Q, Q.data),
        (Q, es.QTensor(Q.data, 0.2, 3)),
        (Q, es.QTensor(Q.data, 0.1, 4)),
        (Q, es.QTensor(Q.data.view(np.uint8), 0.1, 3)),
        (es.TensorInfo((None, 6), "float32"), X.reshape(2, 12)),
    ],
)
def test_any_other_change_is_an_error(example, other, backend):
    plan = es.plan(es.softmax, example, backend=backend)
    for call in (plan, plan.bind):
        with pytest.raises(es.ArgumentError, match=r"^x is"):
            call(other)


def test_a_plan_refuses_an_out_that_it_was_not_made_for(backend):
    plan = es.plan(es.softmax, Q, backend=backend)
    for out in (X.copy(), Q.data[:2].copy(), Q.data.astype(np.uint8), es.QTensor(Q.data.copy(), 0.5)):
        with pytest.raises(es.ArgumentError, match=r"^out "):
            plan(Q, out=out)


def test_calls_that_differ_in_one_argument_do_not_share_a_plan(backend):
    data = es.quantize(X, "int8").data
    for scale, beta, axis in [(0.1, 1, 1), (0.1 + 1e-9, 1, 1), (0.1, 1 + 1e-9, 1), (0.1, -1, 1), (0.1, 1, 0)]:
        q = es.QTensor(data, scale)
        assert_contract(es.softmax(q, axis, beta=beta, dtype="float64", backend=backend), q, "softmax", axis, beta)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("op", OPS)
def test_a_bound_call_reads_what_its_buffers_hold_now(op, dtype, order, backend):
    case = Case(op, dtype, (5, 40), mask="random", values="normal", k=2)
    x, mask = case.inputs()
    if dtype == "float32":
        x = np.asarray(np.where(mask, x, 1), order=order)
    step = case.plan(x, backend=backend).bind(x, mask=mask)
    for _ in range(2):
        case.checker(x, mask)(step())
        stored(x)[...] = stored(x)[::-1, ::-1].copy()
        mask[...] = ~mask


def test_a_bound_call_keeps_its_plan_and_arrays_alive_until_it_goes(backend):
    x, out, mask = X.copy(), np.empty_like(X), X > -2
    watched = [weakref.ref(array) for array in (x, out, mask)]
    step = es.plan(es.softmax, x, beta=0.123, backend=backend).bind(x, out=out, mask=mask)
    del x, out, mask
    for beta in range(600):  # pushes the plan out of the cache, and reuses whatever was freed
        es.softmax(np.full_like(X, beta), beta=beta, backend=backend)
    gc.collect()
    assert_contract(step(), X, "softmax", beta=0.123, mask=X > -2)
    del step
    gc.collect()
    assert [reference() for reference in watched] == [None] * 3


def test_a_call_keeps_no_array_alive(backend):
    x, out, mask = X.copy(), np.empty_like(X), X > -2
    watched = [weakref.ref(array) for array in (x, out, mask)]
    es.softmax(x, out=out, mask=mask, backend=backend)
    del x, out, mask
    assert [reference() for reference in watched] == [None] * 3


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("op", "dtype", "axis"), [("softmax", "float16", 1), ("log_softmax", "int8", 0), ("top_k", "float32", 1)]
)
def test_threads_share_a_plan(op, dtype, axis, threads, cpu_backend):
    cases = [Case(op, dtype, (70, 2000), axis, values=kind, k=4) for kind in ("normal", "wide", "tied", "confident")]
    inputs = [case.inputs()[0] for case in cases]
    inputs = [es.QTensor(x.data, 0.1) if dtype == "int8" else x for x in inputs]
    plan = cases[0].plan(inputs[0], backend=cpu_backend, threads=threads)

    def repeat(x, expected):
        for _ in range(8):
            assert_same_bits(plan(x), expected)

    with ThreadPoolExecutor(len(inputs)) as pool:
        list(pool.map(repeat, inputs, [plan(x) for x in inputs]))


def test_a_call_releases_the_gil():
    x = np.zeros((500, 1000), np.float32)
    step = es.plan(es.softmax, x).bind(x)
    go, went = threading.Event(), []
    other = threading.Thread(target=lambda: went.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now the other thread runs only if this one lets go
    try:
        other.start()
        go.set()
        for _ in range(5000):
            if not went:
                step()
        assert went
    finally:
        sys.setswitchinterval(interval)
        other.join()
