"""The arguments of `accelerate`, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..core.arguments import as_flag, as_real, as_threads
from ..core.errors import ArgumentError

Sample = Mapping[str, Any]


class Settings(NamedTuple):
    int8: bool
    samples: Mapping[int, Sample]
    """By their numbers, from 1, which errors quote."""
    max_error: float
    threads: int


def as_settings(int8: Any, samples: Any, max_error: Any, threads: Any) -> Settings:
    listed = [] if samples is None else [samples] if isinstance(samples, Mapping) else samples
    if not isinstance(listed, Sequence) or not all(isinstance(each, Mapping) for each in listed):
        raise ArgumentError("samples must be a dict from each input's name to its array, or a list of such dicts")
    if samples is not None and not listed:
        raise ArgumentError("samples is empty; give at least one, or leave it out")
    return Settings(as_flag(int8, "int8"), dict(enumerate(listed, 1)), as_max_error(max_error), as_threads(threads))


def as_max_error(max_error: Any) -> float:
    value = as_real(max_error)
    if value is None or isinstance(value, bool) or not 0 <= value < float("inf"):
        raise ArgumentError(f"max_error must be a finite number that is not negative, such as 0.05, not {max_error!r}")
    return float(value)
