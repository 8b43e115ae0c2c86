"""Groups in the C interface: its own checks, and guard pages around every buffer. NumPy alone."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.native.calls import NULL, constant, ffi, info_of, lib, pointer, struct
from tests.native.test_guard_pages import Fenced, read_only_copy
from tests.support.contract import stored
from tests.support.tensors import assert_same_bits

from .support import ORDERS, SCATTER, SIZES, logits, make_index

X = np.zeros(4, "float32")
FUNCTIONS = {**SCATTER, "softmax_grad": es.scatter_softmax_grad, "log_softmax_grad": es.scatter_log_softmax_grad}


def groups_of(array, **fields):
    defaults = {"kind": lib.ES_GROUP_INDEX, "entry_size": array.itemsize, "entries": pointer(array)}
    return struct("es_groups", **{**defaults, **fields})


def run_fenced(inputs, expected, at_end, **descriptor):
    """Runs on tensors of rank 3. Everything but the output and the workspace is read-only."""
    outer, length, inner = inputs[-1].shape
    structs = [struct("es_descriptor", length=length, inner=inner, beta=1, **descriptor)]
    structs += [info_of(inputs[-1]), info_of(expected)]
    arguments = [each[0] for each in structs]
    size, plan = ffi.new("size_t *"), ffi.new("es_plan **")
    assert lib.es_plan_size(*arguments, size) == lib.ES_OK
    memory = Fenced(size[0], at_end)
    assert lib.es_create(*arguments, pointer(memory.bytes), size[0], plan) == lib.ES_OK
    memory.make_read_only()
    sources = [read_only_copy(stored(each), at_end) for each in inputs]
    out, workspace = (
        Fenced(count, at_end).bytes for count in (stored(expected).nbytes, lib.es_workspace_size(plan[0]))
    )
    run = lib.es_run_grad if len(inputs) == 2 else lib.es_run
    assert run(plan[0], outer, *map(pointer, sources), pointer(out), NULL, pointer(workspace)) == lib.ES_OK
    assert_same_bits(out.view(expected.dtype).reshape(expected.shape), expected)


@pytest.mark.parametrize("at_end", [True, False], ids=["after", "before"])
@pytest.mark.parametrize("order", [*ORDERS, "offsets"])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_no_access_outside_the_buffers(op, order, at_end, cpu_backend):
    cases = [(SIZES, width, "float32") for width in (1, 3, 8, 9, 33)]
    cases += [([1], 1, "float32"), ([1] * 2048, 1, "float32"), ([4096], 1, "float32"), ([2048, 2048], 2, "float32")]
    cases += [([1] * 300, 7, "float64"), (SIZES, 1, "float16"), (SIZES, 11, "float16" if "grad" in op else "int8")]
    for number, (sizes, width, dtype) in enumerate(cases):
        index = make_index("sorted" if order == "offsets" else order, sizes)
        count = len(sizes) if order == "offsets" else int(index.max()) + 1
        inputs = [logits((2, len(index), width), dtype, seed=seed) for seed in range(2 if "grad" in op else 1)]
        expected = FUNCTIONS[op](*inputs, index, 1, count, backend=cpu_backend)
        entries = np.cumsum([0, *sizes]) if order == "offsets" else index
        entries = read_only_copy(entries.astype("int32" if number % 2 else "int64"), at_end)
        kind = lib.ES_GROUP_OFFSETS if order == "offsets" else lib.ES_GROUP_INDEX
        groups = groups_of(entries, count=count, kind=kind, epsilon=1e-16 if op == "softmax" else 0)
        run_fenced(inputs, expected, at_end, op=constant(op), groups=groups[0], isa=constant(f"isa_{cpu_backend[4:]}"))


def create(entries, descriptor, changes):
    entries = np.int64(entries)
    groups, info = groups_of(entries, **{"count": 2, **changes}), info_of(X)
    fields = {"op": lib.ES_SOFTMAX, "length": 4, "inner": 1, "beta": 1, "groups": groups[0], **descriptor}
    plan = ffi.new("es_plan **")
    status = lib.es_create(struct("es_descriptor", **fields)[0], info[0], info[0], NULL, 0, plan)
    assert (plan[0] == NULL) == (status != lib.ES_OK)
    lib.es_destroy(plan[0])
    return status


GOOD, OFFSETS = [0, 1, 1, 0], {"kind": lib.ES_GROUP_OFFSETS}


@pytest.mark.parametrize(
    ("status", "entries", "descriptor", "changes"),
    [
        ("ok", GOOD, {}, {}),
        ("ok", GOOD, {}, {"count": 2**63 - 1}),
        ("ok", [0, 4, 4], {}, OFFSETS),
        ("error_groups", [0, 2, 1, 0], {}, {}),
        ("error_groups", [0, -1, 1, 0], {}, {}),
        ("error_groups", [0, 2**32, 1, 0], {}, {}),
        ("error_inner", GOOD, {"inner": 0}, {}),
        ("error_groups", [0, 5, 4], {}, OFFSETS),
        ("error_groups", [0, -1, 4], {}, OFFSETS),
        ("error_groups", [1, 2, 4], {}, OFFSETS),
        ("error_groups", [0, 2, 3], {}, OFFSETS),
        ("error_groups", [0, 3, 2, 4], {}, {**OFFSETS, "count": 3}),
        ("error_groups", GOOD, {}, {"count": -1}),
        ("error_groups", GOOD, {}, {"kind": 0}),
        ("error_groups", GOOD, {}, {"entry_size": 2}),
        ("error_null", GOOD, {}, {"entries": NULL}),
        ("error_struct_size", GOOD, {}, {"size": 0}),
        ("error_descriptor", GOOD, {}, {"epsilon": float("nan")}),
        ("error_descriptor", GOOD, {"op": lib.ES_LOG_SOFTMAX}, {"epsilon": 1e-3}),
        ("error_too_large", GOOD, {"op": lib.ES_LOGSUMEXP}, {"count": 2**31}),
        ("error_too_large", GOOD, {"length": 2**32 - 1}, {}),
        ("error_unsupported", GOOD, {"op": lib.ES_TOP_K, "k": 1}, {}),
        ("error_unsupported", GOOD, {"mode": lib.ES_MODE_TFLITE}, {}),
    ],
)
def test_create_checks_the_groups(status, entries, descriptor, changes):
    assert create(entries, descriptor, changes) == constant(status)
