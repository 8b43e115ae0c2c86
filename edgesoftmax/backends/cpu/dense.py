"""Dense operations as C plans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core.descriptors import (
    Descriptor,
    LogSumExpDescriptor,
    Operation,
    SoftmaxDescriptor,
    SoftmaxGradDescriptor,
    TopKDescriptor,
)
from ...core.geometry import DenseGeometry
from ..protocols import Workload
from .library import NativePlan, lib
from .tflite_mode import why_not_tflite
from .transposed import TransposedWorkload
from .workload import NativeWorkload


def why_unsupported(operation: Operation) -> str | None:
    if getattr(operation.descriptor, "mode", None) == "tflite":
        return why_not_tflite(operation)
    return None


def create_workload(operation: Operation) -> Workload:
    descriptor: Any = operation.descriptor
    source = operation.inputs[-1]
    geometry = DenseGeometry.of(source.shape, descriptor.axes)
    if geometry is None:
        return TransposedWorkload(operation, create_workload)
    entry, fields = _entry_and_fields(descriptor)
    plan = NativePlan(
        source,
        operation.outputs[0],
        length=geometry.length,
        inner=geometry.inner,
        beta=descriptor.beta,
        threads=operation.threads,
        **fields,
    )
    return NativeWorkload(plan, entry, geometry.leading_rank)


def _entry_and_fields(descriptor: Descriptor) -> tuple[Any, dict[str, int]]:
    if isinstance(descriptor, SoftmaxDescriptor):
        mode = lib.ES_MODE_TFLITE if descriptor.mode == "tflite" else lib.ES_MODE_ACCURATE
        return lib.es_run, {"op": lib.ES_LOG_SOFTMAX if descriptor.log else lib.ES_SOFTMAX, "mode": mode}
    if isinstance(descriptor, TopKDescriptor):
        return lib.es_run_top_k, {"op": lib.ES_LOG_TOP_K if descriptor.log else lib.ES_TOP_K, "k": descriptor.k}
    if isinstance(descriptor, SoftmaxGradDescriptor):
        return lib.es_run_grad, {"op": lib.ES_LOG_SOFTMAX_GRAD if descriptor.log else lib.ES_SOFTMAX_GRAD}
    return lib.es_run, {"op": lib.ES_LOGSUMEXP}


PLANNERS: dict[type[Descriptor], Callable[[Operation], Workload]] = dict.fromkeys(
    (SoftmaxDescriptor, LogSumExpDescriptor, TopKDescriptor, SoftmaxGradDescriptor), create_workload
)
