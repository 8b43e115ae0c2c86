"""Grouped operations as C plans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.descriptors import Descriptor, Operation
from ...core.errors import ArgumentError
from ...core.geometry import element_count
from ...core.groups import GroupedLogSumExpDescriptor, GroupedSoftmaxDescriptor, GroupedSoftmaxGradDescriptor
from ..protocols import Workload
from .library import NativePlan, ffi, lib
from .workload import NativeWorkload


def create_workload(operation: Operation) -> Workload:
    descriptor: Any = operation.descriptor
    source, groups = operation.inputs[-1], descriptor.groups
    # The library checks the entries; a uint64 that turns negative here is refused as one.
    entries = np.ascontiguousarray(groups.array, np.int32 if np.can_cast(groups.array.dtype, np.int32) else np.int64)
    struct = ffi.new(
        "es_groups *",
        {
            "size": ffi.sizeof("es_groups"),
            "kind": lib.ES_GROUP_OFFSETS if groups.are_offsets else lib.ES_GROUP_INDEX,
            "entry_size": entries.itemsize,
            "entries": ffi.from_buffer(entries),
            "count": groups.count,
            "epsilon": getattr(descriptor, "epsilon", 0.0),
        },
    )
    entry, op = _entry_and_op(descriptor)
    try:
        plan = NativePlan(
            source,
            operation.outputs[0],
            op=op,
            length=groups.length,
            inner=element_count(source.shape[descriptor.axes[-1] + 1 :]),
            beta=descriptor.beta,
            groups=struct,
            threads=operation.threads,
        )
    except ArgumentError as error:
        refusal = error
    else:
        return NativeWorkload(plan, entry, descriptor.axes[0])
    groups.check()  # only now is it worth a second pass, to name the position
    raise refusal


def _entry_and_op(descriptor: Descriptor) -> tuple[Any, int]:
    if isinstance(descriptor, GroupedSoftmaxDescriptor):
        return lib.es_run, lib.ES_LOG_SOFTMAX if descriptor.log else lib.ES_SOFTMAX
    if isinstance(descriptor, GroupedSoftmaxGradDescriptor):
        return lib.es_run_grad, lib.ES_LOG_SOFTMAX_GRAD if descriptor.log else lib.ES_SOFTMAX_GRAD
    return lib.es_run, lib.ES_LOGSUMEXP


PLANNERS: dict[type[Descriptor], Callable[[Operation], Workload]] = dict.fromkeys(
    (GroupedSoftmaxDescriptor, GroupedLogSumExpDescriptor, GroupedSoftmaxGradDescriptor), create_workload
)
