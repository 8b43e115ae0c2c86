"""How each kind of operation lays its lead operand out as the library's `outer x length x inner`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import ArgumentError
from ...core.geometry import span_of
from ...descriptors.operation import Operation
from ..protocols import Workload
from .library import constant, ffi, lib, struct
from .native_plan import NativePlan
from .transposed import TransposedWorkload
from .workload import NativeWorkload

Fields = Callable[[Any], dict[str, Any]]
"""Takes a descriptor. Gives the fields of `es_descriptor`, or of `es_groups`, that are the operation's own."""


def with_beta(descriptor: Any) -> dict[str, Any]:
    return {"beta": descriptor.beta, "allows_zero_beta": True}


def last_axis_workload(fields: Fields, operation: Operation) -> Workload:
    rank = len(operation.lead.shape)
    return NativeWorkload(NativePlan(operation, (rank - 1, rank), **fields(operation.descriptor)))


def linear_workload(operation: Operation) -> Workload:
    descriptor: Any = operation.descriptor
    packed, rank = ffi.from_buffer(descriptor.weights.packed), len(operation.lead.shape)
    weights = ffi.new("es_weights *", (*descriptor.weights.shape, packed, len(packed)))
    activation = constant(descriptor.activation or "no_activation")
    return NativeWorkload(NativePlan(operation, (rank - 1, rank), [(lib.ES_WEIGHTS, weights)], activation=activation))


def dense_workload(fields: Fields, operation: Operation) -> Workload:
    descriptor: Any = operation.descriptor
    span = span_of(operation.lead.shape, descriptor.axes)
    if span is None:
        return TransposedWorkload(operation, partial(dense_workload, fields))
    plan = NativePlan(operation, span, **with_beta(descriptor), **fields(descriptor))
    # The span may hold other axes while those are of size 1.
    return NativeWorkload(plan, suits_any_shape=span[1] - span[0] == len(descriptor.axes))


def grouped_workload(fields: Fields, operation: Operation) -> Workload:
    descriptor: Any = operation.descriptor
    groups = descriptor.groups
    # The library checks the entries; a uint64 that turns negative here is refused as one.
    entries = np.ascontiguousarray(groups.array, np.int32 if np.can_cast(groups.array.dtype, np.int32) else np.int64)
    given = struct(
        "es_groups",
        kind=lib.ES_GROUP_OFFSETS if groups.are_offsets else lib.ES_GROUP_INDEX,
        entry_size=entries.itemsize,
        entries=ffi.from_buffer(entries),
        count=groups.count,
        **fields(descriptor),
    )
    span = descriptor.axes[0], descriptor.axes[-1] + 1
    try:
        return NativeWorkload(NativePlan(operation, span, **with_beta(descriptor), groups=given), suits_any_shape=False)
    except ArgumentError as error:
        refusal = error
    groups.check()  # only now is it worth a second pass, to name the position
    raise refusal
