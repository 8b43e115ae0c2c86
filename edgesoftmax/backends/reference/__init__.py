"""The reference backend: NumPy float64 between a decoder and an encoder. It validates the others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import FLOAT32, FLOAT64
from ...decoders import decoder_for, encoder_for
from ...descriptors.attention import AttentionDescriptor
from ...descriptors.base import Descriptor
from ...descriptors.grouped import GroupedDescriptor
from ...descriptors.operands import BIAS
from ...descriptors.operation import Operation
from ...descriptors.softmax import SoftmaxDescriptor
from ..protocols import Backend, Workload
from ..table import Entry, TableBackend
from . import dense, grouped, layers, sampling
from .attention import AttentionWorkload


class RowsWorkload(Workload):
    def __init__(self, algorithm: dense.Algorithm, operation: Operation) -> None:
        self._algorithm, self._operation = algorithm, operation
        descriptor: Any = operation.descriptor
        self._descriptor = descriptor
        is_grouped = isinstance(descriptor, GroupedDescriptor)
        self._over = grouped.OverGroups(descriptor) if is_grouped else dense.over_axes(descriptor.axes)

    @property
    def kernel(self) -> str:
        return f"{'log_' * self._descriptor.name.startswith('log_')}{self._algorithm.__name__}_reference"

    def run(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> None:
        operation, descriptor, others = self._operation, self._descriptor, list(inputs)
        descriptor.check_values(inputs, mask)
        decode = partial(decoder_for(operation.lead).decode, others.pop(descriptor.lead))
        logits = dense.Logits(decode, descriptor.beta, mask, self._over)
        with np.errstate(all="ignore"):  # infinities and NaN are results here, not accidents
            if BIAS in operation.optional:
                is_wide = FLOAT64 in [info.dtype for info in (*operation.inputs, *operation.outputs)]
                logits = dense.add_bias(logits, others.pop(), float(np.finfo(FLOAT64 if is_wide else FLOAT32).max))
            results = [
                encoder_for(info).encode(result) if result.dtype.kind == "f" else result
                for result, info in zip(self._algorithm(descriptor, logits, *others), operation.outputs)
            ]
        for output, result in zip(outputs, results):
            output[...] = result.reshape(output.shape)


def _why_not_exact(operation: Operation) -> str | None:
    descriptor = operation.descriptor
    is_exact = not isinstance(descriptor, SoftmaxDescriptor) or descriptor.mode == "accurate"
    return None if is_exact else 'it computes exact results only; mode="tflite" runs on the cpu backend'


_TABLE: dict[type[Descriptor], Entry] = {
    AttentionDescriptor: Entry(AttentionWorkload),
    **{kind: Entry(partial(layers.LayerWorkload, algorithm)) for kind, algorithm in layers.ALGORITHMS.items()},
    **{
        kind: Entry(partial(RowsWorkload, algorithm), _why_not_exact)
        for kind, algorithm in {**dense.ALGORITHMS, **grouped.ALGORITHMS, **sampling.ALGORITHMS}.items()
    },
}


class ReferenceBackend(TableBackend):
    name = "reference"
    device = None
    capabilities = ("bias", "int8", "residual", "result_types", "weight")
    table = _TABLE

    def describe(self) -> str:
        return f"NumPy {np.__version__} in float64"


def create_backend() -> Backend:
    return ReferenceBackend()
