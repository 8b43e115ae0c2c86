"""The linear layer and the norms, straight from their definitions. `x` is not rounded to 8 bits here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...descriptors.base import Descriptor
from ...descriptors.linear import LinearDescriptor
from ...descriptors.norm import LayerNormDescriptor, NormDescriptor, RmsNormDescriptor
from ...descriptors.operation import Operation
from ..protocols import Workload

Algorithm = Callable[..., Any]
"""Takes the descriptor, and each operand by name in float64."""

_ACTIVATIONS: dict[Any, Callable[[Any], Any]] = {
    None: lambda y: y,
    "relu": lambda y: np.maximum(y, 0),
    "gelu": lambda y: y * np.vectorize(math.erfc, [float])(-y / math.sqrt(2)) / 2,
    "gelu_tanh": lambda y: y * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3))) / 2,
    "silu": lambda y: y / (1 + np.exp(-y)),
}


def linear(descriptor: LinearDescriptor, x: Any, bias: Any = 0.0, residual: Any = 0.0) -> Any:
    y = np.empty(descriptor.result_sizes(x.shape)[0])
    for outputs, weights in descriptor.weights.parts():
        y[..., outputs] = x @ weights.T
    return _ACTIVATIONS[descriptor.activation](y + bias) + residual


def rms_norm(descriptor: NormDescriptor, x: Any, weight: Any = 1.0) -> Any:
    size = np.sqrt(np.mean(x * x, -1, keepdims=True) + descriptor.epsilon)
    return x / np.where(size == 0, 1, size) * weight


def layer_norm(descriptor: NormDescriptor, x: Any, weight: Any = 1.0, bias: Any = 0.0) -> Any:
    x = x - x[..., :1]  # so that a constant row has no deviation at all
    return rms_norm(descriptor, x - x.mean(-1, keepdims=True), weight) + bias


ALGORITHMS: dict[type[Descriptor], Algorithm] = {
    LinearDescriptor: linear,
    LayerNormDescriptor: layer_norm,
    RmsNormDescriptor: rms_norm,
}


class LayerWorkload(Workload):
    def __init__(self, algorithm: Algorithm, operation: Operation) -> None:
        self._algorithm, self._operation = algorithm, operation

    @property
    def kernel(self) -> str:
        return f"{self._operation.descriptor.name}_reference"

    def run(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> None:
        with np.errstate(all="ignore"):  # infinities and NaN are results here, not accidents
            named = {operand.name: array.astype(float) for operand, array in zip(self._operation.operands, inputs)}
            y = self._algorithm(self._operation.descriptor, **named)
            outputs[0][...] = np.where(np.isfinite(named["x"]).all(-1, keepdims=True), y, np.nan)
