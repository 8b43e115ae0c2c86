"""The cpu backend: the C library's SIMD kernels, called through cffi."""

from __future__ import annotations

from collections.abc import Callable

from ...core.descriptors import Descriptor, Operation
from ..protocols import Backend, Workload
from . import dense, grouped, library

_PLANNERS: dict[type[Descriptor], Callable[[Operation], Workload]] = {**dense.PLANNERS, **grouped.PLANNERS}


class CpuBackend:
    name = "cpu"
    device = None

    def __init__(self) -> None:
        self.isa = library.selected_isa()

    def describe(self) -> str:
        return f"{self.isa} kernels (this CPU runs {', '.join(library.supported_isas())})"

    def why_unsupported(self, operation: Operation) -> str | None:
        planner = _PLANNERS.get(type(operation.descriptor))
        if planner is None:
            return f"it has no kernel for {type(operation.descriptor).__name__}"
        return dense.why_unsupported(operation)

    def create_workload(self, operation: Operation) -> Workload:
        return _PLANNERS[type(operation.descriptor)](operation)


def create_backend() -> Backend:
    return CpuBackend()
