"""What the cuda backend takes, and the reason that a user sees for the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...core.dtypes import name_of
from ...core.geometry import element_count
from ...descriptors.base import Descriptor
from ...descriptors.cross_entropy import CrossEntropyDescriptor
from ...descriptors.gradient import SoftmaxGradDescriptor
from ...descriptors.grouped import GroupedLogSumExpDescriptor, GroupedSoftmaxDescriptor, GroupedSoftmaxGradDescriptor
from ...descriptors.logsumexp import LogSumExpDescriptor
from ...descriptors.operands import BIAS
from ...descriptors.operation import Operation
from ...descriptors.softmax import SoftmaxDescriptor
from ...descriptors.top_k import TopKDescriptor
from ..protocols import Workload
from ..table import Entry, TableBackend

FLOATS = ("float32", "float16", "bfloat16")
TYPES = (*FLOATS, "int8", "uint8")
MAX_ROW_LENGTH = 2**31 - 1
MAX_K = 1024

Rule = Callable[[Operation], "str | None"]


def _why_not_stored(operation: Operation) -> str | None:
    source, result = operation.lead, operation.outputs[0]
    source_type, result_type = name_of(source.dtype), name_of(result.dtype)
    if source_type not in TYPES:
        return f"it takes {', '.join(TYPES)}, not {source_type}"
    if result_type not in (source_type, "float32"):
        return f"it gives the input's type or float32, not {result_type} from {source_type}"
    if source.channel_axis is not None or result.channel_axis is not None:
        return "it takes one scale for a tensor, not one for each channel"
    return None


def _why_not_dense(operation: Operation) -> str | None:
    descriptor: Any = operation.descriptor
    shape = operation.lead.shape
    if BIAS in operation.optional and name_of(operation.inputs[-1].dtype) not in FLOATS:
        return f"it takes a bias of {', '.join(FLOATS)}, not {operation.inputs[-1].dtype}"
    if element_count(tuple(shape[axis] for axis in descriptor.axes)) > MAX_ROW_LENGTH:
        return f"its rows hold at most {MAX_ROW_LENGTH} elements"
    return _why_not_stored(operation)


def _why_not_softmax(operation: Operation) -> str | None:
    descriptor: Any = operation.descriptor
    return _why_not_dense(operation) if descriptor.mode == "accurate" else f'it has no mode="{descriptor.mode}"'


def _why_not_top_k(operation: Operation) -> str | None:
    descriptor: Any = operation.descriptor
    return _why_not_dense(operation) if descriptor.k <= MAX_K else f"its k is at most {MAX_K}, not {descriptor.k}"


def _create(attributes: tuple[str, ...], operation: Operation) -> Workload:
    from .workload import CudaWorkload  # the rules must be readable without the library

    return CudaWorkload(operation, {name: getattr(operation.descriptor, name) for name in attributes})


def _entry(rule: Rule, *attributes: str) -> Entry:
    """`attributes` are those that the kernels need beside beta."""
    return Entry(partial(_create, attributes), rule)


_TABLE: dict[type[Descriptor], Entry] = {
    SoftmaxDescriptor: _entry(_why_not_softmax),
    LogSumExpDescriptor: _entry(_why_not_dense),
    TopKDescriptor: _entry(_why_not_top_k, "k"),
    CrossEntropyDescriptor: _entry(_why_not_dense, "ignore_index"),
    SoftmaxGradDescriptor: _entry(_why_not_dense),
    GroupedSoftmaxDescriptor: _entry(_why_not_stored, "epsilon"),
    GroupedLogSumExpDescriptor: _entry(_why_not_stored),
    GroupedSoftmaxGradDescriptor: _entry(_why_not_stored),
}


class CudaSupport(TableBackend):
    """The part of the backend that needs no GPU."""

    capabilities = ("bias",)
    table = _TABLE
