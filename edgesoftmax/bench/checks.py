"""How far a side's result is from ours, or from the exact one."""

from __future__ import annotations

import math

import numpy as np

from ..core.arrays import HostArray

# Loose enough for a side's own rounding, and far too tight for a wrong axis, scale or operation.
AGREEMENT_OF_LARGEST = 0.1
AGREEMENT_STEPS = 2
MAX_ERROR = 0.1


def disagreement(actual: HostArray, expected: HostArray) -> float:
    """The largest difference, beyond a few steps for integers, as a share of the largest result."""
    quantized = expected.dtype.kind in "iu"
    actual, expected = actual.astype(np.float64).reshape(expected.shape), expected.astype(np.float64)
    gap = np.abs(actual - expected).max() - (AGREEMENT_STEPS if quantized else 0)
    size = np.ptp(expected) if quantized else np.abs(expected).max()
    return float(np.maximum(gap, 0) / (size or 1))


def relative_error(actual: HostArray, exact: HostArray) -> float:
    """The root mean square of the difference, as a share of the exact result's."""
    return math.sqrt(np.square(actual.reshape(exact.shape) - exact).sum() / (np.square(exact).sum() or 1))
