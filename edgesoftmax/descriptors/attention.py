"""Attention: a softmax of products of queries and keys, which weights the values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arguments import as_beta
from ..core.dtypes import DType, as_storage_dtype, is_quantized, name_of
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..core.tensor_info import Shape, TensorInfo, quantization_of
from .base import Descriptor, Sizes, may_equal, result_field
from .operands import BIAS, Extent, Operand, reals
from .storage import Storage, softmax_storage, wide_float

MAX_DEPTH = 512


@dataclass(frozen=True)
class AttentionDescriptor(Descriptor):
    """`softmax(beta * q @ k.T + bias) @ v`. With `causal`, query `i` of `L` sees the keys up to `i + S - L`."""

    beta: float = 1.0
    value_depth: int = 1
    causal: bool = False
    int8: bool = False
    storage: Storage | None = result_field(None)

    name = "attention"
    operands = tuple(
        Operand(name, role, reals, Extent.OWN, may_be_quantized=True)
        for name, role in (("q", "input"), ("k", "keys"), ("v", "values"))
    )
    optional = (BIAS,)
    takes_mask = True

    @classmethod
    def of(
        cls,
        inputs: Sequence[TensorInfo],
        causal: Any,
        int8: Any,
        beta: Any,
        dtype: Any,
        scale: Any,
        zero_point: Any,
        out: Any,
    ) -> AttentionDescriptor:
        q, _, v = inputs[:3]
        for name, info in zip("qkv", inputs):
            _check_operand(name, info)
        if not isinstance(causal, (bool, np.bool_)):
            raise ArgumentError(f"causal must be True or False, not {causal!r}; pass an array as mask")
        if not isinstance(int8, (bool, np.bool_)):
            raise ArgumentError(f"int8 must be True or False, not {int8!r}")
        depth, value_depth = q.shape[-1] or 1, v.shape[-1] or 1
        gain = as_beta(depth**-0.5 if beta is None else beta)
        return cls(gain, value_depth, bool(causal), bool(int8), _storage(q, v, dtype, scale, zero_point, out))

    @classmethod
    def key_of(cls, others: Sequence[Any]) -> tuple[Any, ...]:
        return _key_of(others[0]), _key_of(others[1]), *super().key_of(others[2:])

    @property
    def summary(self) -> list[str]:
        return [f"beta={self.beta:.9g}", *["int8"] * self.int8]

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset(["int8"] * self.int8)

    def full_shape(self, shapes: Sequence[Shape]) -> Shape:
        return (*shapes[0][:-1], shapes[1][-2])

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        return ((*x[:-1], self.value_depth),)

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return (self.storage or wide_float(x),)

    def check_shapes(self, shapes: Sequence[Shape]) -> None:
        q, k, v = shapes
        if len(k) != len(q) or not all(map(may_equal, q[:-3], k[:-3])):
            raise ArgumentError(f"k has shape {k}, but q has {q}; give them one rank, and one size before the heads")
        if k[-1] != q[-1]:
            raise ArgumentError(f"k has the depth {k[-1]}, but q has {q[-1]}; their last axes must match")
        if len(v) != len(k) or not all(map(may_equal, k[:-1], v[:-1])):
            raise ArgumentError(f"v has shape {v}, but k has {k}; only their last axes may differ")
        heads, shared = (q[-3], k[-3]) if len(q) > 2 else (1, 1)
        if heads is not None and shared is not None and (heads % shared if shared else heads):
            raise ArgumentError(
                f"k has {shared} heads, which does not divide the {heads} of q; "
                "the axes are (..., heads, tokens, depth)"
            )


def is_taken(dtype: DType, channel_axis: int | None) -> bool:
    """Whether attention reads and writes this storage."""
    return name_of(dtype) != "int16" and channel_axis is None


def _key_of(value: Any) -> Any:
    array, quantization = (value._data, value._quantization) if type(value) is QTensor else (value, None)
    return (array.dtype, array.shape[-1:], quantization) if type(array) is np.ndarray else None


def _check_operand(name: str, info: TensorInfo) -> None:
    if len(info.shape) < 2:
        raise ArgumentError(f"{name} has shape {info.shape}; its axes must be (..., heads, tokens, depth)")
    if not 1 <= (info.shape[-1] or 0) <= MAX_DEPTH:
        raise ArgumentError(f"{name} has the depth {info.shape[-1]}; its last axis must be from 1 to {MAX_DEPTH} long")
    _check_storage(name, info.dtype, info.channel_axis)


def _check_storage(name: str, dtype: DType, channel_axis: int | None) -> None:
    if not is_taken(dtype, channel_axis):
        raise ArgumentError(f"{name} must be floats, or int8 or uint8 with one scale, for attention")


def _storage(q: TensorInfo, v: TensorInfo, dtype: Any, scale: Any, zero_point: Any, out: Any) -> Storage:
    """The type of `q` and the quantization of `v`, unless the arguments of these names say otherwise."""
    out_dtype, out_steps = out or (q.dtype, None)
    result = as_storage_dtype(out_dtype, "out") if dtype is None else as_storage_dtype(dtype)
    _check_storage("the result", result, out_steps and out_steps.channel_axis)
    if not is_quantized(result) and scale is not None:
        raise ArgumentError(f"scale describes an integer result, but it is {result}; to scale the scores, pass beta")
    if is_quantized(result) and scale is None and out_steps is None:
        steps: Any = quantization_of(v)
        if steps is None:
            raise ArgumentError(f"the result is {result}, but v has no scale to give it; pass scale, or a float dtype")
        moved = np.iinfo(result).min - np.iinfo(v.dtype).min  # between int8 and uint8
        scale, zero_point = steps.scale, steps.zero_point + moved if zero_point is None else zero_point
    return softmax_storage(q, False, result, scale, zero_point, out)
