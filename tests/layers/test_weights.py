"""Packing, the stored format, and the memory that weights take."""

import copy
import gc
import hashlib
import pickle
import tracemalloc
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import ffi, lib
from tests.native.calls import pointer, struct
from tests.support.fences import Fenced

from .support import normal, rms, rotated, unpacked

STORED = Path(__file__).with_name("version_1.weights")


def stored_matrix(outputs=18, inputs=700):
    """Its blocks are of three sizes. It needs no random generator, whose numbers could change."""
    return (np.arange(outputs * inputs).reshape(outputs, inputs) ** 2 % 1009 - 504) / 64


def test_stored_weights_still_open(backend):
    w, x = es.Weights.from_packed(STORED.read_bytes()), np.float32(stored_matrix()[:2])
    assert w.shape == (18, 700)
    assert rms(w.dequantize() - stored_matrix()) < 0.012 * rms(stored_matrix())
    np.testing.assert_allclose(es.linear(x, w, backend=backend), x @ stored_matrix().T, rtol=0, atol=40)


def test_packing_gives_the_stored_bytes():
    assert es.Weights(stored_matrix()).packed == STORED.read_bytes()
    longer = b"".join(es.Weights(stored_matrix(2, inputs)).packed for inputs in (352, 385, 768, 769, 1537, 3073))
    assert hashlib.sha256(longer).hexdigest()[:16] == "61579a4faa681ae5"


@pytest.mark.parametrize("inputs", [1, 33, 480, 3073])
def test_the_bytes_are_the_rotated_weights_within_their_limits(inputs):
    matrix = normal(70, inputs)
    scales, sums, integers = unpacked(es.Weights(matrix))
    assert abs(integers - rotated(np.float64(matrix)) / 16 / scales[:, None]).max() <= 0.5 + 1e-9
    single, pair = abs(integers).max(1), abs(integers[:, ::2] + integers[:, 1::2]).max(1)
    assert single.max() <= 127 and pair.max() <= 128 and np.maximum(single, pair).min() >= 127
    assert sums.tolist() == integers.sum(1).tolist()


def test_any_type_and_layout_packs_as_its_values_do():
    matrix = np.round(normal(20, 300) * 8) / 8
    forms = [matrix.astype(kind) for kind in ("f2", "f8", ">f4", ml_dtypes.bfloat16)]
    forms += [np.asfortranarray(matrix), matrix[::-1, ::-1].copy()[::-1, ::-1], matrix.tolist()]
    forms += [torch.nn.Parameter(torch.from_numpy(matrix)), torch.from_numpy(matrix).bfloat16()]
    forms += [es.quantize(matrix, "int8", 1 / 8), es.quantize(matrix, "uint8", 1 / 8, 100)]
    for axis, count in enumerate(matrix.shape):
        scales, zero_points = 2.0 ** -(3 + np.arange(count) % 4), np.arange(count) % 7
        forms.append(es.quantize(matrix, "int16", scales, zero_points, channel_axis=axis))
    assert {bytes(es.Weights(form).packed) for form in forms} == {bytes(es.Weights(matrix).packed)}


def test_weights_never_change_and_pickle():
    matrix = normal(20, 40)
    w = es.Weights(matrix)
    before = bytearray(w.packed)
    twin = es.Weights.from_packed(before)
    assert w.packed.readonly and copy.deepcopy(w) is w
    matrix[:], before[64:] = 0, bytes(len(before) - 64)
    loaded = pickle.loads(pickle.dumps(w))
    assert type(loaded) is es.Weights and loaded.packed == twin.packed == w.packed != before


