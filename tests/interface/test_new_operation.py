"""An operation without rows, a beta or a mask fits the mould: `x * gain + shift + residual`."""

from dataclasses import dataclass

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends import Descriptor, Workload, registry
from edgesoftmax.descriptors.operands import Extent, Operand, reals
from edgesoftmax.runtime.calls import call
from edgesoftmax.runtime.planning import planned_as


@dataclass(frozen=True)
class AffineDescriptor(Descriptor):
    gain: float

    name = "affine"
    optional = (Operand("shift", "shift", reals, Extent.DERIVED), Operand("residual", "residual", reals))

    @classmethod
    def of(cls, inputs, gain):
        return cls(gain)

    def operand_sizes(self, operand, x):
        return x[-1:] if operand.name == "shift" else x


@planned_as(AffineDescriptor)
def affine(x, gain, shift=None, residual=None, *, out=None, mask=None, backend="affine", threads=1, stream=None):
    return call(AffineDescriptor, (x, shift, residual), (threads, gain, backend), out, mask, stream)


class AffineWorkload(Workload):
    kernel = "affine"

    def __init__(self, operation):
        self.gain = operation.descriptor.gain

    def run(self, inputs, outputs, mask=None, stream=None):
        outputs[0][...] = sum(inputs[1:], inputs[0] * self.gain)


class AffineBackend:
    name, device, create_workload, capabilities = "affine", None, AffineWorkload, ("shift", "residual")

    def why_unsupported(self, operation):
        return None


class OlderBackend(AffineBackend):
    capabilities = ("shift",)


@pytest.fixture(autouse=True)
def backends(monkeypatch):
    monkeypatch.setitem(registry._factories, "affine", AffineBackend)
    monkeypatch.setitem(registry._factories, "older", OlderBackend)


X, SHIFT = np.float32([[1, 2], [3, 4]]), np.float32([10, 20])


def test_each_optional_operand_may_be_left_out():
    for _ in range(2):  # the second time, through the cache
        assert affine(X, 2).tolist() == [[2, 4], [6, 8]]
        assert affine(X, 2, SHIFT).tolist() == affine(X, 2, [10.0, 20.0]).tolist() == [[12, 24], [16, 28]]
        assert affine(X, 2, residual=X).tolist() == [[3, 6], [9, 12]]
        assert affine(X, 2, SHIFT, X).tolist() == [[13, 26], [19, 32]]


def test_it_has_plans_and_bound_calls():
    plan = es.plan(affine, es.TensorInfo((None, 2), "float32"), 2, residual=X)
    assert plan(X[:1], X[1:]).tolist() == plan.bind(X[:1], X[1:])().tolist() == [[5, 8]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shift": X}, r"shift has shape \(2, 2\), but x of shape \(2, 2\) calls for \(2,\)"),
        ({"residual": SHIFT}, "residual has shape"),
        ({"mask": X > 0}, "affine takes no mask"),
        ({"out": X}, "out shares memory"),
        ({"backend": "cpu"}, "no kernel for AffineDescriptor"),
        ({"backend": "older", "residual": X}, "takes no residual for affine"),
    ],
)
def test_it_has_the_common_checks(options, message):
    with pytest.raises(es.Error, match=message):
        affine(X, 2, **options)
