"""Indices of any type and shape, prepared groups, and bad input. NumPy alone."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.tensors import assert_same_bits

from .support import ORDERS, SCATTER, assert_groups, logits, make_index

X = np.zeros(4, "float32")


@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4", ">u8"])
def test_any_integer_type(kind, backend):
    index = make_index("shuffled")
    src, strided = logits(len(index)), np.repeat(index.astype(kind), 2)[::2]
    for function in SCATTER.values():
        assert_same_bits(function(src, strided, backend=backend), function(src, index, backend=backend))


@pytest.mark.parametrize("op", SCATTER)
@pytest.mark.parametrize("shape", [(), (3,), (3, 1), (3, 5), (1, 5), (3, 5, 4), (3, 1, 4), (1, 1, 4), (1, 1, 1)])
def test_an_index_expands_from_the_leading_axes(op, shape, backend):
    src, index = logits((3, 5, 4)), np.random.default_rng(0).integers(0, 3, shape)
    full = np.broadcast_to(index.reshape(shape + (1,) * (3 - len(shape))), src.shape)
    for dim in [0] if len(shape) == 1 else [0, 1, -1]:
        for given in (index, full):
            result = SCATTER[op](src, given, dim, 4, backend=backend)
            lines = [np.moveaxis(each, dim, -1).reshape(-1, each.shape[dim]) for each in (result, src, full)]
            for line in zip(*lines):
                assert_groups(*line, op)


def test_ids_may_be_huge(backend):
    big = 2**63 - 2
    assert es.scatter_softmax(X, [big, 5, big, 4_000_000_000], backend=backend).tolist() == [0.5, 1, 0.5, 1]
    assert es.scatter_softmax(X, [0, 1, 1, 2], dim_size=big, backend=backend).tolist() == [1, 0.5, 0.5, 1]
    result = es.scatter_softmax(X.reshape(2, 2), [[big, big], [big, 0]], backend=backend)
    assert result.tolist() == [[0.5, 0.5], [1, 1]]


def test_empty_tensors(backend):
    assert es.scatter_softmax(X[:0], [], backend=backend).shape == (0,)
    assert es.scatter_softmax(np.zeros((2, 0)), [0, 1], 0, backend=backend).shape == (2, 0)
    assert es.scatter_softmax(np.zeros((0, 3)), np.zeros((0, 3), int), backend=backend).shape == (0, 3)
    assert es.segment_softmax(X[:0], [0, 0, 0], backend=backend).shape == (0,)
    assert es.segment_softmax(X[:0], [0], backend=backend).shape == (0,)
    assert es.scatter_logsumexp(X[:0], [], backend=backend).shape == (0,)
    assert es.scatter_logsumexp(X[:0], [], dim_size=2, backend=backend).tolist() == [-np.inf] * 2


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("op", SCATTER)
def test_a_plan_keeps_its_own_groups(op, order, backend):
    index = make_index(order)
    given = index.copy()
    plan = es.plan(SCATTER[op], es.TensorInfo((None, len(index)), "float32"), given, backend=backend)
    given[:] = -1
    for batch in (1, 3):
        src = logits((batch, len(index)), seed=batch)
        assert_groups(plan(src), src, index, op, 1)
    step = plan.bind(src)
    src *= 2
    assert_groups(step(), src, index, op, 1)


def test_kernel_names(cpu_backend):
    def family(order, width):
        index = make_index(order)
        return es.plan(es.scatter_softmax, logits((len(index), width)), index, 0, backend=cpu_backend).kernel

    assert family("sorted", 1) == f"softmax_f32_segments_{cpu_backend[4:]}"
    assert "scattered" in family("shuffled", 8) and "gathered" in family("shuffled", 9)


def test_strided_values_and_out(backend):
    index = make_index("shuffled")
    src, out = logits((3, len(index))).T, np.empty((len(index), 6), "float32")[:, ::2]
    assert es.scatter_softmax(src, index, 0, out=out, backend=backend) is out
    assert_groups(out, src, index, "softmax")


@pytest.mark.parametrize("kind", ["int32", "int64"])
def test_a_bad_entry_is_found_anywhere_before_anything_is_written(kind, backend):
    out = np.full(21, 7, "float32")
    for position in range(21):
        for bad in (-1, 21, np.iinfo(kind).min, np.iinfo(kind).max):
            index = np.arange(21, dtype=kind)
            index[position] = bad
            with pytest.raises(es.ArgumentError, match=rf"index\[{position}\] is {bad};"):
                es.scatter_softmax(out * 0, index, dim_size=21, out=out, backend=backend)
        offsets = np.arange(22, dtype=kind)
        offsets[position + 1] = position - 1
        with pytest.raises(es.ArgumentError, match=rf"offsets\[{position + 1}\] is {position - 1}"):
            es.segment_softmax(out * 0, offsets, out=out, backend=backend)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (es.scatter_softmax, (np.arange(4), [0] * 4), "src is bare int"),
        (es.scatter_softmax, (np.int8([1]), [0]), "QTensor"),
        (es.scatter_softmax, (X, X), "index is float32"),
        (es.scatter_softmax, (X, [True] * 4), "index is bool"),
        (es.scatter_softmax, (X, [0] * 3), r"index has shape \(3,\)"),
        (es.scatter_softmax, (X, [[0] * 4]), r"index has shape \(1, 4\)"),
        (es.scatter_softmax, (X, [0] * 4, 1), "dim 1 is out of range"),
        (es.scatter_softmax, (X, [0] * 4, 0, -1), "dim_size must be"),
        (es.scatter_softmax, (X, [0] * 4, 0, 2**63), "dim_size must be"),
        (es.scatter_softmax, (X, [0] * 4, 0, 0), r"index\[0\] is 0; it must be below 0"),
        (es.scatter_softmax, (X, [0] * 4, 0, 2.0), "dim_size must be an integer"),
        (es.scatter_softmax, (X, [0] * 4, 0, None, -1e-3), "epsilon"),
        (es.scatter_softmax, (X, [0] * 4, 0, None, np.nan), "epsilon"),
        (es.scatter_softmax, (X, [0] * 4, 0, None, 10**400), "epsilon"),
        (es.scatter_softmax, (X, np.uint64([0, 2**63, 0, 0])), r"index\[1\] is 9223372036854775808"),
        (es.scatter_softmax, (X.reshape(2, 2), [[0, 0], [-1, 0]]), r"index\[1, 0\] is -1"),
        (es.scatter_softmax, (X.reshape(2, 2), [[0], [-1]], 0), r"index\[1, 0\] is -1"),
        (es.scatter_softmax, (np.zeros((2, 0)), [0, -1], 0), r"index\[1\] is -1"),
        (es.scatter_logsumexp, (X, [-2] * 4), r"index\[0\] is -2"),
        (es.scatter_logsumexp, (X, [0, 0, 0, 4_000_000_000]), "at most 2147483647 groups"),
        (es.scatter_logsumexp, (X, [0] * 4, 0, 2**40), "dim_size is 1099511627776"),
        (es.scatter_softmax_grad, (X[:3], X, [0] * 4), "one shape and type"),
        (es.segment_softmax, (X, [1, 4]), r"offsets\[0\] is 1"),
        (es.segment_softmax, (X, [0, 3]), r"offsets\[1\] is 3; they must end at 4"),
        (es.segment_softmax, (X, [0, 2, 5, 6]), r"offsets\[2\] is 5"),
        (es.segment_softmax, (X, []), "offsets has shape"),
        (es.segment_softmax, (X, [[0, 4]]), "offsets has shape"),
    ],
)
def test_bad_arguments(function, arguments, message, backend):
    with pytest.raises(es.ArgumentError, match=message):
        function(*arguments, backend=backend)


def test_a_plan_refuses_what_it_was_not_made_for():
    plan = es.plan(es.scatter_softmax, X, [0, 1, 0, 1])
    with pytest.raises(es.ArgumentError, match="make a new plan"):
        plan(X[:3])
    for call in (plan, plan.bind):
        with pytest.raises(es.ArgumentError, match="takes no mask"):
            call(X, mask=X == 0)
    with pytest.raises(es.ArgumentError, match="may be None"):
        es.plan(es.segment_softmax, es.TensorInfo((4, None), "float32"), [0, 4])
