"""The operations whose rows are consecutive runs of an axis."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..core.arguments import as_axis, as_beta
from ..core.errors import ArgumentError
from ..core.groups import GroupedSoftmaxDescriptor, Groups, as_integers
from .grouped import describe, fixed_shape, plan_groups
from .operands import signature
from .outputs import softmax_output
from .planning import planned_by
from .plans import Plan


def _plan(
    log: bool,
    src: Any,
    offsets: Any,
    axis: Any,
    beta: Any,
    dtype: Any,
    scale: Any,
    zero_point: Any,
    out: Any,
    backend: str | None,
    threads: int,
) -> Plan:
    source, device = describe(src)
    axis = as_axis(axis, len(source.shape))
    length = fixed_shape(source, axis)[axis]
    offsets = as_integers(offsets, "offsets")
    if offsets.ndim != 1 or not offsets.size:
        raise ArgumentError(f"offsets has shape {offsets.shape}; pass a flat array that runs from 0 to {length}")
    groups = Groups(offsets, length, len(offsets) - 1, are_offsets=True)
    result = softmax_output(source, log, dtype, scale, zero_point, None if out is None else signature(out, "out"))
    descriptor = GroupedSoftmaxDescriptor((axis,), groups, as_beta(beta), log)
    return plan_groups(descriptor, (source,), result, device, backend, threads)


@planned_by(partial(_plan, False))
def segment_softmax(
    src: Any,
    offsets: Any,
    axis: int = 0,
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
    """Softmax of `beta * src` over each run `offsets[i]:offsets[i + 1]` of `axis`.

    `offsets` go from 0 to the length of the axis and never fall; equal neighbours make an
    empty segment. The other arguments are those of `softmax`.
    """
    plan = _plan(False, src, offsets, axis, beta, dtype, scale, zero_point, out, backend, threads)
    return plan(src, out=out, stream=stream)


@planned_by(partial(_plan, True))
def segment_log_softmax(
    src: Any,
    offsets: Any,
    axis: int = 0,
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
    """Log-softmax over the segments of `segment_softmax`, whose arguments these are."""
    plan = _plan(True, src, offsets, axis, beta, dtype, scale, zero_point, out, backend, threads)
    return plan(src, out=out, stream=stream)
