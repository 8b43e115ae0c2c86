"""Attention through the C interface: its shapes, its statuses, and the memory that it may touch."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.attention import QUICK, ROUNDED, Case
from tests.support.contract import stored
from tests.support.tensors import assert_same_bits, placed

from .calls import NULL, constant, ffi, info_of, lib, pointer, struct
from .test_guard_pages import Fenced, read_only_copy


def operand(role, tensor, array=None, **changes):
    """Its fields, for an array in C order."""
    array, info = stored(tensor) if array is None else array, (NULL,) if role == "mask" else info_of(tensor)
    fields = {"size": ffi.sizeof("es_operand"), "role": constant(role), "info": info[0], "data": pointer(array)}
    return {**fields, "rank": array.ndim, "shape": ffi.new("size_t[]", array.shape), **changes}


def create(case, operands, **changes):
    fields = {"length": case.depth, "inner": 1, "value_depth": case.value_depth, "causal": case.causal}
    fields["allows_zero_beta"] = 1
    beta = case.depth**-0.5 if case.beta is None else case.beta
    descriptor, plan = (
        struct("es_descriptor", op=lib.ES_ATTENTION, beta=beta, **{**fields, **changes}),
        ffi.new("es_plan **"),
    )
    status = lib.es_create_operands(descriptor[0], ffi.new("es_operand[]", operands), len(operands), NULL, 0, plan)
    return status, ffi.gc(plan[0], lib.es_destroy)


def run(plan, operands, workspace):
    return lib.es_run_operands(plan, 1, ffi.new("es_operand[]", operands), len(operands), workspace)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("int8", [False, True])
def test_it_stays_inside_its_buffers_and_ignores_what_the_workspace_held(at_end, int8, cpu_backend):
    for case in [case for cases in ROUNDED.values() for case in cases] if int8 else QUICK:
        (q, k, v), options = case.arguments()
        expected = es.attention(q, k, v, **options, int8=int8, dtype=case.dtype, backend=cpu_backend)
        tensors = {"input": q, "keys": k, "values": v, "mask": options["mask"], "bias": options["bias"]}
        arrays = {role: read_only_copy(stored(x), at_end) for role, x in tensors.items() if x is not None}
        y = placed(stored(expected), Fenced(stored(expected).nbytes, at_end).bytes)
        y[...] = 0
        operands = [operand("output", expected, y), *(operand(role, tensors[role], x) for role, x in arrays.items())]
        status, plan = create(case, operands, int8=int8, isa=constant(cpu_backend.replace("cpu-", "isa_")))
        workspace = Fenced(lib.es_workspace_size(plan), at_end)
        assert (status, run(plan, operands, pointer(workspace.bytes))) == (0, 0), case
        assert_same_bits(y, stored(expected), case)


CASE = Case(3, 5, 4, 2, heads=4)


@pytest.fixture
def call():
    (q, k, v), _ = CASE.arguments()
    arrays = {"input": q, "keys": k, "values": v, "output": np.full((4, 3, 2), 7, np.float32)}
    return arrays, {role: operand(role, array) for role, array in arrays.items()}


def test_a_bad_plan(call):
    arrays, good = call
    for error, changes in (
        ("descriptor", {"length": 0}),
        ("descriptor", {"value_depth": 0}),
        ("descriptor", {"inner": 2}),
        ("too_large", {"length": 513}),
        ("too_large", {"value_depth": 513}),
        ("unsupported", {"mode": lib.ES_MODE_TFLITE}),
    ):
        assert create(CASE, list(good.values()), **changes)[0] == constant(f"error_{error}"), changes
    for keys in (es.quantize(arrays["keys"], "int16"), es.quantize(arrays["keys"], "int8", channel_axis=0)):
        info = info_of(keys)
        assert (
            create(CASE, list({**good, "keys": operand("keys", keys, info=info[0])}.values()))[0] == lib.ES_ERROR_TYPE
        )
    assert create(CASE, [good["input"], good["keys"], good["output"]])[0] == lib.ES_ERROR_OPERAND

    descriptor = struct("es_descriptor", op=lib.ES_ATTENTION, length=4, inner=1, value_depth=2, beta=1)
    info = good["input"]["info"]
    assert lib.es_plan_size(descriptor[0], info, info, ffi.new("size_t *")) == lib.ES_ERROR_OPERAND


def test_a_bad_run_writes_nothing(call):
    arrays, good = call
    plan = create(CASE, list(good.values()))[1]
    workspace, keep = np.empty(lib.es_workspace_size(plan), np.uint8), np.ones(5, bool)
    good["mask"] = operand("mask", keep)

    def sizes(*shape):
        return {"rank": len(shape), "shape": ffi.new("size_t[]", shape)}

    for error, role, changes in (
        ("operand", "input", sizes(3, 3, 4)),
        ("operand", "input", sizes(4, 3, 5)),
        ("operand", "input", sizes(4)),
        ("operand", "input", {"rank": 33}),
        ("operand", "keys", sizes(0, 5, 4)),
        ("operand", "keys", sizes(2, 2, 5, 4)),
        ("operand", "keys", {"strides": ffi.new("ptrdiff_t[]", [80, 4, 20])}),
        ("operand", "values", sizes(2, 4, 2)),
        ("operand", "output", sizes(4, 2, 2)),
        ("mask", "mask", sizes(4)),
        ("null", "values", {"data": NULL}),
        ("null", "keys", {"shape": NULL}),
        ("too_large", "keys", {"strides": ffi.new("ptrdiff_t[]", [0, np.iinfo(np.intp).max // 2, 4])}),
        ("overlap", "output", {"data": good["values"]["data"]}),
        ("overlap", "output", {"strides": ffi.new("ptrdiff_t[]", [0, 8, 4])}),
    ):
        operands = list({**good, role: {**good[role], **changes}}.values())
        assert run(plan, operands, pointer(workspace)) == constant(f"error_{error}"), (role, changes)
    assert run(plan, list(good.values()), NULL) == lib.ES_ERROR_NULL
    assert (arrays["output"] == 7).all()
    assert run(plan, list(good.values()), pointer(workspace)) == 0 and (arrays["output"] != 7).all()
