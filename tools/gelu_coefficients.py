"""Prints the polynomial p for which `y * sigmoid(y * p(y * y))` is nearest to GELU, and its worst error."""

from __future__ import annotations

import math

import numpy as np

LARGEST_SQUARE = 50  # as in native/kernels/linear/activations.h
DEGREE = 2


def main() -> None:
    y = np.linspace(0.01, 5, 2000)
    share = np.array([1 - math.erfc(each / math.sqrt(2)) / 2 for each in y])
    # An error in p reaches the result through this slope. Lawson's reweighting then levels the errors.
    slope, weights = y * y * share * (1 - share), np.ones_like(y)
    for _ in range(300):
        p = np.polyfit(y * y, np.log(share / (1 - share)) / y, DEGREE, w=slope * np.sqrt(weights))
        errors = abs(y / (1 + np.exp(-y * np.polyval(p, np.minimum(y * y, LARGEST_SQUARE)))) - y * share)
        weights *= errors / errors.mean()
    print(", ".join(f"{each:.9g}f" for each in p))
    print(f"worst error: {errors.max():.2g}")


if __name__ == "__main__":
    main()
