"""Fused attention."""

from __future__ import annotations

from typing import Any

from ..descriptors.attention import AttentionDescriptor
from ..runtime.accepting import storage_of
from ..runtime.calls import call
from ..runtime.planning import planned_as


@planned_as(AttentionDescriptor)
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    beta: float | None = None,
    causal: bool = False,
    int8: bool = False,
    mask: Any = None,
    bias: Any = None,
    dtype: Any = None,
    scale: float | None = None,
    zero_point: int | None = None,
    out: Any = None,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """`softmax(beta * q @ k.T + bias) @ v`, without storing the scores.

    `q` is `(..., heads, L, D)`, `k` is `(..., shared, S, D)` and `v` is `(..., shared, S, Dv)`, each floats or an
    8-bit QTensor. Neighbouring query heads share a key head. `beta` is `1 / sqrt(D)` by default. `mask` and `bias`
    broadcast to `(..., heads, L, S)`. `causal` aligns the ends, so the last query sees every key. A query with no key
    gives 0. The result has the type of `q` and, if that is an integer, the quantization of `v`. With `int8`,
    floats may be rounded to 8 bits as they are read, which is quicker and less exact.
    """
    storage = None if out is None else storage_of(out)
    arguments = threads, causal, int8, beta, dtype, scale, zero_point, storage, backend
    return call(AttentionDescriptor, (q, k, v) if bias is None else (q, k, v, bias), arguments, out, mask, stream)
