"""The operations whose rows are axes of a dense tensor."""

from __future__ import annotations

from typing import Any

from ..descriptors.cross_entropy import CrossEntropyDescriptor
from ..descriptors.gradient import SoftmaxGradDescriptor
from ..descriptors.logsumexp import LogSumExpDescriptor
from ..descriptors.softmax import SoftmaxDescriptor
from ..descriptors.top_k import TopKDescriptor
from ..runtime.accepting import storage_of, storages_of
from ..runtime.calls import call
from ..runtime.planning import planned_as


@planned_as(SoftmaxDescriptor, log=True)
def log_softmax(
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    bias: Any = None,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    mode: str = "accurate",
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`z - log(sum(exp(z)))` along `axis`, with `z = beta * x + bias`.

    `x` is a float array or a QTensor; `axis` is an int, a tuple, or None for all. `mask` and `bias`
    broadcast to `x`; False or 0 in the one, and -inf in the other, excludes an entry. The result has
    the type of `x` unless `dtype` or `out` names another; an integer one is a QTensor, quantized by
    `scale` and `zero_point` or by default. `out` may be `x`'s own buffer.
    """
    storage = None if out is None else storage_of(out)
    arguments = threads, axis, True, beta, mode, dtype, scale, zero_point, storage, backend
    return call(SoftmaxDescriptor, (x,) if bias is None else (x, bias), arguments, out, mask, stream)


@planned_as(SoftmaxDescriptor, log=False)
def softmax(
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    bias: Any = None,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    mode: str = "accurate",
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`exp(z) / sum(exp(z))` along `axis`, with `z = beta * x + bias`. The arguments are `log_softmax`'s."""
    storage = None if out is None else storage_of(out)
    arguments = threads, axis, False, beta, mode, dtype, scale, zero_point, storage, backend
    return call(SoftmaxDescriptor, (x,) if bias is None else (x, bias), arguments, out, mask, stream)


@planned_as(LogSumExpDescriptor)
def logsumexp(
    x: Any,
    axis: Any = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    bias: Any = None,
    keepdims: bool = False,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`log(sum(exp(beta * x + bias)))` along `axis`, in float32, or float64 for float64."""
    arguments = threads, axis, beta, keepdims, backend
    return call(LogSumExpDescriptor, (x,) if bias is None else (x, bias), arguments, None, mask, stream)


@planned_as(TopKDescriptor)
def top_k(
    x: Any,
    k: int,
    axis: int = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    bias: Any = None,
    log: bool = False,
    dtype: Any = None,
    index_dtype: Any = "int64",
    out: Any = None,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """The `k` best entries along `axis`, as `(probabilities, indices)`, best first.

    The probabilities (with `log`, their logarithms) are those of the whole row. Ties go
    to the lower index, and excluded entries come last. The probabilities are float32, or float64
    for float64, unless `dtype` names another type; an integer one gives a QTensor, quantized as a
    softmax's is by default. `index_dtype` is any integer type that holds the row's indices. `out`
    is a pair of arrays, which then set both types.
    """
    storages = None if out is None else storages_of(out, 2)
    arguments = threads, axis, k, beta, log, dtype, index_dtype, storages, backend
    return call(TopKDescriptor, (x,) if bias is None else (x, bias), arguments, out, mask, stream)


@planned_as(CrossEntropyDescriptor)
def cross_entropy(
    x: Any,
    targets: Any,
    axis: int = -1,
    *,
    beta: float = 1.0,
    mask: Any = None,
    bias: Any = None,
    ignore_index: int = -100,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`-log_softmax(x)[target]` for each row along `axis`, in float32, or float64 for float64.

    `targets` holds integers, and has the shape of `x` without `axis`. One that equals `ignore_index`
    gives 0, and any other outside the row is an error.
    """
    arguments = threads, axis, ignore_index, beta, backend
    values = (x, targets) if bias is None else (x, targets, bias)
    return call(CrossEntropyDescriptor, values, arguments, None, mask, stream)


@planned_as(SoftmaxGradDescriptor, log=False)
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
    return call(SoftmaxGradDescriptor, (dy, x), (threads, axis, False, beta, backend), None, None, stream)


@planned_as(SoftmaxGradDescriptor, log=True)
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
    return call(SoftmaxGradDescriptor, (dy, x), (threads, axis, True, beta, backend), None, None, stream)
