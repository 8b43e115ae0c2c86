"""The operations whose rows are the entries that share a value of an index."""

from __future__ import annotations

from typing import Any

from ..core.groups import as_integers
from ..descriptors.gradient import SoftmaxGradDescriptor
from ..descriptors.grouped import GroupedDescriptor, GroupedSoftmaxGradDescriptor
from ..descriptors.logsumexp import LogSumExpDescriptor
from ..descriptors.scatter import ScatterDescriptor
from ..descriptors.softmax import SoftmaxDescriptor
from ..runtime.accepting import storage_of
from ..runtime.grouped_calls import GroupedCall, device_reader, grouped, grouped_info


@grouped
def scatter_softmax(
    src: Any,
    index: Any,
    dim: int = -1,
    dim_size: int | None = None,
    epsilon: float = 1e-16,
    *,
    beta: float = 1.0,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """Softmax of `beta * src` over the entries along `dim` that share a value of `index`.

    `index` holds integers in any order, below `dim_size` if that is given. A 1-D index lies along
    `dim`; any other aligns with the leading axes and expands to `src`. `epsilon` is added to each
    group's sum, after its maximum is subtracted. The other arguments are those of `softmax`.
    """
    base = SoftmaxDescriptor, False, beta, "accurate", dtype, scale, zero_point, storage_of(out)
    return _call(base, (src,), index, (dim, dim_size, epsilon), out, backend, threads, stream)


@grouped
def scatter_log_softmax(
    src: Any,
    index: Any,
    dim: int = -1,
    dim_size: int | None = None,
    *,
    beta: float = 1.0,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """Log-softmax over the groups of `scatter_softmax`, whose arguments these are."""
    base = SoftmaxDescriptor, True, beta, "accurate", dtype, scale, zero_point, storage_of(out)
    return _call(base, (src,), index, (dim, dim_size), out, backend, threads, stream)


@grouped
def scatter_logsumexp(
    src: Any,
    index: Any,
    dim: int = -1,
    dim_size: int | None = None,
    *,
    beta: float = 1.0,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`log(sum(exp(beta * src)))` of each group of `scatter_softmax`; -inf for an empty one.

    The result is float32, or float64 for float64. Along `dim` it has `dim_size` entries, by
    default `index.max() + 1`.
    """
    return _call((LogSumExpDescriptor, beta, False), (src,), index, (dim, dim_size), None, backend, threads, stream)


@grouped
def scatter_softmax_grad(
    dy: Any,
    src: Any,
    index: Any,
    dim: int = -1,
    dim_size: int | None = None,
    *,
    beta: float = 1.0,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """The gradient for `src`, from the gradient `dy` of `scatter_softmax(src, index, dim, beta=beta)`."""
    return _call(
        (SoftmaxGradDescriptor, False, beta), (dy, src), index, (dim, dim_size), None, backend, threads, stream
    )


@grouped
def scatter_log_softmax_grad(
    dy: Any,
    src: Any,
    index: Any,
    dim: int = -1,
    dim_size: int | None = None,
    *,
    beta: float = 1.0,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """The gradient for `src`, from the gradient `dy` of `scatter_log_softmax(src, index, dim, beta=beta)`."""
    return _call((SoftmaxGradDescriptor, True, beta), (dy, src), index, (dim, dim_size), None, backend, threads, stream)


def _call(
    base: tuple[Any, ...], values: tuple[Any, ...], index: Any, groups: tuple[Any, ...], *options: Any
) -> GroupedCall:
    """`base` and `groups` are the arguments of `ScatterDescriptor.of`."""
    operands = (GroupedSoftmaxGradDescriptor if len(values) > 1 else GroupedDescriptor).operands
    inputs = list(map(grouped_info, operands, values))
    scatter = ScatterDescriptor.of(inputs[-1:], base, *groups)
    _, backend, _, stream = options
    if group := device_reader("groups_of_index", index, values[-1], backend, stream):
        descriptor = scatter.lowered(inputs[-1], {"index": index}, group)
    else:
        descriptor = scatter.lowered(inputs[-1], {"index": as_integers(index, "index")})
    return GroupedCall(descriptor, values, inputs, *options)
