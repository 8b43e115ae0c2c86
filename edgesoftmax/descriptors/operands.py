"""The tensors that operations take."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, STORAGE_NAMES, DType, is_float, is_quantized
from ..core.errors import ArgumentError


class Extent(Enum):
    """How an operand's shape follows from that of the lead operand."""

    ELEMENTS = auto()  # the same
    RESULT = auto()  # that of the result
    DERIVED = auto()  # what the descriptor's `operand_sizes` says
    OPEN = auto()  # likewise, but the size of its last axis comes with each call
    BROADCAST = auto()  # any that broadcasts to it; a workload reads it through its strides
    OWN = auto()  # the operation's own rule; a workload takes any strides but along the last axis
    PLANNED = auto()  # the operation's own rule; its values go into the plan, and reach no workload


class Operand(NamedTuple):
    name: str  # that of the argument
    role: str  # in C, after ES_
    stored_type: Callable[[str, DType], DType]
    """Takes the name and the type of an array without a scale. Returns the type that a workload gets, or raises."""
    extent: Extent = Extent.ELEMENTS
    may_be_quantized: bool = False

    def converts(self, given: DType, planned: DType) -> bool:
        """Whether a plan for the one type takes the other, through a copy that changes no value."""
        stored = self.stored_type(self.name, given)
        return stored == planned or (stored.kind == "i" and planned == INT64)


def reals(name: str, dtype: DType) -> DType:
    if is_quantized(dtype):
        raise ArgumentError(f"{name} is bare {dtype}, so its scale is unknown; pass QTensor({name}, scale, zero_point)")
    if dtype.kind in "iu" and dtype.itemsize >= 4:
        return FLOAT64
    if not is_float(dtype):
        raise ArgumentError(f"{name} is {dtype}; convert it to one of {', '.join(STORAGE_NAMES)}")
    return dtype


def float32s(name: str, dtype: DType) -> DType:
    """Narrower floats are widened. Wider ones are refused, as narrowing would change them in silence."""
    if not is_float(dtype) or dtype == FLOAT64:
        raise ArgumentError(f"{name} is {dtype}, but this operation takes float32; pass np.float32({name})")
    return FLOAT32


def integers(name: str, dtype: DType) -> DType:
    if dtype.kind not in "iu":
        raise ArgumentError(f"{name} is {dtype}; pass integers")
    return INT32 if np.can_cast(dtype, INT32) else INT64


def _floats(name: str, dtype: DType) -> DType:
    if not is_float(dtype):
        raise ArgumentError(f"{name} is {dtype}; pass floats to add to the logits, or pass it as mask")
    return dtype


def _flags(name: str, dtype: DType) -> DType:
    if dtype.kind not in "biu":
        raise ArgumentError(f"{name} is {dtype}; pass booleans or integers, where 0 excludes. To add floats, use bias")
    return BOOL


X = Operand("x", "input", reals, may_be_quantized=True)
SRC = X._replace(name="src")
BIAS = Operand("bias", "bias", _floats, Extent.BROADCAST)
MASK = Operand("mask", "mask", _flags, Extent.BROADCAST)
"""It is not one of an operation's inputs, since one plan serves with and without a mask."""
