"""Weights for the linear layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.arrays import HostArray, is_torch_tensor
from ..core.dtypes import as_dtype, is_float, is_quantized
from ..core.errors import ArgumentError
from ..core.packed import MAX_INPUTS, PackedWeights, copy_bytes
from ..core.qtensor import require_host, unlabel
from ..core.tensor_info import TensorInfo
from ..runtime.calls import MAX_CACHED_BYTES
from ..support.cache import Cache

_MAX_CACHED_PLANS = 16


class Weights(PackedWeights):
    """A matrix of outputs x inputs, as in `torch.nn.Linear`, packed for `linear` at about a byte for each weight.

    `matrix` is floats or a QTensor, and nothing of it is kept. Weights never change, so threads may share them.
    """

    __slots__ = ("_plain", "_plans")

    def __init__(self, matrix: Any) -> None:
        from ..backends.cpu.packing import pack  # only packing needs the C library

        self._adopt(pack(*_checked(matrix)))

    @classmethod
    def from_packed(cls, packed: Any) -> Weights:
        """From a copy of the bytes of some weights' `packed`."""
        weights = cls.__new__(cls)
        weights._adopt(copy_bytes(packed))
        return weights

    def _adopt(self, packed: HostArray) -> None:
        super().__init__(packed)
        # The weights keep their own plans, so that no cache outlives them. Those plans hold a plain twin, since a
        # circle of references would delay the freeing.
        self._plain = PackedWeights(packed)
        self._plans: Cache[Any] = Cache(_MAX_CACHED_PLANS, MAX_CACHED_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights.from_packed, (self._packed.tobytes(),)


def require_weights(w: Any) -> Weights:
    if not isinstance(w, Weights):
        raise ArgumentError(f"w is a {type(w).__name__}; pack it once with w = Weights(matrix), and pass that")
    return w


def _checked(matrix: Any) -> tuple[HostArray, TensorInfo]:
    given, quantization = unlabel(matrix.detach() if is_torch_tensor(matrix) else matrix, "matrix")
    array = require_host(given, "matrix")
    dtype = as_dtype(array.dtype)
    if quantization is None and not is_float(dtype):
        fix = "QTensor(matrix, scale, zero_point)" if is_quantized(dtype) else "floats, such as np.float32(matrix)"
        raise ArgumentError(f"matrix is {dtype}; pass {fix}")
    if array.ndim != 2:
        raise ArgumentError(f"matrix has shape {array.shape}; give it two axes, outputs x inputs")
    if not 1 <= array.shape[1] <= MAX_INPUTS:
        raise ArgumentError(
            f"matrix has shape {array.shape}, but its inputs, the last axis, must number 1 to {MAX_INPUTS}"
        )
    return np.asarray(array, dtype), TensorInfo(array.shape, dtype, *(quantization or ()))
