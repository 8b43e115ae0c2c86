"""The norms of a transformer."""

from __future__ import annotations

from typing import Any

from ..descriptors.norm import LayerNormDescriptor, RmsNormDescriptor
from ..runtime.calls import call
from ..runtime.planning import planned_as


@planned_as(LayerNormDescriptor)
def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    epsilon: float = 1e-5,
    out: Any = None,
    backend: str | None = None,
    threads: int = 1,
) -> Any:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias` along the last axis, in float32. `out` may be `x`."""
    return call(LayerNormDescriptor, (x, weight, bias), (threads, epsilon, backend), out, None, None)


@planned_as(RmsNormDescriptor)
def rms_norm(
    x: Any, weight: Any = None, *, epsilon: float = 1e-6, out: Any = None, backend: str | None = None, threads: int = 1
) -> Any:
    """`x / sqrt(mean(x * x) + epsilon) * weight` along the last axis, in float32. `out` may be `x`."""
    return call(RmsNormDescriptor, (x, weight), (threads, epsilon, backend), out, None, None)
