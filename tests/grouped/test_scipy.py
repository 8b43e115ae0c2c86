"""SciPy's sparse arrays and matrices come back as they went in."""

import numpy as np
import pytest
import scipy.sparse

import edgesoftmax as es
from tests.support.contract import exact

from .test_sparse import SPARSE, assert_values, holed

KINDS = [getattr(scipy.sparse, f"{form}_{kind}") for form in ("csr", "csc", "coo") for kind in ("array", "matrix")]


def pattern(a):
    return (a.row, a.col) if a.format == "coo" else (a.indptr, a.indices)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "width"), [("float32", "int64"), ("float64", "int32")])
def test_kind_and_pattern_are_kept(kind, dtype, width, backend):
    dense, present = holed((9, 30), dtype=dtype)
    rows, cols = np.random.default_rng(0).permutation(np.argwhere(present)).T.astype(width)
    a = kind(scipy.sparse.coo_array((dense[rows, cols], (rows, cols)), shape=dense.shape))
    for op, function in SPARSE.items():
        for axis in (0, 1, -1):
            result = function(a, axis, backend=backend)
            assert (type(result), result.shape, result.dtype) == (kind, a.shape, dtype)
            for new, old in zip(pattern(result), pattern(a)):
                assert np.array_equal(new, old) and new.dtype == old.dtype and not np.shares_memory(new, old)
            assert_values(result.toarray()[present], exact(op, dense, axis)[present])
            assert np.array_equal(es.plan(function, a, axis, backend=backend)(a.copy()).data, result.data)


@pytest.mark.parametrize("axis", [0, 1])
def test_duplicates_are_summed_without_changing_the_input(axis, backend):
    values, indices, indptr = [1.0, 5, 2, 3, 1], [1, 0, 1, 1, 0], [0, 3, 3, 5]
    for a in (
        scipy.sparse.csr_array((values, indices, indptr)),
        scipy.sparse.csc_array((values, indices, indptr)),
        scipy.sparse.coo_array((values, ([0, 0, 0, 2, 2], indices))),
    ):
        dense = a.toarray()
        result = es.sparse_softmax(a, axis, backend=backend)
        assert result.nnz == 4 and a.data.tolist() == values
        expected = exact("softmax", np.where(dense, dense, -np.inf), axis)
        assert_values(result.toarray()[dense != 0], expected[dense != 0])


def test_unsorted_columns_keep_their_order():
    result = es.sparse_softmax(scipy.sparse.csr_array(([0.0, np.log(3)], [5, 2], [0, 2])))
    assert result.indices.tolist() == [5, 2]
    assert_values(result.data, [0.25, 0.75])


def test_huge_and_empty_shapes():
    a = scipy.sparse.coo_array(([0.0, 0.0], ([4_000_000_000] * 2, [1, 0])))
    assert es.sparse_softmax(a).data.tolist() == [0.5, 0.5]
    for kind in KINDS:
        assert es.sparse_softmax(kind((3, 4))).nnz == 0


def test_bad_input():
    with pytest.raises(es.ArgumentError, match="tocsr"):
        es.sparse_softmax(scipy.sparse.lil_array((2, 2)))
    with pytest.raises(es.ArgumentError, match=r"a\.data is int"):
        es.sparse_softmax(scipy.sparse.csr_array([[1, 2]]))
    for name, value in [("indices", 9), ("indices", -1), ("indptr", 99), ("indptr", -1)]:
        a = scipy.sparse.csr_array(np.ones((2, 2)))
        getattr(a, name)[1] = value
        with pytest.raises(es.ArgumentError, match=rf"a\.{name}\[[12]\]"):
            es.sparse_softmax(a)
