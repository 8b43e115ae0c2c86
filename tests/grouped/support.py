"""Indices of every layout, and the dense contract applied to each group. NumPy alone."""

from types import SimpleNamespace

import numpy as np

import edgesoftmax as es
from tests.support.contract import assert_contract, is_quantized, stored

SCATTER = {
    "softmax": es.scatter_softmax,
    "log_softmax": es.scatter_log_softmax,
    "logsumexp": es.scatter_logsumexp,
}
SEGMENT = {"softmax": es.segment_softmax, "log_softmax": es.segment_log_softmax}

# Empty groups, and sizes below, at and above a vector, a span of 16 and a chain of additions.
SIZES = [0, 1, 2, 3, 0, 0, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 1, 130, 0]
# One of each way to place rows in vectors, up to two tiles of columns and a tail.
WIDTHS = [1, 2, 3, 4, 7, 8, 9, 16, 32, 33, 70]
ORDERS = ["sorted", "shuffled", "thin"]


def make_index(order, sizes=SIZES):
    """A thin index is shuffled, with ids too far apart to index a table."""
    index = np.repeat(np.arange(len(sizes)), sizes)
    if order == "sorted":
        return index
    return np.random.default_rng(1).permutation(index) * (211 if order == "thin" else 1)


def logits(shape, dtype="float32", spread=4, seed=0):
    values = spread * np.random.default_rng(seed).standard_normal(shape)
    return es.quantize(values, dtype) if "int" in dtype else values.astype(dtype)


def groups_by_size(index, singly=False):
    """Yields the ids of groups that have one size, and a row of positions for each."""
    order = np.argsort(index, kind="stable")
    ids, starts, sizes = np.unique(index[order], return_index=True, return_counts=True)
    kinds = np.arange(len(ids)) if singly else sizes
    for kind in np.unique(kinds):
        alike = kinds == kind
        yield ids[alike], order[starts[alike, None] + np.arange(sizes[alike][0])]


def assert_groups(result, src, index, op, dim=0, beta=1.0):
    """Hold each group of a 1-D index to the contract of a dense row."""
    index = np.asarray(index)
    singly = dim in (getattr(src, "channel_axis", None), getattr(result, "channel_axis", None))
    for ids, members in groups_by_size(index, singly):
        got = np.take(result, ids, dim) if op == "logsumexp" else _take(result, members, dim)
        assert_contract(got, _take(src, members, dim), op, dim + 1, beta)
    if op == "logsumexp":
        assert (np.delete(result, index.astype(np.intp), dim) == -np.inf).all(), "an empty group is not -inf"
    else:
        assert result.shape == src.shape


def _take(tensor, members, dim):
    data = np.take(stored(tensor), members, dim)
    if not is_quantized(tensor):
        return data
    scale, zero_point, axis = tensor.scale, tensor.zero_point, tensor.channel_axis
    if axis == dim:
        scale, zero_point = np.take(scale, members[0]), np.take(zero_point, members[0])
    axis = None if axis is None else axis + (axis >= dim)
    return SimpleNamespace(data=data, scale=scale, zero_point=zero_point, channel_axis=axis)
