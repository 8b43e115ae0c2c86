"""Sizes that vary from run to run, as products of the inputs' sizes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Union

from ..core.arguments import MAX_RANK
from ..core.errors import ArgumentError

MAX_ELEMENTS = 2**36

Symbol = tuple[str, int]
"""An input's name, and one of its axes."""


@dataclass(frozen=True)
class Varying:
    """`factor` times the product of each symbol to its power. Equal formulas are equal on every run."""

    factor: Fraction
    powers: tuple[tuple[Symbol, int], ...]

    @classmethod
    def of(cls, symbol: Symbol) -> Varying:
        return cls(Fraction(1), ((symbol, 1),))

    def __mul__(self, other: Size) -> Size:
        return _combine(self, other, 1)

    __rmul__ = __mul__


Size = Union[int, Varying]


def product(sizes: Iterable[Size]) -> Size:
    factors: Iterable[Any] = sizes
    result: Size = math.prod(factors)
    return result


def quotient(dividend: Size, divisor: Size) -> Size:
    return _combine(dividend, divisor, -1)


def fixed(size: Size) -> int | None:
    return None if isinstance(size, Varying) else size


def evaluate(size: Size, symbols: Mapping[Symbol, int]) -> int:
    if not isinstance(size, Varying):
        return size
    above = size.factor.numerator * math.prod(symbols[symbol] ** power for symbol, power in size.powers if power > 0)
    below = size.factor.denominator * math.prod(symbols[symbol] ** -power for symbol, power in size.powers if power < 0)
    return _whole(above, below)


def _whole(dividend: int, divisor: int) -> int:
    if divisor == 0 or dividend % divisor:
        raise ArgumentError(f"a size of {dividend} does not divide by {divisor}; change the shape")
    return dividend // divisor


def _combine(left: Size, right: Size, sign: int) -> Size:
    factor = Fraction(1)
    powers: Counter[Symbol] = Counter()
    for size, exponent in ((left, 1), (right, sign)):
        if size == 0 and exponent < 0:
            raise ArgumentError("a size cannot be worked out from a size of 0; give every size")
        factor *= (size.factor if isinstance(size, Varying) else Fraction(int(size))) ** exponent
        for symbol, power in size.powers if isinstance(size, Varying) else ():
            powers[symbol] += power * exponent
    kept = tuple(sorted(entry for entry in powers.items() if entry[1]))
    if not kept or not factor:
        return _whole(factor.numerator, factor.denominator)
    if max(abs(factor.numerator), factor.denominator) > MAX_ELEMENTS or sum(map(abs, powers.values())) > 2 * MAX_RANK:
        raise ArgumentError(f"a size is past the limit of {MAX_ELEMENTS} elements")
    return Varying(factor, kept)
