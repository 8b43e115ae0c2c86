"""One token drawn from each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arguments import MAX_BETA, MIN_BETA
from ..core.arrays import HostArray
from ..core.dtypes import INT64
from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo
from .base import Sizes
from .operands import Extent, Operand, X, integers, reals
from .rows import DenseDescriptor
from .storage import Storage

SETTINGS = Operand("settings", "settings", reals, Extent.DERIVED)
PREVIOUS = Operand("previous", "previous", integers, Extent.OPEN)


def _is_factor(values: HostArray) -> Any:
    return (values >= MIN_BETA) & (values <= MAX_BETA)


def _is_share(values: HostArray) -> Any:
    return (values >= 0) & (values <= 1)


RANGES: dict[str, tuple[Callable[[HostArray], Any], str]] = {
    "repetition_penalty": (_is_factor, f"from {MIN_BETA:g} to {MAX_BETA:g}, where 1 is none"),
    "temperature": (lambda t: (t == 0) | _is_factor(t), f"0, or from {MIN_BETA:g} to {MAX_BETA:g}"),
    "top_k": (lambda k: (k >= 0) & (k < np.inf) & (k == np.floor(k)), "a whole number, where 0 keeps all"),
    "top_p": (_is_share, "from 0 to 1"),
    "min_p": (_is_share, "from 0 to 1"),
    "uniform": (lambda u: (u >= 0) & (u < 1), "at least 0 and below 1"),
}
"""Each row's settings, in the order of C's `es_sampling`."""


@dataclass(frozen=True)
class SampleDescriptor(DenseDescriptor):
    """A token from each row of the last axis. A row's settings and its previous tokens each lie along a last axis."""

    name = "sample"
    operands = (X, SETTINGS, PREVIOUS)

    @classmethod
    def of(cls, inputs: Sequence[TensorInfo], *unused: None) -> SampleDescriptor:
        x = inputs[0]
        if not x.shape:
            raise ArgumentError("x is a single number; give it an axis of tokens")
        return cls((len(x.shape) - 1,))

    def operand_sizes(self, operand: Operand, x: Sizes) -> Sizes:
        return {Extent.DERIVED: (*x[:-1], len(RANGES)), Extent.OPEN: (*x[:-1], None)}.get(operand.extent, x)

    def result_sizes(self, x: Sizes) -> tuple[Sizes, ...]:
        return (x[:-1],)

    def result_storages(self, x: TensorInfo) -> tuple[Storage, ...]:
        return (Storage(INT64),)

    def check_values(self, inputs: Sequence[HostArray], mask: HostArray | None = None) -> None:
        x, settings, previous, *bias = inputs
        for place, name in enumerate(RANGES):
            check_setting(name, settings[..., place])
        if x.shape[-1] == 0 and settings.size:
            raise ArgumentError(f"x has shape {x.shape}, so its rows have no token to draw")
        if (outside := previous >= x.shape[-1]).any():
            where = _first(outside)
            raise ArgumentError(
                f"previous{list(where)} is {previous[where]}, but x has {x.shape[-1]} tokens; pad with negative ids"
            )
        _check_rows(x, mask, *bias)


def _check_rows(x: HostArray, mask: HostArray | None, bias: HostArray | None = None) -> None:
    kept, faulty = x != -np.inf, ~(x < np.inf)
    if mask is not None:
        kept = kept & mask
    if bias is not None:
        kept, faulty = kept & (bias != -np.inf), faulty | ~(bias < np.inf)
    for rows, fault in (
        ((kept & faulty).any(-1), f"holds NaN or +inf{'' if bias is None else ', or its bias does'}"),
        (~kept.any(-1), "has nothing to draw: each entry is masked or -inf"),
    ):
        if rows.any():
            raise ArgumentError(f"{f'row {list(_first(rows))} of x' if rows.ndim else 'x'} {fault}")


def check_setting(name: str, values: HostArray) -> None:
    is_valid, allowed = RANGES[name]
    if (wrong := ~is_valid(values)).any():
        where = _first(wrong)
        row = "" if wrong.all() else f" for row {list(where)}"
        raise ArgumentError(f"{name} is {values[where]:.12g}{row}; it must be {allowed}")


def _first(flags: HostArray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))
