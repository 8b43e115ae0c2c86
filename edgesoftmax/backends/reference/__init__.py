"""The reference backend: NumPy float64 between a decoder and an encoder. It validates the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.descriptors import Descriptor, Operation
from ...core.groups import GroupedDescriptor
from ..protocols import Backend, Workload
from . import dense, grouped

Algorithm = Callable[..., Sequence[HostArray]]
"""Takes the operation, what reduces its rows, its inputs and `mask=`; returns the stored values of each output."""

_ALGORITHMS: dict[type[Descriptor], Algorithm] = {**dense.ALGORITHMS, **grouped.ALGORITHMS}


class ReferenceWorkload(Workload):
    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        descriptor: Any = operation.descriptor
        self._algorithm = _ALGORITHMS[type(descriptor)]
        is_grouped = isinstance(descriptor, GroupedDescriptor)
        self._over = grouped.OverGroups(descriptor) if is_grouped else dense.over_axes(descriptor.axes)

    @property
    def kernel(self) -> str:
        log = "log_" if getattr(self._operation.descriptor, "log", False) else ""
        return f"{log}{self._algorithm.__name__}_reference"

    def run(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> None:
        with np.errstate(all="ignore"):  # infinities and NaN are results here, not accidents
            results = self._algorithm(self._operation, self._over, *inputs, mask=mask)
        for output, result in zip(outputs, results):
            output[...] = result.reshape(output.shape)


class ReferenceBackend:
    name = "reference"
    device = None

    def describe(self) -> str:
        return f"NumPy {np.__version__} in float64"

    def why_unsupported(self, operation: Operation) -> str | None:
        if type(operation.descriptor) not in _ALGORITHMS:
            return f"it has no algorithm for {type(operation.descriptor).__name__}"
        if getattr(operation.descriptor, "mode", "accurate") != "accurate":
            return 'it computes exact results only; mode="tflite" runs on the cpu backend'
        return None

    def create_workload(self, operation: Operation) -> Workload:
        return ReferenceWorkload(operation)


def create_backend() -> Backend:
    return ReferenceBackend()
