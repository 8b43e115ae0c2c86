"""The operations whose rows are consecutive runs of an axis."""

from __future__ import annotations

from typing import Any

from ..core.arguments import as_axis, as_beta
from ..core.groups import groups_of_offsets
from ..core.tensor_info import require_fixed
from ..descriptors.grouped import GroupedSoftmaxDescriptor
from ..descriptors.operands import SRC
from ..descriptors.storage import softmax_storage
from ..runtime.accepting import storage_of
from ..runtime.grouped_calls import GroupedCall, device_reader, grouped, grouped_info


@grouped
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
    return _call(
        False, src, offsets, axis, beta, (dtype, scale, zero_point, storage_of(out)), out, backend, threads, stream
    )


@grouped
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
    return _call(
        True, src, offsets, axis, beta, (dtype, scale, zero_point, storage_of(out)), out, backend, threads, stream
    )


def _call(
    log: bool, src: Any, offsets: Any, axis: Any, beta: Any, storage: tuple[Any, ...], *options: Any
) -> GroupedCall:
    info = grouped_info(SRC, src)
    axis = as_axis(axis, len(info.shape))
    require_fixed("src", info.shape, axis)
    _, backend, _, stream = options
    group = device_reader("groups_of_offsets", offsets, src, backend, stream) or groups_of_offsets
    groups = group(offsets, info.shape[axis] or 0)
    descriptor = GroupedSoftmaxDescriptor(
        (axis,), groups, as_beta(beta), log, 0.0, softmax_storage(info, log, *storage)
    )
    return GroupedCall(descriptor, (src,), [info], *options)
