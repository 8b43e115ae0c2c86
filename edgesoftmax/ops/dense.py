"""The operations whose rows are axes of a dense tensor."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..core.arguments import as_axes, as_axis, as_beta, as_int, as_threads
from ..core.descriptors import (
    MODES,
    DenseDescriptor,
    LogSumExpDescriptor,
    Operation,
    SoftmaxDescriptor,
    SoftmaxGradDescriptor,
    TopKDescriptor,
)
from ..core.dtypes import FLOAT32, FLOAT64, INT64, DType
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .operands import Signature, input_info, signature
from .outputs import softmax_output
from .planning import cached, choose_backend, plan_on, planned_by
from .plans import Plan


def _plan(
    descriptor: DenseDescriptor,
    inputs: tuple[TensorInfo, ...],
    outputs: tuple[TensorInfo, ...],
    device: str,
    backend: str | None,
    threads: int,
) -> Plan:
    shape = inputs[-1].shape
    channel_axes = [info.channel_axis for info in (*inputs, *outputs) if info.channel_axis is not None]
    fixed_from = min((*descriptor.axes, *channel_axes), default=len(shape))
    if None in shape[fixed_from:]:
        raise ArgumentError(
            f"x has shape {shape}, but only dimensions before axis {fixed_from} may be None; make a plan per size"
        )
    operation = Operation(descriptor, inputs, outputs, as_threads(threads))
    return plan_on(operation, choose_backend(operation, backend, device))


def _real_type(source: TensorInfo) -> DType:
    return FLOAT64 if source.dtype == FLOAT64 else FLOAT32


@cached
def _softmax_plan(
    log: bool,
    x: Signature,
    axis: Any,
    beta: Any,
    dtype: Any,
    scale: Any,
    zero_point: Any,
    out: Signature | None,
    mode: str,
    backend: str | None,
    threads: int,
) -> Plan:
    source = input_info(x)
    if mode not in MODES:
        raise ArgumentError(f"mode {mode!r} is unknown; use one of {', '.join(MODES)}")
    descriptor = SoftmaxDescriptor(as_axes(axis, len(source.shape)), as_beta(beta), log, mode)
    result = softmax_output(source, log, dtype, scale, zero_point, out)
    return _plan(descriptor, (source,), (result,), x[3], backend, threads)


def _plan_softmax(
    log: bool,
    x: Any,
    axis: Any,
    beta: Any,
    dtype: Any,
    scale: Any,
    zero_point: Any,
    out: Any,
    mode: str,
    backend: str | None,
    threads: int,
) -> Plan:
    out = None if out is None else signature(out, "out")
    return _softmax_plan(log, signature(x), axis, beta, dtype, scale, zero_point, out, mode, backend, threads)


@planned_by(partial(_plan_softmax, True))
def log_softmax(
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    mode: str = "accurate",
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`z - log(sum(exp(z)))` along `axis`, with `z = beta * x`.

    `x` is a float array or a QTensor; `axis` is an int, a tuple, or None for all.
    `mask` broadcasts to `x`, and False excludes an entry. The result has the type
    of `x` unless `dtype` or `out` names another; an integer one is a QTensor,
    quantized by `scale` and `zero_point` or by default. `out` may be `x`'s own buffer.
    """
    plan = _plan_softmax(True, x, axis, beta, dtype, scale, zero_point, out, mode, backend, threads)
    return plan.__call__(x, out=out, mask=mask, stream=stream)  # a method call is quicker than plan(...)


