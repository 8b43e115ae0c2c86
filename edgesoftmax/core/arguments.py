"""Checks of the scalar arguments that many operations share."""

from __future__ import annotations

import numbers
import operator
from typing import Any

import numpy as np

from .errors import ArgumentError

MAX_RANK = 32
MAX_THREADS = 256
MIN_BETA, MAX_BETA = 1e-30, 1e30


def as_int(value: Any, argument: str) -> int:
    if not isinstance(value, (bool, np.bool_)):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise ArgumentError(f"{argument} must be an integer, not {value!r}")


def as_flag(value: Any, argument: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ArgumentError(f"{argument} must be True or False, not {value!r}")
    return bool(value)


def as_axis(axis: Any, rank: int, argument: str = "axis") -> int:
    """One axis, counted from the front."""
    index = as_int(axis, argument)
    if not -rank <= index < rank:
        valid = f"use {-rank} to {rank - 1}" if rank else "give the tensor a dimension"
        raise ArgumentError(f"{argument} {index} is out of range for rank {rank}; {valid}")
    return index % rank


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """An int, a sequence or None (all), as rising axes counted from the front."""
    if axis is None:
        return tuple(range(rank))
    if not isinstance(axis, (tuple, list)):
        return (as_axis(axis, rank),)
    axes = sorted(as_axis(one, rank) for one in axis)
    if len(set(axes)) != len(axes):
        raise ArgumentError(f"axis {tuple(axis)} repeats an axis; name each once")
    return tuple(axes)


def as_real(value: Any) -> Any:
    """A Python number for a scalar of NumPy or PyTorch, bfloat16 included; None for what is no real number."""
    if type(value) is float:
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item") and "bool" not in str(value.dtype):
        value = value.item()
    return value if isinstance(value, numbers.Real) else None


def as_beta(beta: Any) -> float:
    number = as_real(beta)
    if number is not None and (number == 0 or MIN_BETA <= abs(number) <= MAX_BETA):
        return float(number) + 0.0  # one zero, so that -0.0 shares its plan
    raise ArgumentError(f"beta must be 0, or a number between {MIN_BETA:g} and {MAX_BETA:g} in size, not {beta!r}")


def as_threads(threads: Any) -> int:
    count = as_int(threads, "threads")
    if not 1 <= count <= MAX_THREADS:
        raise ArgumentError(f"threads must be from 1 to {MAX_THREADS}, not {count}")
    return count
