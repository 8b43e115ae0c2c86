"""The exact answer to a case, and how far an output is from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.dtypes import integer_range
from ...core.errors import ArgumentError
from ...core.qtensor import QTensor
from ...decoders import encoder_for
from ...ops.dense import log_softmax, softmax
from .cases import Case, Encoding
from .trial import Tensor, Trial

# A float's error is relative to the exact value, or to a floor if that is larger.
LOG_PROBABILITY_FLOOR = 1.0
PROBABILITY_FLOORS = {"float32": 1e-6, "float16": 2.0**-14}

_FLOAT_FILLER = 777  # neither a probability nor its logarithm
ROUNDING = 1e-9  # of the exact values themselves, in steps


@dataclass(frozen=True)
class Tolerance:
    """How far an output may be from exact: in steps for integers, and relatively for floats."""

    steps: float = 1.0
    float32: float = 1e-4
    float16: float = 1e-2
    strict: bool = False  # whether to fail what is further off but matches TFLite's reference kernel

    def __post_init__(self) -> None:
        for name in ("steps", "float32", "float16"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ArgumentError(f"the {name} tolerance must be finite and 0 or more, not {getattr(self, name)}")

    def of(self, case: Case) -> float:
        """The limit on `Problem.errors`."""
        return self.steps + ROUNDING if case.result.scale else float(getattr(self, case.result.dtype.name))

    def from_tflite(self, case: Case) -> float:
        """The limit for an output that matches TFLite's."""
        return 1.0 if case.result.scale else self.of(case)


class Problem:
    """A case with its input. Answers are float64 on the output's own scale: steps for integers, else reals."""

    def __init__(self, case: Case, x: HostArray | None = None) -> None:
        self.x = case.input() if x is None else np.ascontiguousarray(x)
        self.case = replace(case, shape=self.x.shape)
        self.exact = self.saturate(self.solve())

    @property
    def expected(self) -> HostArray:
        """The best output that the type can hold."""
        result = self.case.result
        if result.scale:
            return np.asarray(np.rint(self.exact).astype(result.dtype))
        return encoder_for(result.info(self.case.shape)).encode(self.exact)

    @property
    def filler(self) -> HostArray:
        """Values for the output to start with, every one of them far from right."""
        result = self.case.result
        return far_integers(self.expected) if result.scale else np.full(self.case.shape, _FLOAT_FILLER, result.dtype)

    @cached_property
    def trial(self) -> Trial:
        x, y = _tensor("x", self.x, self.case.source), _tensor("y", self.filler, self.case.result)
        return Trial(self.case.model(), [x], [y], mirrored=True)

    def probabilities(self, x: HostArray | None = None, *, log: bool, **changes: Any) -> HostArray:
        """Exact reals from the reference backend, for another `x`, `axis`, `beta` or `mask` if one is given."""
        source = self.case.source
        x = self.x if x is None else x
        operand = QTensor(x, source.scale, source.zero_point) if source.scale else x
        arguments: dict[str, Any] = {"beta": self.case.beta, "dtype": "float64", "backend": "reference", **changes}
        return np.asarray((log_softmax if log else softmax)(operand, **arguments))

    def solve(self, x: HostArray | None = None, **changes: Any) -> HostArray:
        """The answer before rounding and saturation, with the changes that `probabilities` takes."""
        return self.on_output_scale(self.probabilities(x, log=self.case.log, **changes))

    def on_output_scale(self, reals: HostArray) -> HostArray:
        result = self.case.result
        return reals / result.scale + (result.zero_point or 0) if result.scale else reals

    def saturate(self, answer: HostArray) -> HostArray:
        result = self.case.result
        return np.clip(answer, *integer_range(result.dtype)) if result.scale else answer

    def errors(self, output: HostArray, answer: HostArray | None = None) -> HostArray:
        """How far each value is from the exact answer, or from another. NaN is infinitely far."""
        answer = self.exact if answer is None else answer.astype(np.float64)
        with np.errstate(all="ignore"):
            errors = np.where(output == answer, 0.0, np.abs(output - answer))
            if not self.case.result.scale:
                floor = LOG_PROBABILITY_FLOOR if self.case.log else PROBABILITY_FLOORS[self.case.result.dtype.name]
                errors = errors / np.fmax(np.abs(answer), floor)
        return np.where(np.isnan(errors), np.inf, errors)


def far_integers(values: HostArray) -> HostArray:
    """Each moved by two fifths of its type's range, wrapping around."""
    return np.asarray(np.add(values, np.array(256**values.itemsize * 2 // 5, values.dtype)))


def _tensor(name: str, values: HostArray, encoding: Encoding) -> Tensor:
    return (
        Tensor(name, values, [encoding.scale], [encoding.zero_point or 0]) if encoding.scale else Tensor(name, values)
    )


def as_rows(values: HostArray) -> HostArray:
    return values.reshape(-1, values.shape[-1])