@planned_by(partial(_plan_softmax, False))
def softmax(
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    mode: str = "accurate",
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`exp(z) / sum(exp(z))` along `axis`, with `z = beta * x`. The arguments are those of `log_softmax`."""
    plan = _plan_softmax(False, x, axis, beta, dtype, scale, zero_point, out, mode, backend, threads)
    return plan.__call__(x, out=out, mask=mask, stream=stream)  # a method call is quicker than plan(...)


@cached
def _logsumexp_plan(x: Signature, axis: Any, beta: Any, keepdims: bool, backend: str | None, threads: int) -> Plan:
    source = input_info(x)
    axes = as_axes(axis, len(source.shape))
    shape = [1 if index in axes else size for index, size in enumerate(source.shape) if keepdims or index not in axes]
    result = TensorInfo(shape, _real_type(source))
    return _plan(LogSumExpDescriptor(axes, as_beta(beta)), (source,), (result,), x[3], backend, threads)


def _plan_logsumexp(x: Any, axis: Any, beta: Any, keepdims: bool, backend: str | None, threads: int) -> Plan:
    return _logsumexp_plan(signature(x), axis, beta, keepdims, backend, threads)


@planned_by(_plan_logsumexp)
def logsumexp(
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    keepdims: bool = False,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`log(sum(exp(beta * x)))` along `axis`, in float32, or float64 for float64."""
    return _plan_logsumexp(x, axis, beta, keepdims, backend, threads)(x, mask=mask, stream=stream)


@cached
def _top_k_plan(x: Signature, k: Any, axis: Any, beta: Any, log: bool, backend: str | None, threads: int) -> Plan:
    source = input_info(x)
    axis, k = as_axis(axis, len(source.shape)), as_int(k, "k")
    length = source.shape[axis]
    if k < 0 or (length is not None and k > length):
        raise ArgumentError(f"k is {k}; it must be from 0 to the length of axis {axis}, which is {length}")
    shape = (*source.shape[:axis], k, *source.shape[axis + 1 :])
    results = (TensorInfo(shape, _real_type(source)), TensorInfo(shape, INT64))
    return _plan(TopKDescriptor((axis,), as_beta(beta), k, bool(log)), (source,), results, x[3], backend, threads)


def _plan_top_k(x: Any, k: Any, axis: Any, beta: Any, log: bool, backend: str | None, threads: int) -> Plan:
    return _top_k_plan(signature(x), k, axis, beta, log, backend, threads)


@planned_by(_plan_top_k)
def top_k(
    x: Any,
    k: int,
    axis: int = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    log: bool = False,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """The `k` best entries along `axis`, as `(probabilities, indices)`, best first.

    The probabilities (with `log`, their logarithms) are those of the whole row. Ties go
    to the lower index, and excluded entries come last.
    """
    return _plan_top_k(x, k, axis, beta, log, backend, threads)(x, mask=mask, stream=stream)


@cached
def _grad_plan(log: bool, dy: Signature, x: Signature, axis: Any, beta: Any, backend: str | None, threads: int) -> Plan:
    upstream, source = input_info(dy, "dy"), input_info(x)
    if source.scale is not None:
        raise ArgumentError("x is quantized, but a gradient takes floats; pass x.dequantize()")
    if upstream != source:
        raise ArgumentError(f"dy is {upstream}, but x is {source}; give them one shape and type")
    descriptor = SoftmaxGradDescriptor(as_axes(axis, len(source.shape)), as_beta(beta), log)
    return _plan(descriptor, (upstream, source), (source,), x[3], backend, threads)


def _plan_grad(log: bool, dy: Any, x: Any, axis: Any, beta: Any, backend: str | None, threads: int) -> Plan:
    return _grad_plan(log, signature(dy, "dy"), signature(x), axis, beta, backend, threads)


@planned_by(partial(_plan_grad, False))
def softmax_grad(
    dy: Any,
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """The gradient for `x`, from the gradient `dy` of `softmax(x, axis, beta=beta)`."""
    return _plan_grad(False, dy, x, axis, beta, backend, threads)(dy, x, stream=stream)


@planned_by(partial(_plan_grad, True))
def log_softmax_grad(
    dy: Any,
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """The gradient for `x`, from the gradient `dy` of `log_softmax(x, axis, beta=beta)`."""
    return _plan_grad(True, dy, x, axis, beta, backend, threads)(dy, x, stream=stream)
