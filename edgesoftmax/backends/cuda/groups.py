"""From an index or offsets, in either memory, to an arrangement.

Whatever is wrong with those on the device, a copy on the host says it in the words of the other backends.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ...core import groups as host_groups
from ...core import index as host_index
from ...core.arrays import Array
from ...core.dtypes import INT32, INT64
from ...core.groups import MAX_MEMBERS, MAX_RESULT_GROUPS, Groups, as_group_count, as_integers
from ...core.tensor_info import Shape
from .arrangement import Arrangement, Lines, arrange, refuse_to_arrange_in_capture
from .array import DeviceArray, allocate, to_host, transfer, with_layout
from .device import CudaDevice
from .library import current_device
from .memory import Stream, as_stream

Grouping = tuple[tuple[int, ...], Groups, int]


def arrangement_of(groups: Groups, stream: Any) -> Arrangement | None:
    """None for no positions. Raises an ArgumentError that names a bad entry."""
    given: Any = groups.array
    if isinstance(given, Arrangement):
        return given
    if groups.length:
        device, on = current_device(), as_stream(stream)
        refuse_to_arrange_in_capture(device, on)
        # A uint64 that turns negative here is refused as one.
        host = np.ascontiguousarray(given, INT32 if np.can_cast(given.dtype, INT32) else INT64)
        entries = allocate(host.shape, host.dtype, device, on)
        transfer(host, entries, on)
        if arranged := arrange(
            entries, Lines(groups.are_offsets, groups.length, groups.length), groups.count, on, None
        ):
            return arranged[0]
    groups.check()
    return None


def groups_on_device(groups: Groups, stream: Any) -> Groups:
    """Those from the host are copied and arranged on `stream`."""
    arrangement: Any = arrangement_of(groups, stream)
    return groups if arrangement is None else replace(groups, array=arrangement)


def groups_of_offsets(offsets: Array, length: int, stream: Any) -> Groups:
    """As on the host, for offsets on the device."""
    on = as_stream(stream)
    view = CudaDevice().view(offsets, on)
    if view.dtype.kind in "iu" and len(view.shape) == 1 and view.shape[0] and 0 < length <= MAX_MEMBERS:
        arranged: Any = arrange(view, Lines(True, length, length), 0, on, view._elements.address)
        if arranged:
            return Groups(arranged[0], length, view.shape[0] - 1, are_offsets=True)
    return host_groups.groups_of_offsets(to_host(view, on), length)


def groups_of_index(index: Array, shape: Shape, dim: int, dim_size: int | None, reduces: bool, stream: Any) -> Grouping:
    """As on the host, for an index on the device."""
    on = as_stream(stream)
    view = CudaDevice().view(index, on)
    return _grouping(view, shape, dim, dim_size, reduces, on) or host_index.groups_of_index(
        as_integers(to_host(view, on), "index"), shape, dim, dim_size, reduces
    )


def _grouping(
    index: DeviceArray, shape: Any, dim: int, dim_size: int | None, reduces: bool, stream: Stream
) -> Grouping | None:
    sizes: Any = host_index.aligned_shape(index.shape, len(shape), dim)
    fits = len(sizes) == len(shape) and all(size in (1, full) for size, full in zip(sizes, shape))
    if not fits or index.dtype.kind not in "iu":
        return None
    strides = [step if size > 1 else 0 for size, step in zip(sizes, index.reshape(sizes)._elements.strides)]
    varying = [dim, *(axis for axis, step in enumerate(strides) if step)]
    first, end = min(varying), max(varying) + 1
    if None in shape[first:] or 0 in sizes or not 0 < prod(shape[first:end]) <= MAX_MEMBERS:
        return None

    order = [*range(first, dim), *range(dim + 1, end), dim]
    by_line = with_layout(index, tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order))
    lines = Lines(False, prod(by_line.shape), shape[dim], prod(shape[dim + 1 : end]))
    count = as_group_count(dim_size)
    arranged: Any = arrange(by_line, lines, count, stream, index._elements.address)
    if not arranged:
        return None
    if reduces and dim_size is None:
        count = arranged[1] + 1
    in_all = count * (lines.length // lines.line) if reduces else count
    if reduces and in_all > MAX_RESULT_GROUPS:
        return None
    return tuple(range(first, end)), Groups(arranged[0], lines.length, in_all), count
