"""Kernels touch nothing outside their buffers, and write neither the input, the mask nor the plan."""

import math

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.cases import QUICK, TABLE, Case
from tests.support.contract import assert_top_k, stored
from tests.support.fences import Fenced, read_only_copy
from tests.support.tensors import arrays_of, assert_same_bits

from .calls import NULL, constant, ffi, info_of, lib, mask_of, pointer, struct

FAMILIES = ("lengths", "row_counts", "short_columns", "long_columns", "wrapped_columns")
SAMPLE = [*QUICK, *(case for name in FAMILIES for case in TABLE[name][::5])]
CASES = [case for case in SAMPLE if isinstance(case.axis, int)]


def run_fenced(case, x, mask, expected, isa, at_end):
    axis = case.axis % len(case.shape)
    is_top_k = isinstance(expected, tuple)
    outer, inner = math.prod(case.shape[:axis]), math.prod(case.shape[axis + 1 :])
    structs = [
        struct(
            "es_descriptor",
            op=constant(case.op),
            length=case.shape[axis],
            inner=inner or 1,
            beta=case.beta,
            allows_zero_beta=1,
            k=case.k if is_top_k else 0,
            isa=constant(f"isa_{isa}"),
        ),
        info_of(x),
        info_of(expected[0] if is_top_k else expected),
    ]
    arguments = [each[0] for each in structs]
    size, plan = ffi.new("size_t *"), ffi.new("es_plan **")
    assert lib.es_plan_size(*arguments, size) == lib.ES_OK
    memory = Fenced(size[0], at_end)
    assert lib.es_create(*arguments, pointer(memory.bytes), size[0], plan) == lib.ES_OK
    memory.make_read_only()

    source = read_only_copy(stored(x), at_end)
    mask = None if mask is None else read_only_copy(mask, at_end)
    masks = (NULL,) if mask is None else mask_of(mask, case.shape)
    outs = [Fenced(each.nbytes, at_end).bytes.view(each.dtype).reshape(each.shape) for each in arrays_of(expected)]
    workspace = Fenced(lib.es_workspace_size(plan[0]), at_end).bytes
    buffers = [pointer(array) for array in (source, *outs)]
    run = lib.es_run_top_k if is_top_k else lib.es_run
    assert run(plan[0], outer if inner else 0, *buffers, masks[0], pointer(workspace)) == lib.ES_OK
    lib.es_destroy(plan[0])
    return tuple(outs)


@pytest.mark.parametrize("at_end", [True, False], ids=["after", "before"])
def test_no_access_outside_the_buffers(at_end, cpu_backend):
    for case in CASES:
        x, mask = case.inputs()
        expected = case.run(x, mask, backend=cpu_backend)
        print(case)  # the last line printed names the case that faulted
        assert_same_bits(run_fenced(case, x, mask, expected, cpu_backend[4:], at_end), expected, case)


@pytest.mark.parametrize("length", [41, 100, 1000, 4000])
@pytest.mark.parametrize(("op", "scale", "zero_point"), [("top_k", 1 / 256, -128), ("log_top_k", 1 / 16, 127)])
def test_top_k_from_bytes_to_bytes(op, scale, zero_point, length, cpu_backend):
    """Only C asks for this. It stages its rows, so it has no room for the larger batches of an 8-bit softmax."""
    case = Case(op, "int8", (70, length), k=3)
    x, _ = case.inputs()
    layout = es.QTensor(np.empty((70, 3), np.int8), scale, zero_point), np.empty((70, 3), np.int64)
    values, indices = run_fenced(case, x, None, layout, cpu_backend[4:], at_end=True)
    assert_top_k(es.QTensor(values, scale, zero_point), indices, x, log=op == "log_top_k")
