"""The operations whose rows are the stored entries along an axis of a sparse tensor."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..core.arguments import as_beta
from ..core.arrays import HostArray
from ..core.groups import Groups
from ..core.sparse_patterns import Rows, rows_of, take_apart
from ..core.tensor_info import TensorInfo
from ..descriptors.base import Descriptor
from ..descriptors.grouped import GroupedSoftmaxDescriptor
from ..descriptors.softmax import SoftmaxDescriptor
from ..runtime.grouped_calls import GroupedCall
from ..runtime.plan import Plan
from ..runtime.planning import planned_by
from ..runtime.sparse import SparseContainer


def _call(log: bool, values: HostArray, rows: Rows, beta: Any, *options: Any) -> GroupedCall:
    descriptor: Descriptor
    if isinstance(rows.along, Groups):
        descriptor = GroupedSoftmaxDescriptor((0,), rows.along, as_beta(beta), log)
    else:
        descriptor = SoftmaxDescriptor((rows.along,), as_beta(beta), log)
    summed = rows.summed(values)
    return GroupedCall(descriptor, (summed,), [TensorInfo(summed.shape, summed.dtype)], None, *options)


def _run(log: bool, a: Any, axis: Any, *arguments: Any) -> Any:
    values, pattern = take_apart(a)
    rows = rows_of(a, pattern, axis)
    return rows.rebuild(_call(log, values, rows, *arguments).run())


def _plan(log: bool, a: Any, axis: Any, beta: Any, backend: str | None, threads: int, stream: Any) -> Plan:
    container = SparseContainer(a, axis)
    return _call(log, take_apart(a)[0], container.rows, beta, backend, threads, stream).plan(container)


@planned_by(partial(_plan, False))
def sparse_softmax(
    a: Any, axis: int = -1, *, beta: float = 1.0, backend: str | None = None, threads: int = 1, stream: Any = None
) -> Any:
    """Softmax of `beta * a` over the stored entries along `axis`, with the kind and pattern of `a`.

    `a` is a CsrTensor, a CooTensor, or a SciPy CSR, CSC or COO array or matrix. Stored zeros take
    part and absent entries do not. Duplicates are summed first; without any, the entries keep their order.
    """
    return _run(False, a, axis, beta, backend, threads, stream)


@planned_by(partial(_plan, True))
def sparse_log_softmax(
    a: Any, axis: int = -1, *, beta: float = 1.0, backend: str | None = None, threads: int = 1, stream: Any = None
) -> Any:
    """Log-softmax over the rows of `sparse_softmax`. An absent entry of the result stands for -inf."""
    return _run(True, a, axis, beta, backend, threads, stream)
