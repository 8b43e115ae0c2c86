"""Softmax and log-softmax."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.arguments import as_axes, as_beta
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .base import result_field
from .rows import DenseDescriptor
from .storage import Storage, softmax_storage

MODES = ("accurate", "tflite")


@dataclass(frozen=True)
class SoftmaxDescriptor(DenseDescriptor):
    """Softmax, or with `log` log-softmax."""

    log: bool = False
    mode: str = "accurate"
    storage: Storage | None = result_field(None)

    in_place = True

    @classmethod
    def of(
        cls,
        inputs: Sequence[TensorInfo],
        axis: Any,
        log: bool,
        beta: Any,
        mode: Any,
        dtype: Any,
        scale: Any,
        zero_point: Any,
        out: Any,
    ) -> SoftmaxDescriptor:
        x = inputs[0]
        if mode not in MODES:
            raise ArgumentError(f"mode {mode!r} is unknown; use one of {', '.join(MODES)}")
        return cls(
            as_axes(axis, len(x.shape)),
            as_beta(beta),
            log,
            mode,
            softmax_storage(x, log, dtype, scale, zero_point, out),
        )

    @property
    def name(self) -> str:
        return "log_softmax" if self.log else "softmax"

    def why_not_taken(self, name: str) -> str | None:
        if self.mode == "tflite":
            return f'mode="tflite" takes no {name}, since TFLite has none; use mode="accurate"'
        return super().why_not_taken(name)

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return (self.storage or softmax_storage(x, self.log),)
