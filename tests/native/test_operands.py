"""The C functions on arrays of operands, and structs of other sizes than today's."""

import numpy as np
import pytest

from .calls import NULL, constant, ffi, lib, pointer, struct

SIZE = ffi.sizeof("es_operand")
WORKSPACE = np.empty(1 << 20, np.uint8)


def operand(role, array, **changes):
    """Its fields. A mask or a bias broadcasts to 2 x 4."""
    kind = constant(array.dtype.name.replace("bool", "uint8"))
    fields = {
        "size": SIZE,
        "role": constant(role),
        "info": struct("es_tensor_info", type=kind)[0],
        "data": pointer(array),
    }
    if role in ("mask", "bias"):
        strides = ffi.new("ptrdiff_t[]", np.broadcast_to(array, (2, 4)).strides)
        fields.update(rank=2, shape=ffi.new("size_t[]", [2, 4]), strides=strides)
    return {**fields, **changes}


def create(op, operands, **fields):
    descriptor = struct("es_descriptor", op=constant(op), length=4, inner=1, beta=1, **fields)[0]
    plan, size, array = ffi.new("es_plan **"), ffi.new("size_t *"), ffi.new("es_operand[]", operands)
    status = lib.es_create_operands(descriptor, array, len(operands), NULL, 0, plan)
    assert status == lib.es_plan_size_operands(descriptor, array, len(operands), size) and bool(status) != bool(plan[0])
    return status, ffi.gc(plan[0], lib.es_destroy)


def run(plan, operands):
    return lib.es_run_operands(plan, 2, ffi.new("es_operand[]", operands), len(operands), pointer(WORKSPACE))


@pytest.fixture
def loss():
    """The arrays of a cross-entropy, and their operands by role."""
    arrays = {
        "output": np.full(2, 7, np.float32),
        "bias": np.log([1, 1, 2, 4], dtype=np.float16),
        "targets": np.int32([0, 2]),
        "mask": np.array([[True] * 4, [True, True, True, False]]),
        "input": np.zeros((2, 4), np.float32),
    }
    return arrays, {role: operand(role, array) for role, array in arrays.items()}


def test_conversions_run_as_any_other_operation():
    reals, steps = np.float32([[0, 1, 2, 3], [-1, 0.24, 0.26, 99]]), np.zeros((2, 4), np.int8)
    info = struct("es_tensor_info", type=lib.ES_INT8, scale=0.5, zero_point=1)[0]
    there = [operand("input", reals), operand("output", steps, info=info)]
    assert create("quantize", there)[0] == lib.ES_ERROR_TYPE
    assert create("quantize", there, quotient=lib.ES_FLOAT64, k=1)[0] == lib.ES_ERROR_DESCRIPTOR
    plan = create("quantize", there, quotient=lib.ES_FLOAT64)[1]
    assert run(plan, [*there, operand("mask", np.ones(4, bool))]) == lib.ES_ERROR_OPERAND and not steps.any()
    assert run(plan, there) == 0 and steps.tolist() == [[1, 3, 5, 7], [-1, 1, 2, 127]]
    back = [operand("input", steps, info=info), operand("output", reals)]
    assert run(create("dequantize", back)[1], back) == 0 and reals.tolist() == [[0, 1, 2, 3], [-1, 0, 0.5, 63]]


def test_one_array_serves_to_create_and_to_run(loss):
    arrays, operands = loss
    status, plan = create("cross_entropy", list(operands.values()))
    assert (status, run(plan, list(operands.values()))) == (0, 0)
    assert arrays["output"] == pytest.approx(np.log([8, 2]), 1e-3)
    del operands["mask"]
    assert run(plan, list(operands.values())[::-1]) == 0 and arrays["output"] == pytest.approx(np.log([8, 4]), 1e-3)


def test_a_target_is_ignored_only_when_the_descriptor_says_so(loss):
    arrays, operands = loss
    for fields, first in [({}, np.log(8)), ({"has_ignore_index": 1}, 0)]:
        assert run(create("cross_entropy", list(operands.values()), **fields)[1], list(operands.values())) == 0
        assert arrays["output"][0] == pytest.approx(first, 1e-3)


