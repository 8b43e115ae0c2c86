"""How far a layer's outputs are from the truth."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....core.arrays import HostArray
from ..judging import ROUNDING, Tolerance, far_integers
from ..trial import Tensor

STEPS, RELATIVE, ABSOLUTE = "steps", "relative", "absolute"

_DRIFT_MARGIN = 2  # a few runtimes give only a sample of the drift
_BLOCK = 2**16  # entries at a time, so that no large tensor is ever held in float64


class Error(NamedTuple):
    value: float
    limit: float
    unit: str
    output: int = 0  # which of several has it
    is_mean: bool = False  # over that output, and not its largest

    @property
    def is_allowed(self) -> bool:
        return self.value <= self.limit + ROUNDING * (self.unit == STEPS)

    @property
    def share(self) -> float:
        """Of the limit, which lets errors in different units be compared."""
        return self.value / self.limit if self.limit else math.inf if self.value else 0.0


class Ruler(NamedTuple):
    """Measures the error of one output."""

    limit: float
    unit: str
    magnitude: float = 1.0  # what the error is relative to
    is_mean: bool = False

    def error(self, got: HostArray, truth: HostArray) -> Error:
        blocks = (distances(*pair) for pair in zip(_blocks(got), _blocks(truth)))
        if self.is_mean:
            value = sum(float(each.sum()) for each in blocks) / max(truth.size, 1)
        else:
            value = max((float(each.max()) for each in blocks), default=0.0)
        return Error(value / self.magnitude, self.limit, self.unit, is_mean=self.is_mean)

    def allowing(self, right: Iterable[HostArray], truth: HostArray) -> Ruler:
        """With room for as much drift from the truth as these right results show."""
        drift = max(filter(math.isfinite, (self.error(values, truth).value for values in right)), default=0)
        return self._replace(limit=self.limit + _DRIFT_MARGIN * drift)


def ruler_for(truth: Tensor, inputs: Iterable[Tensor], tolerance: Tolerance) -> Ruler:
    """A float's error is relative to the inputs too, since a mean of centred data is all rounding."""
    dtype = truth.values.dtype
    if dtype.kind in "fc":
        magnitude = max(*map(magnitude_of, (truth, *inputs)), float(np.finfo(dtype).tiny))
        return Ruler(float_tolerance(truth.values, tolerance), RELATIVE, magnitude)
    return Ruler(tolerance.steps, STEPS) if truth.scales else Ruler(0.0, ABSOLUTE)  # an index has no rounding


def float_tolerance(values: HostArray, tolerance: Tolerance) -> float:
    return tolerance.float16 if values.dtype == np.float16 else tolerance.float32


def worst(errors: Sequence[Error]) -> Error:
    """Of one for each output."""
    return max((error._replace(output=index) for index, error in enumerate(errors)), key=lambda error: error.share)


def distances(got: HostArray, truth: HostArray) -> HostArray:
    """NaN and infinity are right where the truth has the same, and otherwise infinitely far."""
    with np.errstate(all="ignore"):
        apart = np.abs(np.subtract(got, truth, dtype=np.result_type(truth, np.float64)))
    if truth.dtype.kind in "iu":  # float64 cannot tell large int64 values apart
        apart = np.maximum(apart, 1)
    same = (got == truth) | (np.isnan(got) & np.isnan(truth))
    return np.where(same, 0.0, np.where(np.isnan(apart), np.inf, apart))


def filler_for(truth: HostArray) -> HostArray:
    """Values of which none could pass."""
    if truth.dtype.kind in "fc":
        return np.asarray(np.where(np.isnan(truth), truth.dtype.type(0), truth.dtype.type(np.nan)))
    return np.asarray(~truth) if truth.dtype.kind == "b" else far_integers(truth)


def magnitude_of(tensor: Tensor) -> float:
    """The largest finite real value. Indices and masks have none."""
    values = tensor.values
    if values.dtype.kind in "fc":
        return max((float(np.abs(each[np.isfinite(each)]).max(initial=0)) for each in _blocks(values)), default=0.0)
    if not tensor.scales or not values.size:
        return 0.0
    ends = int(values.min()), int(values.max())
    return max(tensor.scales) * max(abs(end - zero) for end in ends for zero in tensor.zero_points or [0])


def _blocks(values: HostArray) -> Iterator[HostArray]:
    flat = values.reshape(-1)
    return (flat[start : start + _BLOCK] for start in range(0, flat.size, _BLOCK))
