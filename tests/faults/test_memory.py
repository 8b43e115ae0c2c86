"""Running out of memory is a clear error, and a call's own memory is small and does not grow."""

import itertools
import tracemalloc

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.cases import PAIRS, Case
from tests.support.processes import run_python


@pytest.mark.parametrize("axis", [2, 0, (0, 2)], ids=str)
@pytest.mark.parametrize("bound", [False, True])
def test_each_failed_allocation_is_an_error_that_leaves_out_alone(bound, axis, monkeypatch):
    case = Case("softmax", "float16", (3, 4, 900), axis, mask="random")
    x, mask = case.inputs()
    check, plan, empty = case.checker(x, mask), case.plan(x), np.empty
    x, out = np.asfortranarray(x), np.full(x.shape, 7, x.dtype, order="F")
    for failing in itertools.count():
        calls = itertools.count()

        def allocate(*args, calls=calls, failing=failing, **kwargs):
            if next(calls) == failing:
                raise MemoryError
            return empty(*args, **kwargs)

        monkeypatch.setattr(np, "empty", allocate)
        try:
            plan.bind(x, out=out, mask=mask)() if bound else plan(x, out=out, mask=mask)
            break
        except es.Error as error:
            assert isinstance(error, MemoryError) and (out == 7).all()
    assert failing >= 2
    check(out)


def test_under_a_cap_on_memory():
    code = """
        import resource, pytest
        from tests.support.contract import assert_contract

        x = np.ones((1 << 12, 1 << 13), np.float32)
        small = np.random.default_rng(0).normal(size=(300, 1000)).astype(np.float32)
        es.softmax(small)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (48 << 20), -1))
        for call in (
            lambda: es.softmax(x),
            lambda: es.softmax(x.T, out=x.T),
            lambda: es.softmax(x.reshape(64, 64, -1), (0, 2), out=x.reshape(64, 64, -1)),
            lambda: es.softmax(x, out=x, backend="reference"),
            lambda: es.top_k(x, 1 << 13),
        ):
            with pytest.raises(es.Error, match="llocate|memory"):
                call()
            assert x.min() == 1
        es.softmax(x, out=x, threads=256)  # there is no room for so many stacks
        assert x.min() == x.max() == 2.0**-13
    """
    run_python(code)


@pytest.mark.parametrize(
    ("shape", "axis"), [((400_000, 5), 1), ((4, 500_000), 1), ((21, 100_000), 0), ((50_000, 40), 0)], ids=str
)
@pytest.mark.parametrize(("dtype", "result"), PAIRS)
def test_a_call_needs_under_a_mebibyte_and_one_row(dtype, result, shape, axis):
    data = np.zeros(shape, es.TensorInfo((), dtype).dtype)
    x = es.QTensor(data, 0.1) if data.dtype.kind in "iu" else data
    mask = np.ones(shape[-1], bool)
    for function, options in [(es.softmax, {"dtype": result}), (es.logsumexp, {}), (es.top_k, {"k": 2})]:
        plan = es.plan(function, x, axis=axis, **options)
        outs = tuple(np.empty(info.shape, info.dtype) for info in plan.outputs)
        tracemalloc.start()
        try:
            plan.bind(x, out=outs if len(outs) > 1 else outs[0], mask=mask)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 2**20 + 4 * shape[axis], plan.kernel


@pytest.mark.parametrize("calls", [8_000, pytest.param(1_000_000, marks=pytest.mark.full)])
def test_changing_shapes_leave_memory_flat(calls):
    code = f"""
        import resource
        data = np.zeros(1 << 12, np.int8)

        def resident_after(first, end):
            for call in range(first, end):
                q = es.QTensor(data[: 1 + call % 4001], 0.1 + call * 1e-9)
                (es.softmax, es.log_softmax, es.logsumexp)[call % 3](q, threads=1 + call % 2)
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        settled = resident_after(0, 4001)
        print(resident_after(4001, {calls}) - settled)
    """
    assert int(run_python(code)) < 2**20
