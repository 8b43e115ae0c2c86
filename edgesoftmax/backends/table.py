"""A backend as a table: for each kind of descriptor, a workload and a rule for what it supports."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..descriptors.base import Descriptor
from ..descriptors.operation import Operation
from .protocols import Workload


class Entry(NamedTuple):
    create_workload: Callable[[Operation], Workload]
    why_unsupported: Callable[[Operation], str | None] = lambda operation: None


class TableBackend:
    table: Mapping[type[Descriptor], Entry]

    def why_unsupported(self, operation: Operation) -> str | None:
        kind = type(operation.descriptor)
        if kind not in self.table:
            return f"it has no kernel for {kind.__name__}"
        return self.table[kind].why_unsupported(operation)

    def create_workload(self, operation: Operation) -> Workload:
        return self.table[type(operation.descriptor)].create_workload(operation)
