"""Scales and betas are doubles, but ONNX stores them as float32.

The constant's doc string keeps the doubles. Other tools ignore it, and we ignore it once they have changed the values.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...core.arrays import HostArray

_PREFIX = "edgesoftmax exact values: "


def note_for(doubles: HostArray, stored: HostArray) -> str:
    return "" if np.array_equal(doubles, stored) else _PREFIX + " ".join(map(repr, doubles.ravel().tolist()))


def restore(stored: HostArray, note: object) -> HostArray:
    if isinstance(note, str) and note.startswith(_PREFIX):
        with suppress(ValueError), np.errstate(all="ignore"):
            doubles = np.array(note.removeprefix(_PREFIX).split(), np.float64).reshape(stored.shape)
            if np.array_equal(doubles.astype(stored.dtype), stored):
                return doubles
    with np.errstate(invalid="ignore"):  # a signalling NaN is refused later, by name
        return stored.astype(np.float64)
