"""Attention, straight from its definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import FLOAT32, FLOAT64
from ...decoders import decoder_for, encoder_for
from ...descriptors.operation import Operation
from ..protocols import Workload
from .dense import Logits, add_bias, measure, over_axes, probabilities

_SCORES_AT_ONCE = 1 << 20


class AttentionWorkload(Workload):
    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        is_wide = FLOAT64 in [info.dtype for info in (*operation.inputs[:3], *operation.outputs)]
        self._largest = float(np.finfo(FLOAT64 if is_wide else FLOAT32).max)

    @property
    def kernel(self) -> str:
        return "attention_reference"

    def run(
        self,
        inputs: Sequence[HostArray],
        outputs: Sequence[HostArray],
        mask: HostArray | None = None,
        stream: Any = None,
    ) -> None:
        descriptor: Any = self._operation.descriptor
        q, k, v = (decoder_for(info).decode(array) for info, array in zip(self._operation.inputs, inputs[:3]))
        queries, keys = q.shape[-2], k.shape[-2]
        shape, step = (*q.shape[:-1], keys), _SCORES_AT_ONCE // (keys + 1) + 1
        keep = np.broadcast_to(True if mask is None else mask, shape)
        bias = np.broadcast_to(inputs[3] if len(inputs) > 3 else 0.0, shape)
        last_keys = np.arange(keys - queries, keys) if descriptor.causal else np.full(queries, keys)
        result = np.zeros(outputs[0].shape)
        with np.errstate(all="ignore"):  # infinities and NaN are results here, not accidents
            for head in np.ndindex(q.shape[:-2] if keys else 0):
                shared = (*head[:-1], head[-1] * k.shape[-3] // q.shape[-3]) if head else ()
                for first in range(0, queries, step):
                    rows = (*head, slice(first, first + step))
                    kept = keep[rows] & (np.arange(keys) <= last_keys[rows[-1], None])
                    result[rows] = self._attend(descriptor.beta * (q[rows] @ k[shared].T), kept, bias[rows], v[shared])
            outputs[0][...] = encoder_for(self._operation.outputs[0]).encode(result)

    def _attend(self, scores: HostArray, kept: HostArray, bias: HostArray, v: HostArray) -> HostArray:
        logits = Logits(lambda shift: scores - shift, 1.0, kept, over_axes((1,)))
        logits = add_bias(logits, bias, self._largest) if len(self._operation.inputs) > 3 else logits
        kept = kept & (logits.decode(0.0) != -np.inf)
        weights, finite = probabilities(measure(logits), kept, log=False), np.isfinite(v)
        spoiled = kept @ ~finite if not finite.all() else False
        return np.where(spoiled, np.nan, weights @ np.where(finite, v, 0.0))
