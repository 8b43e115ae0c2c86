"""How far a model's outputs lie from a reference's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import is_float
from ..core.qtensor import QTensor

Outputs = Mapping[str, Any]

_MOST_SCORE, _HIGHEST_MASK = 1000, -9000  # models add -10000, or less, to the scores that they mask


class Change(NamedTuple):
    """Of one output, over all the samples."""

    error: float | None
    """‖y - r‖ / ‖r‖. It is infinite if there is a `fault`, and otherwise None unless the output holds floats."""
    cosine: float | None
    same_class: float | None
    """The share of the rows whose largest entry is in the same place. Of an output that holds no floats, the share of
    the entries that are the same."""
    fault: str = ""
    """A change that no number describes."""


def compare(references: Sequence[Outputs], results: Iterable[Outputs]) -> dict[str, Change]:
    """Each has the outputs for one sample. `results` are read one at a time."""
    tallies: dict[str, _Tally] = {}
    for reference, result in zip(references, results):
        for name in reference:
            tallies.setdefault(name, _Tally()).add(_reals(reference[name]), _reals(result[name]))
    return {name: tally.change() for name, tally in tallies.items()}


def worst_error(changes: Mapping[str, Change]) -> float:
    return max((each.error or 0.0 for each in changes.values()), default=0.0)


class _Tally:
    def __init__(self) -> None:
        self.fault, self.has_floats, self.same, self.rows = "", False, 0, 0
        self.gap = self.reference = self.result = 0.0
        """Norms."""

    def add(self, reference: Any, result: Any) -> None:
        if reference.shape != result.shape:
            self.fault = f"its shape was {reference.shape}, and is now {result.shape}"
        elif is_float(reference.dtype):
            self._add_floats(reference.astype(np.float64), result.astype(np.float64))
        else:
            self._add_matches(reference == result)

    def change(self) -> Change:
        if self.fault:
            return Change(math.inf, None, None, self.fault)
        same_class = self.same / self.rows if self.rows else None
        if not self.has_floats:
            return Change(None, None, same_class)
        if not self.reference or not self.result:
            return Change(0.0 if not self.gap else 1.0 if self.reference else math.inf, None, same_class)
        error, ratio = self.gap / self.reference, self.result / self.reference
        cosine = (1 + ratio * ratio - error * error) / (2 * ratio)  # the law of cosines
        return Change(error if math.isfinite(self.reference) else math.inf, cosine, same_class)

    def _add_floats(self, reference: Any, result: Any) -> None:
        """Where the reference is not finite, as at a masked class, the result must be the same."""
        self.has_floats = True
        if reference.ndim and reference.shape[-1] > 1:
            self._add_matches(reference.argmax(-1) == result.argmax(-1))
        finite = np.isfinite(reference) & np.isfinite(result)
        if not np.array_equal(reference[~finite], result[~finite], equal_nan=True):
            self.fault = "it is NaN or infinite in other places than before"
        reference, result = _without_masked(reference[finite], result[finite])
        with np.errstate(over="ignore"):
            self.gap = math.hypot(self.gap, np.linalg.norm(result - reference))
            self.reference = math.hypot(self.reference, np.linalg.norm(reference))
            self.result = math.hypot(self.result, np.linalg.norm(result))

    def _add_matches(self, matches: Any) -> None:
        self.same += int(np.count_nonzero(matches))
        self.rows += np.size(matches)


def _without_masked(reference: Any, result: Any) -> tuple[Any, Any]:
    """Scores that both have masked are so large that they would hide any error in the others."""
    others = reference > _HIGHEST_MASK
    if others.all() or not np.allclose(result[~others], reference[~others], rtol=0.01):
        return reference, result
    are_scores = others.any() and abs(reference[others]).max() < _MOST_SCORE
    return (reference[others], result[others]) if are_scores else (reference, result)


def _reals(output: Any) -> Any:
    return output.dequantize() if isinstance(output, QTensor) else np.asarray(output)
