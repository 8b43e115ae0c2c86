"""Groups, checked and put in order on the device."""

from __future__ import annotations

from functools import cache
from math import prod
from typing import Any, NamedTuple, NoReturn

from ...core.errors import ArgumentError
from ...support.cache import Cache
from .array import DeviceArray, allocate, contiguous_twin, copier
from .library import check, describe, ffi, lib
from .memory import Allocation, Stream, refuse_capture
from .survey import Surveyor, integers_of

MAX_REMEMBERED, REMEMBERED_FRACTION = 8, 16  # arrangements, and of the device's memory
_RANK_SIZE = 4


class Lines(NamedTuple):
    """As in `es_cuda_groups`."""

    are_offsets: bool
    length: int
    line: int
    after: int = 1


class Arrangement:
    """It has its own copy of the entries, and never changes."""

    def __init__(self, entries: DeviceArray, lines: Lines, bits: int, stream: Stream) -> None:
        self.device = device = entries._memory.device
        self.entries = allocate(entries.shape, entries.dtype, device, stream)
        copier(entries, self.entries, stream)()
        size, in_order = lines.length * _RANK_SIZE, not bits and lines.after == 1
        self._tables = Allocation(device, stream, size if in_order else 3 * size)
        first = self._tables.address
        tables = (0, first, first) if in_order else (first, first + size, first + 2 * size)
        self.struct = ffi.new("es_cuda_groups *", (integers_of(self.entries), *lines, *tables))
        workspace = Allocation(device, stream, lib.es_cuda_arrange_workspace_size(lines.length, bits))
        check(lib.es_cuda_arrange(device, stream.handle, self.struct, bits, workspace.address), "to arrange the groups")

    def read_on(self, stream: Stream) -> None:
        """It is complete, so no stream need wait for it; but freeing it must wait for them."""
        if stream.handle != self._tables.stream.handle:
            self._tables.shared = self.entries._memory.shared = True

    def copy(self) -> Arrangement:
        """It stands for the array of a `Groups`, which a plan copies."""
        return self

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a plan whose groups came from the GPU cannot leave its process; plan with a host index")


def refuse_to_arrange_in_capture(device: int, stream: Stream) -> None:
    refuse_capture(device, stream, "checking an index or offsets", "plan with them first, and capture the bound plan")


def arrange(
    entries: DeviceArray, lines: Lines, count: int, stream: Stream, origin: Any
) -> tuple[Arrangement, int] | None:
    """The arrangement and the largest entry, or None if one is bad. An index must be below `count`.

    The last arrangement from the same `origin` serves again if every entry is still the same.
    """
    device = entries._memory.device
    refuse_to_arrange_in_capture(device, stream)
    flat = contiguous_twin(entries, stream)
    if flat is not entries:
        copier(entries, flat, stream)()
    key = origin, lines, flat.shape, flat.dtype
    remembered = _remembered(device).get(key) or [None]
    (last,) = remembered
    if last is not None:
        last.read_on(stream)
    survey = Surveyor(flat, stream)(other=None if last is None else last.entries)
    if lines.are_offsets:
        if survey.first or survey.falls or survey.largest != lines.length:
            return None
    elif survey.largest >= count:
        return None
    if last is None or survey.differs:
        remembered[0] = last = Arrangement(flat, lines, survey.largest.bit_length() if survey.falls else 0, stream)
        _remembered(device).put(key, remembered, prod(flat.shape) * flat.dtype.itemsize + 3 * _RANK_SIZE * lines.length)
    return last, survey.largest


@cache
def _remembered(device: int) -> Cache[list[Any]]:
    return Cache(MAX_REMEMBERED, describe(device).memory // REMEMBERED_FRACTION)
