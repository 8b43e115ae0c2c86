"""From a public function's arguments to its result, through the cache of plans."""

from __future__ import annotations

from collections.abc import Sequence
from operator import is_not
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.protocols import DirectCall
from ..core.arrays import HOST, as_array, device_of
from ..core.packed import PackedWeights
from ..core.qtensor import QTensor
from ..core.quantization import Quantization
from ..core.tensor_info import TensorInfo
from ..descriptors.base import Descriptor
from ..descriptors.operands import Operand
from ..descriptors.operation import Operation
from ..support.cache import Cache
from .accepting import as_flags, signature, stored_info
from .direct import direct_call
from .plan import Plan

_IMMUTABLE = (type(None), int, float, str, type, np.number, np.bool_, np.dtype, Quantization, PackedWeights)

MAX_CACHED_PLANS, MAX_CACHED_BYTES = 1024, 64 << 20

shared_cache: Cache[Any] = Cache(MAX_CACHED_PLANS, MAX_CACHED_BYTES)
"""Of plans, and of their direct calls. Only Weights have caches of their own."""

_device_types: set[type] = set()  # of the arrays that have come from a device so far


def call(
    kind: type[Descriptor],
    values: tuple[Any, ...],
    arguments: tuple[Any, ...],
    out: Any,
    mask: Any,
    stream: Any,
    cache: Cache[Any] = shared_cache,
) -> Any:
    """Run an operation: by its direct call if that takes the values, and otherwise by its plan.

    `values` has the required operands, and then optional ones, with None for any that is not given.
    `arguments` are the threads, those of `kind.of`, and the backend. Any that must be integers come in the first three,
    whose types are part of each key: True must not pass for 1.
    """
    x, quantization, direct = values[0], None, None
    key: tuple[Any, ...]
    if type(x) is QTensor and x._quantization.channel_axis is None:
        x, quantization = x._data, x._quantization
    is_plain = stream is None and (type(x) is ndarray or type(x) in _device_types)
    if is_plain:
        # On the host the key has only the rank, so that a changing shape costs nothing.
        size = x.ndim if type(x) is ndarray else x.shape
        key = kind, arguments, type(arguments[0]), type(arguments[1]), type(arguments[2]), x.dtype, size, quantization
        if len(values) > 1:
            key += kind.key_of(values[1:])
        try:
            direct = cache.get(key)
        except TypeError:  # an argument such as a list of axes has no hash
            direct = None
        if direct is not None and (result := direct(values, out, mask)) is not None:
            return result

    if mask is not None or len(values) > 1 or type(x) is not ndarray:
        viewed, flags = tuple(map(_viewed, kind.operands + kind.optional, values)), as_flags(mask)
        if flags is not mask or any(map(is_not, viewed, values)):  # the direct call may take these
            return call(kind, viewed, arguments, out, flags, stream, cache)
    made = cached_plan(kind, values, arguments, None, cache)
    has_gaps = len(values) > len(made._operation.inputs)
    if is_plain and direct is None and _is_immutable(key) and (type(x) is ndarray or device_of(x) != HOST):
        direct = direct_call(made._operation, made._workload, any_shape=True) if type(x) is ndarray else made._direct
        cache.put(key, _skipping_gaps(direct) if has_gaps else direct, made._operation.bytes_held)
    elif not is_plain and device_of(x) != HOST:
        _device_types.add(type(x))
    given = _without_gaps(values) if has_gaps else values
    return made.__call__(*given, out=out, mask=mask, stream=stream)  # a method call is quicker than made(...)


def cached_plan(
    kind: type[Descriptor],
    values: Sequence[Any],
    arguments: tuple[Any, ...],
    stream: Any = None,
    cache: Cache[Any] = shared_cache,
) -> Plan:
    """The plan for a `call` of these arguments. A value may be a TensorInfo."""
    count = len(kind.operands)
    examples = tuple([signature(value, operand.name) for operand, value in zip(kind.operands, values)])
    optional: tuple[Operand, ...] = ()
    for operand, value in zip(kind.optional, values[count:]):
        if value is not None:
            optional += (operand,)
            examples += (signature(value, operand.name),)
    key = kind, arguments, *map(type, arguments[:3]), examples, optional, stream
    try:
        made: Plan | None = cache.get(key)
    except TypeError:
        made = None
    if made is None:
        threads, *attributes, backend = arguments
        inputs = list(map(stored_info, kind.operands + optional, examples))
        descriptor = kind.of(inputs[:count], *attributes)
        descriptor.check_inputs(inputs, optional)
        operation = Operation.of(descriptor, inputs, threads, optional)
        made = Plan(operation, backend_for(examples[kind.lead][3], backend), stream)
        if _is_immutable((arguments, examples, stream)):
            cache.put(key, made, operation.bytes_held)
    return made


def backend_for(device: str, backend: str | None) -> str:
    """Without a named backend, it is the native one for where the data lives."""
    return ("cpu" if device == HOST else device) if backend is None else backend


def _viewed(operand: Operand, value: Any) -> Any:
    is_ready = value is None or isinstance(value, (ndarray, QTensor, TensorInfo))
    return value if is_ready else as_array(value, operand.name)


def _without_gaps(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([value for value in values if value is not None])


def _skipping_gaps(direct: DirectCall) -> DirectCall:
    return lambda values, out, mask: direct(_without_gaps(values), out, mask)


def _is_immutable(value: Any) -> bool:
    """Whether `value` can be part of a key. A PyTorch tensor, for one, keeps its hash when its number changes."""
    if isinstance(value, _IMMUTABLE) or (type(value).__module__, type(value).__name__) == ("torch", "dtype"):
        return True
    return isinstance(value, tuple) and all(map(_is_immutable, value))
