"""Sizes that vary from run to run, as products of the inputs' sizes and of what slices take of them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Union

from ..core.arguments import MAX_RANK
from ..core.errors import ArgumentError, SizeLimitError

MAX_ELEMENTS = 2**36

Symbol = tuple[str, int]
"""An input's name, and one of its axes."""


class Stretch(NamedTuple):
    """The count of entries that a forward slice takes from an axis whose size varies."""

    of: Varying
    start: int
    stop: int | None
    step: int


@dataclass(frozen=True)
class Varying:
    """`factor` times the product of each symbol to its power. Equal formulas are equal on every run."""

    factor: Fraction
    powers: tuple[tuple[Symbol | Stretch, int], ...]

    @classmethod
    def of(cls, symbol: Symbol | Stretch) -> Varying:
        return cls(Fraction(1), ((symbol, 1),))

    def __mul__(self, other: Size) -> Size:
        return _combine(self, other, 1)

    __rmul__ = __mul__

    def bases(self) -> list[Symbol | Stretch]:
        """With those inside each stretch, which come before it."""
        nested = ([*base.of.bases(), base] if isinstance(base, Stretch) else [base] for base, _ in self.powers)
        return [base for each in nested for base in each]


Size = Union[int, Varying]


def product(sizes: Iterable[Size]) -> Size:
    factors: Iterable[Any] = sizes
    result: Size = math.prod(factors)
    return result


def quotient(dividend: Size, divisor: Size) -> Size:
    return _combine(dividend, divisor, -1)


def stretch(size: Varying, start: int, stop: int | None, step: int) -> Varying:
    if len(size.bases()) > 2 * MAX_RANK:  # evaluating it recurses
        raise ArgumentError("the size of that axis comes from too many other slices")
    return Varying.of(Stretch(size, start, stop, step))


def is_single(size: Size) -> bool:
    """Whether it is the size of a slice that takes one entry, unless the axis is too short."""
    base = size.powers[0][0] if isinstance(size, Varying) else None
    return isinstance(base, Stretch) and size == Varying.of(base) and base.stop == base.start + 1 != 0


def fixed(size: Size) -> int | None:
    return None if isinstance(size, Varying) else size


def evaluate(size: Size, symbols: Mapping[Symbol, int]) -> int:
    if not isinstance(size, Varying):
        return size
    powers = [(_value_of(base, symbols), power) for base, power in size.powers]
    above = size.factor.numerator * math.prod(value**power for value, power in powers if power > 0)
    below = size.factor.denominator * math.prod(value**-power for value, power in powers if power < 0)
    return _whole(above, below)


def _value_of(base: Symbol | Stretch, symbols: Mapping[Symbol, int]) -> int:
    if isinstance(base, Stretch):
        return len(range(evaluate(base.of, symbols))[base.start : base.stop : base.step])
    return symbols[base]


def _whole(dividend: int, divisor: int) -> int:
    if divisor == 0 or dividend % divisor:
        raise ArgumentError(f"a size of {dividend} does not divide by {divisor}; change the shape")
    return dividend // divisor


def _combine(left: Size, right: Size, sign: int) -> Size:
    factor = Fraction(1)
    powers: Counter[Symbol | Stretch] = Counter()
    for size, exponent in ((left, 1), (right, sign)):
        if size == 0 and exponent < 0:
            raise ArgumentError("a size cannot be worked out from a size of 0; give every size")
        factor *= (size.factor if isinstance(size, Varying) else Fraction(int(size))) ** exponent
        for symbol, power in size.powers if isinstance(size, Varying) else ():
            powers[symbol] += power * exponent
    kept = tuple(sorted((entry for entry in powers.items() if entry[1]), key=repr))
    if not kept or not factor:
        return _whole(factor.numerator, factor.denominator)
    if max(abs(factor.numerator), factor.denominator) > MAX_ELEMENTS or sum(map(abs, powers.values())) > 2 * MAX_RANK:
        raise SizeLimitError(f"a size is past the limit of {MAX_ELEMENTS} elements")
    return Varying(factor, kept)
