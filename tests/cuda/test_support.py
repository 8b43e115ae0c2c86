"""What needs no CUDA library: the support rules, and the error for a missing build."""

import sys

import pytest

import edgesoftmax as es
from edgesoftmax.backends import Operation, SoftmaxDescriptor, TopKDescriptor, cuda
from edgesoftmax.backends.cuda.support import CudaSupport
from edgesoftmax.descriptors.operands import BIAS
from tests.support.cases import INTEGERS, TYPES

why_unsupported = CudaSupport().why_unsupported
LAST_AXIS = SoftmaxDescriptor((1,))


def info(dtype, shape=(2, 3)):
    return es.TensorInfo(shape, dtype, 0.1 if dtype in INTEGERS else None)


def test_each_type_goes_to_itself_and_to_float32():
    operations = {(a, b): Operation(LAST_AXIS, (info(a),), (info(b),)) for a in TYPES for b in TYPES}
    taken = {pair for pair, operation in operations.items() if why_unsupported(operation) is None}
    assert taken == {(a, b) for a in TYPES if a not in ("float64", "int16") for b in (a, "float32")}


@pytest.mark.parametrize(
    ("descriptor", "source", "result", "reason"),
    [
        (TopKDescriptor((1,), k=1025), info("float32", (1, 2000)), info("float32"), "k is at most 1024, not 1025"),
        (SoftmaxDescriptor((1,), mode="tflite"), info("int8"), info("int8"), 'no mode="tflite"'),
        (LAST_AXIS, info("float64"), info("float64"), "not float64"),
        (LAST_AXIS, info("float32"), info("int8"), "not int8 from float32"),
        (LAST_AXIS, es.TensorInfo((2, 3), "int8", [1, 2], 0, 0), info("int8"), "one for each channel"),
        (LAST_AXIS, info("int8", (1, 2**31)), info("int8", (1, 2**31)), "at most 2147483647"),
    ],
)
def test_the_rest_is_declined_with_a_reason(descriptor, source, result, reason):
    assert reason in why_unsupported(Operation(descriptor, (source,), (result,)))


def test_a_float64_bias_is_declined():
    operation = Operation.of(LAST_AXIS, [info("float32"), info("float64")], optional=[BIAS])
    assert why_unsupported(operation) == "it takes a bias of float32, float16, bfloat16, not float64"


def test_a_missing_build_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "_edgesoftmax.cuda_ffi", None)
    with pytest.raises(es.BackendError, match=r"not built.*EDGESOFTMAX_CUDA=ON pip install \."):
        cuda.create_backend()
