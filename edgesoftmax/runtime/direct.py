"""The everyday call at the least cost: arrays that are exactly as planned go straight to the workload.

For small tensors the cost is the call. A direct call only recognises. Whatever it passes over takes
the plan's general path, which converts it or says what is wrong.
"""

from __future__ import annotations

from typing import Any

from ..backends.protocols import DirectCall, DirectWorkload, Workload
from ..core.qtensor import QTensor, label
from ..core.quantization import Quantization
from ..core.tensor_info import quantization_of
from ..descriptors.operation import Operation


def pass_over(values: tuple[Any, ...], out: Any, mask: Any) -> None:
    return None


def direct_call(operation: Operation, workload: Workload, any_shape: bool = False) -> DirectCall:
    """The workload's direct call, made to take and give QTensors too."""
    run = workload.direct_call(any_shape) if isinstance(workload, DirectWorkload) else None
    sources = [(place, quantization_of(info)) for place, info in enumerate(operation.inputs) if info.scale is not None]
    result, count = quantization_of(operation.outputs[0]), len(operation.inputs)
    source = quantization_of(operation.inputs[0]) if operation.descriptor.in_place else None
    has_several_results = len(operation.outputs) > 1
    if run is None or (not sources and result is None):
        return run or pass_over

    def call(given: tuple[Any, ...], out: Any, mask: Any) -> Any:
        if len(given) != count:
            return None
        arrays = list(given)
        for place, quantization in sources:
            value = arrays[place]
            if type(value) is not QTensor or value._quantization != quantization:
                return None
            arrays[place] = value._data
        values = tuple(arrays)
        if has_several_results:
            return run(values, out, mask) if result is None else _run_labelled(run, result, values, out, mask)
        if type(out) is QTensor:  # with the input's own quantization it may be the input, which is an error
            return out if out._quantization == result != source and run(values, out._data, mask) is not None else None
        y = run(values, out, mask)
        return None if y is None else label(y, result)

    return call


def _run_labelled(run: DirectCall, quantization: Quantization, values: tuple[Any, ...], out: Any, mask: Any) -> Any:
    """For several results, of which the first is quantized."""
    if type(out) is tuple and out and type(out[0]) is QTensor:
        fits = out[0]._quantization == quantization
        return out if fits and run(values, (out[0]._data, *out[1:]), mask) is not None else None
    results = run(values, out, mask)
    return None if results is None else (label(results[0], quantization), *results[1:])
