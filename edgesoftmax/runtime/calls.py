"""From a public function's arguments to its result, or to its plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import is_not
from typing import Any, NamedTuple, TypeVar

from numpy import ndarray

from ..core.arrays import HOST, as_array, device_of
from ..core.cache import is_immutable
from ..core.dtypes import as_dtype
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..core.tensor_info import TensorInfo, shape_fits
from ..descriptors.base import DenseDescriptor, Descriptor
from ..descriptors.biased import with_bias
from ..descriptors.operands import BIAS, Operand
from .device import with_groups_on_device
from .direct import direct_call
from .operands import as_flags, signature, split_out, stored_info
from .plan import Container, Plan, cache

Function = TypeVar("Function", bound=Callable[..., Any])

_plannable: list[Callable[..., Any]] = []
_find = cache.get
_device_types: set[type] = set()  # of the arrays that have come from a device so far


class Planning(NamedTuple):
    """Passed as a function's `stream`, it asks for the plan in place of the result."""

    stream: Any


def plannable(function: Function) -> Function:
    """Lets `plan` take a function, which must pass its `stream` on to one of the calls below."""
    _plannable.append(function)
    return function


def plan(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """Prepare `function(*args, **kwargs)` to run many times.

    Each tensor may be an example or a TensorInfo, with None for leading dimensions that vary.
    The plan is then called with the values alone, and `out`, `mask`, `bias` and `stream`.
    """
    if not any(function is each for each in _plannable):
        raise ArgumentError(f"function must be one of edgesoftmax's, such as log_softmax, not {function!r}")
    if kwargs.get("mask") is not None:
        raise ArgumentError("a plan keeps no mask; pass mask to each call of the plan, or to bind")
    made: Plan = function(*args, **{**kwargs, "stream": Planning(kwargs.get("stream"))})
    return made


def call(
    kind: type[DenseDescriptor],
    values: tuple[Any, ...],
    arguments: tuple[Any, ...],
    out: Any,
    mask: Any,
    bias: Any,
    stream: Any,
) -> Any:
    """Run an operation through the cache. `arguments` are the threads, those of `kind.of`, and the backend.

    Any that must be integers come in the first three, whose types are part of each key: True must not pass for 1.
    Plain arrays find a direct call by their type and rank alone, so that a changing shape costs nothing.
    A device's arrays find theirs by type and shape.
    """
    if bias is not None:
        values += (bias,)
    x, quantization, direct = values[0], None, None
    key: tuple[Any, ...]
    if type(x) is QTensor and x._quantization.channel_axis is None:
        x, quantization = x._data, x._quantization
    is_plain = stream is None and (type(x) is ndarray or type(x) in _device_types)
    if is_plain:
        size = x.ndim if type(x) is ndarray else x.shape
        key = kind, arguments, type(arguments[0]), type(arguments[1]), type(arguments[2]), x.dtype, size, quantization
        if len(values) > 1:
            key += kind.key_of(values[1:])
        try:
            direct = _find(key)
        except TypeError:  # an argument such as a list of axes has no hash
            direct = None
        if direct is not None and (result := direct(values, out, mask)) is not None:
            return result

    operands = (*kind.operands, BIAS)
    viewed, flags = tuple(map(_viewed, operands, values)), as_flags(mask)
    if flags is not mask or any(map(is_not, viewed, values)):  # the direct call may take these
        return call(kind, viewed, arguments, out, flags, None, stream)
    made = _cached_plan(kind, operands, values, arguments, stream)
    if is_plain and direct is None and is_immutable(key):
        if type(x) is ndarray:
            cache.put(key, direct_call(made._operation, made._workload, any_shape=True), made._operation.bytes_held)
        elif device_of(x) != HOST:
            cache.put(key, made._direct, made._operation.bytes_held)
    elif not is_plain and device_of(x) != HOST:
        _device_types.add(type(x))
    return _finish(made, values, out, mask, stream)


def call_uncached(
    descriptor: Descriptor,
    values: tuple[Any, ...],
    inputs: Sequence[TensorInfo],
    out: Any,
    backend: str | None,
    threads: int,
    stream: Any,
    container: Container | None = None,
) -> Any:
    """For an operation that holds an array: telling that it is unchanged would cost as much as planning again."""
    name = _backend_name(signature(values[descriptor.logits], "")[3], backend)
    is_planning = type(stream) is Planning
    on = stream.stream if is_planning else stream
    if not is_planning or on is not None:  # a plan without a stream keeps its groups on the host, so that it pickles
        descriptor = with_groups_on_device(descriptor, name, (*values, out), on)
    made = _plan(descriptor.detached() if is_planning else descriptor, inputs, name, threads, stream, container)
    return _finish(made, values, out, None, stream)


def grouped_info(operand: Operand, value: Any) -> TensorInfo:
    """An index and its values are easy to swap, so integers are never taken for floats here."""
    example = _, dtype, quantization, _ = signature(value, operand.name)
    if quantization is None and as_dtype(dtype).kind in "iu":
        raise ArgumentError(f"{operand.name} is bare {dtype}; pass floats, or a QTensor with its scale")
    return stored_info(operand, example)


def _viewed(operand: Operand, value: Any) -> Any:
    return value if isinstance(value, (ndarray, QTensor, TensorInfo)) else as_array(value, operand.name)


def _cached_plan(
    kind: type[DenseDescriptor],
    operands: Sequence[Operand],
    values: Sequence[Any],
    arguments: tuple[Any, ...],
    stream: Any,
) -> Plan:
    examples = tuple([signature(value, operand.name) for operand, value in zip(operands, values)])
    key = kind, arguments, *map(type, arguments[:3]), examples, stream.stream if type(stream) is Planning else None
    try:
        made: Plan | None = _find(key)
    except TypeError:
        made = None
    if made is None:
        threads, *attributes, backend = arguments
        inputs = list(map(stored_info, operands, examples))
        descriptor: Descriptor = kind.of_operands(inputs, *attributes)
        descriptor = with_bias(descriptor) if len(values) > len(kind.operands) else descriptor
        made = _plan(descriptor, inputs, _backend_name(examples[kind.logits][3], backend), threads, stream)
        if is_immutable(key):
            cache.put(key, made, made._operation.bytes_held)
    return made


def _plan(
    descriptor: Descriptor,
    inputs: Sequence[TensorInfo],
    backend: str,
    threads: int,
    stream: Any,
    container: Container | None = None,
) -> Plan:
    descriptor.check_operands(inputs)
    kept_stream = stream.stream if type(stream) is Planning else None
    return Plan(descriptor.operation(inputs, threads), backend, kept_stream, container)


def _backend_name(device: str, backend: str | None) -> str:
    """Without a named backend, it is the native one for where the data lives."""
    return ("cpu" if device == HOST else device) if backend is None else backend


def _finish(made: Plan, values: Sequence[Any], out: Any, mask: Any, stream: Any) -> Any:
    if type(stream) is not Planning:
        return made.__call__(*values, out=out, mask=mask, stream=stream)  # a method call is quicker than made(...)
    for given, info in zip(split_out(out, len(made.outputs)), made.outputs):
        if given is not None and not shape_fits(shape := signature(given, "out")[0], info.shape):
            raise ArgumentError(f"out has shape {shape}, but the result has shape {info.shape}")
    return made
