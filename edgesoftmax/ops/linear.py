"""The linear layer."""

from __future__ import annotations

from typing import Any

from ..descriptors.linear import LinearDescriptor
from ..runtime.calls import cached_plan, call
from ..runtime.plan import Plan
from ..runtime.planning import planned_by
from .weights import Weights, require_weights


def _plan(x: Any, w: Any, bias: Any, activation: Any, residual: Any, out: Any, backend: Any, threads: Any) -> Plan:
    arguments = threads, require_weights(w)._plain, activation, backend
    return cached_plan(LinearDescriptor, (x, bias, residual), arguments, None, w._plans)


@planned_by(_plan)
def linear(
    x: Any,
    w: Weights,
    bias: Any = None,
    *,
    activation: str | None = None,
    residual: Any = None,
    out: Any = None,
    backend: str | None = None,
    threads: int = 1,
) -> Any:
    """`activation(x @ w.T + bias) + residual` along the last axis, from float32 to float32 through 8 bits.

    `activation` is "relu", "gelu", "gelu_tanh" or "silu". Each row of `x` is rounded with a scale of its own, so its
    result does not depend on the other rows. `out` may be `residual` or `x`. A plan keeps `w`.
    """
    arguments = threads, require_weights(w)._plain, activation, backend
    return call(LinearDescriptor, (x, bias, residual), arguments, out, None, None, w._plans)