def test_a_bad_plan(loss):
    arrays, given = loss
    x, y, bias, targets = (given[role] for role in ("input", "output", "bias", "targets"))
    offsets = ffi.new("int32_t[]", [0, 4])
    groups = struct("es_groups", kind=lib.ES_GROUP_OFFSETS, entry_size=4, entries=offsets, count=1)[0]
    as_bias, as_indices = {**targets, "role": lib.ES_BIAS}, {**x, "role": lib.ES_INDICES}
    for error, op, operands, fields in [
        ("operand", "softmax", [], {}),
        ("operand", "softmax", [x], {}),
        ("operand", "softmax", [x, y, x], {}),
        ("operand", "softmax", [x, y, targets], {}),
        ("operand", "softmax", [x, y, {**bias, "role": 0}], {}),
        ("operand", "softmax", [x, y, {**bias, "role": 99}], {}),
        ("operand", "cross_entropy", [x, y], {}),
        ("operand", "softmax_grad", [x, y, operand("gradient", arrays["input"]), bias], {}),
        ("null", "softmax", [x, y, {**bias, "info": NULL}], {}),
        ("struct_size", "softmax", [x, {**y, "size": 8}], {}),
        ("struct_size", "softmax", [{**x, "size": SIZE + 8}, y], {}),
        ("type", "softmax", [x, y, as_bias], {}),
        ("type", "softmax", [{**targets, "role": lib.ES_INPUT}, y], {}),
        ("type", "top_k", [x, y, as_indices], {"k": 1}),
        ("type", "cross_entropy", [x, y, {**x, "role": lib.ES_TARGETS}], {}),
        ("type", "softmax_grad", [x, y, {**bias, "role": lib.ES_GRADIENT}], {}),
        ("unsupported", "softmax", [x, y, bias], {"groups": groups}),
        ("unsupported", "cross_entropy", [x, y, targets], {"groups": groups}),
        ("unsupported", "softmax", [x, y, bias], {"mode": lib.ES_MODE_TFLITE}),
    ]:
        assert create(op, operands, **fields)[0] == constant(f"error_{error}"), (op, operands)


def test_a_bad_run_writes_nothing(loss):
    arrays, operands = loss
    plan = create("cross_entropy", list(operands.values()))[1]
    outside, output = np.int32([0, 4]), pointer(arrays["output"])
    for error, role, changes in [
        ("operand", "bias", None),
        ("operand", "targets", None),
        ("operand", "bias", {"rank": 1}),
        ("operand", "input", {"rank": 2}),
        ("mask", "mask", {"rank": 1}),
        ("null", "bias", {"data": NULL}),
        ("null", "targets", {"data": NULL}),
        ("index", "targets", {"data": pointer(outside)}),
        *(("overlap", role, {"data": output}) for role in ("bias", "mask", "targets")),
    ]:
        changed = {**operands, role: changes and {**operands[role], **changes}}
        assert run(plan, [each for each in changed.values() if each]) == constant(f"error_{error}"), (role, changes)
    assert lib.es_run(plan, 2, pointer(arrays["input"]), output, NULL, pointer(WORKSPACE)) == lib.ES_ERROR_ENTRY
    assert (
        lib.es_run_operands(plan, 2, NULL, 5, pointer(WORKSPACE)) == run(NULL, [operands["input"]]) == lib.ES_ERROR_NULL
    )
    assert (arrays["output"] == 7).all()


def test_a_descriptor_of_any_other_size_is_refused(loss):
    _, operands = loss
    for size in (
        ffi.offsetof("es_descriptor", "has_ignore_index"),
        *(ffi.sizeof("es_descriptor") + n for n in (-8, 8)),
    ):
        assert create("cross_entropy", list(operands.values()), size=size)[0] == lib.ES_ERROR_STRUCT_SIZE
