"""The everyday call, at the least cost: one contiguous input exactly as planned, and one such output.

For small tensors the cost is the call. A shortcut only recognises; whatever it passes
over goes the long way through the plan, which converts it or says what is wrong.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy
from numpy import empty, ndarray

from ..backends.protocols import Workload
from ..core.descriptors import Operation
from ..core.qtensor import QTensor, label
from ..core.tensor_info import quantization_of

Shortcut = Callable[[Any, Any], Any]
"""Takes `x` and `out`; returns the result, or None having done nothing."""


def _never(x: Any, out: Any) -> None:
    return None


def make_shortcut(operation: Operation, workload: Workload) -> Shortcut:
    quick_call = getattr(workload, "quick_call", None)
    if quick_call is None or len(operation.inputs) != 1 or len(operation.outputs) != 1:
        return _never
    (source,), (result,) = operation.inputs, operation.outputs
    varying, rank = source.shape.count(None), len(source.shape)
    fixed, fixed_out = source.shape[varying:], result.shape[varying:]
    if None in fixed or 0 in fixed:
        return _never
    try_run = quick_call(source.shape)
    # NumPy has one shared instance of each plain type, and identity is the quickest test.
    dtype, out_dtype = numpy.dtype(source.dtype.type), numpy.dtype(result.dtype.type)
    quantization, out_quantization = quantization_of(source), quantization_of(result)

    def shortcut(x: Any, out: Any) -> Any:
        if quantization is not None:
            if type(x) is not QTensor or x._quantization != quantization or out is x:
                return None
            x = x._data
        if type(x) is not ndarray or x.dtype is not dtype:
            return None
        shape: Any = x.shape
        if varying:
            if len(shape) != rank or shape[varying:] != fixed:
                return None
            shape = shape[:varying] + fixed_out
        elif shape == fixed:
            shape = fixed_out
        else:
            return None

        if out is None:
            try:
                y = empty(shape, out_dtype)
            except MemoryError:
                return None
        else:
            y = out._data if type(out) is QTensor and out._quantization == out_quantization else out
            if type(y) is not ndarray or y.dtype is not out_dtype or y.shape != shape:
                return None
        if not try_run(x, y):
            return None
        if out_quantization is None:
            return y
        return out if type(out) is QTensor else label(y, out_quantization)

    return shortcut
