"""The layers around the softmax family: their attributes, the type of their result, and how they compute.

Each takes one tensor, and its result has as many elements. Those that do not are in `array_layers`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import HostArray
from ..core.dtypes import DType, is_float
from ..core.errors import ArgumentError
from ..core.quantization import Quantization
from ..core.tensor_info import TensorInfo
from .conversions import Step, converter, quietly, working_type
from .sizes import Size, fixed, product
from .tensor_type import TensorType


class Layer(ABC):
    @property
    def in_place(self) -> bool:
        """Whether it may write its result over its first input."""
        return True

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @abstractmethod
    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        """The type of the result. Raises ArgumentError if the inputs do not suit."""


class View(Layer):
    """Describes its input's memory in another way, at no cost."""


class Glue(Layer):
    """Runs on the host, without a backend."""

    @abstractmethod
    def prepare(self, source: TensorInfo) -> Step: ...


@dataclass(frozen=True)
class Reshape(View):
    sizes: tuple[Size, ...]

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        result = TensorType(self.sizes, x.dtype)
        before, after = fixed(x.count), fixed(result.count)
        if None not in (before, after) and before != after:
            raise ArgumentError(f"shape {result.info.shape} holds {after} elements, but x is {x}")
        if x.channel_axis is None:
            return x.laid_out(self.sizes, None)
        channel = product(x.sizes[: x.channel_axis]), x.sizes[x.channel_axis]
        for axis, size in enumerate(self.sizes):
            if (product(self.sizes[:axis]), size) == channel:
                return x.laid_out(self.sizes, axis)
        raise ArgumentError(f"shape {result.info.shape} splits or merges the channel axis of x; dequantize first")


@dataclass(frozen=True)
class Relabel(View):
    """The same integers under other quantization parameters."""

    quantization: Quantization

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return x.stored_as(x.dtype, self.quantization)


@dataclass(frozen=True)
class Transpose(Glue):
    order: tuple[int, ...]
    in_place = False

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        if sorted(self.order) != list(range(x.rank)):
            raise ArgumentError(f"axes {self.order} must name each of the {x.rank} axes once")
        channel_axis = None if x.channel_axis is None else self.order.index(x.channel_axis)
        return x.laid_out(tuple(x.sizes[axis] for axis in self.order), channel_axis)

    def prepare(self, source: TensorInfo) -> Step:
        return lambda x, out: np.copyto(out, x.transpose(self.order))


@dataclass(frozen=True)
class Convert(Glue):
    """The same reals in another storage: quantize, dequantize and cast."""

    dtype: DType
    quantization: Quantization | None = None

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        require_real(x)
        return x.stored_as(self.dtype, self.quantization)

    def prepare(self, source: TensorInfo) -> Step:
        return converter(source, self.dtype, self.quantization)


class Elementwise(Glue):
    """A function of floats. 16-bit ones are computed in float32."""

    @abstractmethod
    def apply(self, x: HostArray, **ufunc_options: Any) -> None: ...

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        _require_float(x)
        return x

    def prepare(self, source: TensorInfo) -> Step:
        dtype = working_type(source.dtype)
        return quietly(lambda x, out: self.apply(x, out=out, dtype=dtype, casting="unsafe"))


@dataclass(frozen=True)
class Scale(Elementwise):
    factor: float
    keeps_infinities: bool = False
    """As beta does: -inf stays excluded whatever the factor."""

    def apply(self, x: HostArray, **ufunc_options: Any) -> None:
        if self.keeps_infinities:
            np.copyto(ufunc_options["out"], x)
            ufunc_options["where"] = np.isfinite(x)
        np.multiply(x, self.factor, **ufunc_options)


@dataclass(frozen=True)
class Log(Elementwise):
    def apply(self, x: HostArray, **ufunc_options: Any) -> None:
        np.log(x, **ufunc_options)


@dataclass(frozen=True)
class Exp(Elementwise):
    def apply(self, x: HostArray, **ufunc_options: Any) -> None:
        np.exp(x, **ufunc_options)


def require_real(x: TensorType) -> None:
    if not x.is_real:
        raise ArgumentError(f"x is {x}; it must be a float type, or int8, uint8 or int16 with a scale")


def _require_float(x: TensorType) -> None:
    if not is_float(x.dtype):
        raise ArgumentError(f"x is {x}; it must be a float type, so dequantize it first")