def test_weights_take_a_byte_each_once():
    matrix, x = normal(768, 3072), normal(2, 3072)
    es.linear(x, es.Weights(matrix[:1]))  # for the imports and the workspace
    tracemalloc.start()
    w = es.Weights(matrix)
    es.linear(x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.size < w.nbytes < peak < 1.05 * matrix.size


def test_no_cache_keeps_weights_alive():
    x, w = normal(2, 40), es.Weights(normal(20, 40))
    es.linear(x, w), es.linear(x, w, backend="reference")
    plan, memory = es.plan(es.linear, x, w), weakref.ref(w._packed.base)
    expected = plan(x, bias=normal(20))
    gc.disable()
    try:
        del w
        np.testing.assert_array_equal(plan(x, bias=normal(20)), expected)
        del plan
        assert memory() is None
    finally:
        gc.enable()


def with_entry(value):
    matrix = np.ones((40, 300))
    matrix[33, 299] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (with_entry(np.nan), r"matrix\[33, 299\] is nan; each weight must be a finite float32"),
        (np.float16(with_entry(-np.inf)), r"matrix\[33, 299\] is -inf"),
        (with_entry(1e39), r"is 1e\+39"),
        (es.QTensor(np.int8([[0, 100]]), 1e38), r"matrix\[0, 1\] is 1e\+40"),
        (np.ones(4), r"matrix has shape \(4,\); give it two axes"),
        (np.ones((2, 0)), "must number 1 to 131072"),
        (np.ones((1, 131073)), "must number 1 to 131072"),
        (np.ones((2, 2), np.int8), r"matrix is int8; pass QTensor"),
        ([[1, 2]], "matrix is int64; pass floats"),
        (None, "matrix is object; pass floats"),
    ],
)
def test_a_bad_matrix_names_the_fix(matrix, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.Weights(matrix)


def changed(at, value):
    packed = bytearray(STORED.read_bytes())
    packed[at] = value
    return bytes(packed)


@pytest.mark.parametrize(
    ("packed", "message"),
    [
        (b"", "not packed weights"),
        (changed(0, 0), "not packed weights"),
        (changed(8, 2), "version 2 of the format; upgrade"),
        (changed(8, 0), "damaged"),
        (changed(16, 40), "bytes, not"),
        (changed(23, 128), "bytes, not"),
        (changed(28, 1), "damaged"),
        (changed(63, 1), "damaged"),
        (STORED.read_bytes()[:-1], "copy them whole"),
        (STORED.read_bytes() + b"\0", "copy them whole"),
    ],
    ids=range(10),
)
def test_damaged_bytes_are_refused_in_python_and_in_c(packed, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.Weights.from_packed(packed)
    fenced = Fenced(len(packed), at_end=True).bytes
    fenced[:] = np.frombuffer(packed, np.uint8)
    assert lib.es_open_weights(pointer(fenced), len(packed), ffi.new("es_weights *")) == lib.ES_ERROR_PACKED


def test_packing_in_c_stays_in_its_memory_and_a_failure_leaves_nothing_that_opens():
    matrix, size, weights = stored_matrix(), ffi.new("size_t *"), ffi.new("es_weights *")
    assert lib.es_weights_size(*matrix.shape, size) == lib.ES_OK
    memory, info = Fenced(size[0], at_end=True).bytes, struct("es_tensor_info", type=lib.ES_FLOAT64)
    operand = struct("es_operand", info=info[0], data=pointer(matrix), rank=2, shape=ffi.new("size_t[]", matrix.shape))
    assert lib.es_pack_weights(operand[0], pointer(memory), size[0] - 1, weights) == lib.ES_ERROR_MEMORY
    assert lib.es_pack_weights(operand[0], pointer(memory), size[0], weights) == lib.ES_OK
    assert (weights.outputs, weights.inputs, weights.packed) == (*matrix.shape, pointer(memory))
    assert memory.tobytes() == STORED.read_bytes()
    matrix[-1, -1] = np.inf
    assert lib.es_pack_weights(operand[0], pointer(memory), size[0], weights) == lib.ES_ERROR_WEIGHT
    assert lib.es_open_weights(pointer(memory), size[0], weights) == lib.ES_ERROR_PACKED
    assert lib.es_weights_size(2**62, 100, size) == lib.es_weights_size(1, 131073, size) == lib.ES_ERROR_TOO_LARGE
