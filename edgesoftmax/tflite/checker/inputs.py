"""The input patterns. Each is made to expose some kind of fault."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import integer_range, is_float
from ...core.tensor_info import TensorInfo
from ...decoders import decoder_for, encoder_for

_FLOAT_REACH = 1000.0  # exp overflows even a double from 710
_SPREAD = 12  # patterns lie within this many units of their centre


class _Canvas(NamedTuple):
    """The rows to fill, and the reals that their type can hold."""

    rows: int
    length: int
    low: float
    high: float
    unit: float  # the difference that changes a probability e-fold, or less where the range is too narrow
    random: np.random.RandomState

    def noise(self, deviation: float) -> HostArray:
        return np.asarray(self.random.normal(0, deviation, (self.rows, self.length)))

    def around(self, centre: float, logits: HostArray) -> HostArray:
        margin = _SPREAD * self.unit
        return min(max(centre, self.low + margin), self.high - margin) + self.unit * logits


def _realistic(canvas: _Canvas) -> HostArray:
    """A bell of unlikely classes, and a few contenders in each row."""
    logits = canvas.noise(2.0) - 2
    for _ in range(min(3, canvas.length // 2)):
        contenders = canvas.random.randint(canvas.length, size=canvas.rows)
        logits[np.arange(canvas.rows), contenders] = np.log(canvas.length) + canvas.random.normal(0, 1, canvas.rows)
    return logits


def _ends(canvas: _Canvas) -> HostArray:
    """Most of the probability is in the first and last entries, so that losing either shows everywhere."""
    logits = canvas.noise(1.5) - np.log(canvas.length)
    logits[:, [0, -1]] = canvas.random.uniform(1, 2.5, (canvas.rows, 2))
    return canvas.around(0, logits)


def _winner(canvas: _Canvas) -> HostArray:
    """One entry of each row has a probability of 1, which is one step more than 8 bits can hold."""
    logits = canvas.noise(0.5) - _SPREAD + 2
    logits[np.arange(canvas.rows), canvas.random.randint(canvas.length, size=canvas.rows)] = _SPREAD
    return canvas.around(0, logits)


PATTERNS: dict[str, Callable[[_Canvas], HostArray]] = {
    "logits": lambda canvas: canvas.around(0, _realistic(canvas)),
    "ends": _ends,
    "flat": lambda canvas: canvas.around(0, np.ones((canvas.rows, canvas.length))),
    "winner": _winner,
    "high": lambda canvas: canvas.around(canvas.high, _realistic(canvas)),
    "low": lambda canvas: canvas.around(canvas.low, _realistic(canvas)),
    "uniform": lambda canvas: canvas.random.uniform(canvas.low, canvas.high, (canvas.rows, canvas.length)),
}


def make_input(pattern: str, info: TensorInfo, shape: tuple[int, ...], beta: float) -> HostArray:
    """Stored values in the pattern. They are the same on every run."""
    low, high = -_FLOAT_REACH, _FLOAT_REACH
    if not is_float(info.dtype):
        low, high = decoder_for(info).decode(np.array(integer_range(info.dtype)))
    unit = min(1 / (abs(beta) or 1), (high - low) / (2 * _SPREAD))
    # RandomState, unlike Generator, promises the same stream in every NumPy version.
    random = np.random.RandomState(zlib.crc32(f"{pattern}{shape}".encode()))
    canvas = _Canvas(int(np.prod(shape[:-1])), shape[-1], low, high, unit, random)
    return encoder_for(info).encode(PATTERNS[pattern](canvas).reshape(shape))
