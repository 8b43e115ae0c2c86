"""A node whose inputs are known, and the checked ways to read them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...core.arrays import HostArray
from ...core.errors import ArgumentError
from ...graph.sizes import Size, Varying
from ..model_file import ModelFile
from ..nodes import REQUIRED, attribute_of

MAX_ELEMENTS = 1024  # constant arithmetic is for shapes and factors

_SIGNED = "signed"
_serial_numbers = itertools.count()


def new_size() -> Varying:
    """One that only a run will tell. It equals itself, and is never negative."""
    return Varying.of(("", next(_serial_numbers)))


def may_be_negative(size: Size) -> bool:
    """A model can compute such a number from sizes."""
    return any(base[0] == _SIGNED for base in size.bases()) if isinstance(size, Varying) else size < 0


@dataclass(frozen=True)
class Evaluation:
    node: ir.Node
    values: list[Any]
    """For each input: None if it is left out, or an array, which holds objects while a size in it varies."""
    file: ModelFile

    @property
    def operator(self) -> str:
        return self.node.op_type

    def attribute(self, name: str, kind: str = "INT", default: Any = REQUIRED) -> Any:
        return attribute_of(self.node, name, kind, default)

    def value(self, position: int) -> Any:
        return self.values[position] if position < len(self.values) else None

    def constant(self, position: int) -> HostArray:
        value = self.value(position)
        if not isinstance(value, np.ndarray):
            raise ArgumentError(f"its input {position} must be a constant")
        return value

    def small(self, position: int) -> HostArray:
        value = self.constant(position)
        if max((value.size, *value.shape)) > MAX_ELEMENTS:
            raise ArgumentError(f"its input {position} is past the limit of {MAX_ELEMENTS} elements")
        return value

    def sizes(self, position: int) -> list[Size]:
        """Integers, of which some may vary."""
        value = self.small(position)
        return list(value.ravel().tolist()) if value.dtype == object else list(self.integers(position))

    def integers(self, position: int) -> list[int]:
        value = self.small(position)
        if value.dtype.kind not in "iu":
            raise ArgumentError(f"its input {position} must hold fixed integers, not {value.dtype}")
        return list(value.ravel().tolist())

    def integer(self, position: int) -> int:
        values = self.integers(position)
        if len(values) != 1:
            raise ArgumentError(f"its input {position} must be one integer")
        return values[0]

    def charged(self, value: HostArray) -> HostArray:
        """Sees each constant of any size that is about to be copied, and may refuse it."""
        return value

    def without_formula(self, left: Size, right: Size) -> Size:
        """The result of arithmetic on a varying size, where no product of sizes is sure to equal it."""
        is_signed = self.operator == "Sub" or may_be_negative(left) or may_be_negative(right)
        return Varying.of((_SIGNED, next(_serial_numbers))) if is_signed else new_size()
