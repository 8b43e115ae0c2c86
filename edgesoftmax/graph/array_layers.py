"""The steps that exporters write round a softmax, or in its place. The optimiser fuses most of them into a kernel.

Only model files make these. Unlike other glue, they may take several tensors and change the count of elements.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import HostArray
from ..core.dtypes import BOOL, INT64, DType, as_dtype, is_float
from ..core.errors import ArgumentError
from ..core.quantization import Quantization
from .conversions import working_type
from .layers import Layer
from .sizes import Size, Varying, fixed, is_single, stretch
from .tensor_type import TensorType

INT16, UINT16 = as_dtype("int16"), as_dtype("uint16")
UINT16_OFFSET = 32768


class ArrayLayer(Layer):
    """Runs on the host, in NumPy, whose ValueError or IndexError means that the shapes or indices do not fit."""

    in_place = False

    @abstractmethod
    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None: ...


@dataclass(frozen=True, eq=False)
class WithConstants(ArrayLayer):
    constants: tuple[HostArray | None, ...]
    """For each operand; None where it is the next source."""

    def operands(self, sources: Sequence[Any]) -> list[Any]:
        rest = iter(sources)
        return [next(rest) if constant is None else constant for constant in self.constants]

    def types(self, sources: Sequence[TensorType]) -> list[TensorType]:
        return [
            each if isinstance(each, TensorType) else TensorType(each.shape, each.dtype)
            for each in self.operands(sources)
        ]


def _where(condition: HostArray, if_true: HostArray, if_false: HostArray, out: HostArray) -> None:
    np.copyto(out, if_false)
    np.copyto(out, if_true, where=condition)


FUNCTIONS: dict[str, tuple[Any, int]] = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "mul": (np.multiply, 2),
    "div": (np.divide, 2),
    "equal": (np.equal, 2),
    "and": (np.logical_and, 2),
    "or": (np.logical_or, 2),
    "not": (np.logical_not, 1),
    "where": (_where, 3),
}
"""With the count of operands."""


@dataclass(frozen=True, eq=False)
class Pointwise(WithConstants):
    """One of `FUNCTIONS`, on operands that broadcast."""

    function: str

    @property
    def kind(self) -> str:
        return self.function

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        types = self.types((x, *others))
        dtypes = [each.dtype for each in types]
        if len(types) != FUNCTIONS[self.function][1]:
            raise ArgumentError(f"it takes {FUNCTIONS[self.function][1]} inputs, not {len(types)}")
        last = dtypes[-1]
        suits = {
            "div": is_float(last),
            "equal": True,
            "where": dtypes[0] == BOOL,
            **dict.fromkeys(("and", "or", "not"), last == BOOL),
        }.get(self.function, last != BOOL)
        if not suits or len(set(dtypes[-2:])) > 1:
            raise ArgumentError(f"it does not take {', '.join(map(str, dtypes))}")
        return TensorType(broadcast([each.sizes for each in types]), BOOL if self.function == "equal" else last)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        FUNCTIONS[self.function][0](*self.operands(sources), out)


@dataclass(frozen=True, eq=False)
class Gather(WithConstants):
    """The entries of the first operand at the indices of the second, along `axis`."""

    axis: int

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        data, indices = self.types((x, *others))
        _require_indices(indices)
        return TensorType((*data.sizes[: self.axis], *indices.sizes, *data.sizes[self.axis + 1 :]), data.dtype)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        data, indices = self.operands(sources)
        np.take(data, indices, self.axis, out)


@dataclass(frozen=True, eq=False)
class GatherElements(WithConstants):
    """Likewise, with indices for each row."""

    axis: int

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        data, indices = self.types((x, *others))
        _require_indices(indices)
        if data.rank != indices.rank:
            raise ArgumentError(f"its indices are {indices}, but its data is {data}; give them one rank")
        return TensorType(indices.sizes, data.dtype)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        data, indices = self.operands(sources)
        places = list(np.indices(indices.shape, sparse=True))
        places[self.axis] = indices
        out[...] = data[tuple(places)]


@dataclass(frozen=True)
class Cast(ArrayLayer):
    """To or from a type that holds no reals."""

    dtype: DType

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return x.stored_as(self.dtype)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        np.copyto(out, sources[0], "unsafe")


@dataclass(frozen=True)
class FlipSign(ArrayLayer):
    """Between bare uint16, and the int16 that lies 32,768 lower. No kernel stores uint16."""

    quantization: Quantization | None
    """Of the int16 result; None for the way back."""

    in_place = True

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return x.stored_as(UINT16 if self.quantization is None else INT16, self.quantization)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        (x,) = sources
        np.bitwise_xor(x, np.array(UINT16_OFFSET).astype(x.dtype), out=out, casting="unsafe")


@dataclass(frozen=True)
class Expand(ArrayLayer):
    sizes: tuple[Size, ...]

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return TensorType(broadcast([self.sizes, x.sizes]), x.dtype)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        np.copyto(out, sources[0])


@dataclass(frozen=True, eq=False)
class Slice(ArrayLayer):
    """Along an axis whose size varies, a slice must go forward."""

    slices: tuple[slice, ...]
    is_index: bool = False
    """Whether it stands for one index, which must be inside the axis, where a slice stops at the end."""

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        sizes = tuple(_sliced_size(size, taken, self.is_index) for size, taken in zip(x.sizes, self.slices))
        return TensorType(sizes, x.dtype, x.quantization if x.channel_axis is None else None)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        taken = sources[0][self.slices]
        if taken.shape != out.shape:
            raise ValueError(f"its input of shape {sources[0].shape} is too short for the slice")
        np.copyto(out, taken)


@dataclass(frozen=True)
class Reduce(ArrayLayer):
    """The "max" or the "sum" of floats. Each of `axes` keeps the size 1."""

    function: str
    axes: tuple[int, ...]

    @property
    def kind(self) -> str:
        return f"reduce_{self.function}"

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        return TensorType(tuple(1 if axis in self.axes else size for axis, size in enumerate(x.sizes)), x.dtype)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        ufunc, initial = (np.maximum, -np.inf) if self.function == "max" else (np.add, 0)
        out[...] = ufunc.reduce(sources[0], self.axes, working_type(out.dtype), keepdims=True, initial=initial)


@dataclass(frozen=True)
class Order(ArrayLayer):
    """The indices of the `k` largest entries, or smallest, in order. Ties go to the lower index, or the `last`."""

    axis: int
    k: int
    largest: bool = True
    last: bool = False

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        length = fixed(x.sizes[self.axis])
        if self.k < 0 or (length is not None and self.k > length):
            raise ArgumentError(f"k is {self.k}; it must be from 0 to the length of axis {self.axis} of {x}")
        return TensorType((*x.sizes[: self.axis], self.k, *x.sizes[self.axis + 1 :]), INT64)

    def compute(self, sources: Sequence[HostArray], out: HostArray) -> None:
        x = np.flip(sources[0], self.axis) if self.last else sources[0]
        keys = x if not self.largest else -x if is_float(x.dtype) else ~x
        if self.k == 1:
            out[...] = keys.argmin(self.axis, keepdims=True)
        else:
            np.take(np.argsort(keys, self.axis, "stable"), np.arange(self.k), self.axis, out)
        if self.last:
            np.subtract(x.shape[self.axis] - 1, out, out)


def broadcast(shapes: Sequence[Sequence[Size]]) -> tuple[Size, ...]:
    """Where two sizes vary in different ways, that of the fuller shape holds, and the other must be 1 or equal it."""
    rank = max(map(len, shapes))
    fullest_first = sorted(shapes, key=lambda shape: -sum(size != 1 and not is_single(size) for size in shape))
    result = []
    for sizes in zip(*[(1,) * (rank - len(shape)) + tuple(shape) for shape in fullest_first]):
        known = {size for size in sizes if size != 1 and not isinstance(size, Varying)}
        if len(known) > 1:
            raise ArgumentError(f"the shapes {[tuple(map(fixed, shape)) for shape in shapes]} do not broadcast")
        result.append(known.pop() if known else min((size for size in sizes if size != 1), key=is_single, default=1))
    return tuple(result)


def _sliced_size(size: Size, taken: slice, is_index: bool) -> Size:
    if not isinstance(size, Varying):
        return len(range(size)[taken])
    start, stop, step = taken.start or 0, taken.stop, taken.step or 1
    if step < 0:
        raise ArgumentError("along an axis whose size varies, it may only go forward")
    if (start, stop, step) == (0, None, 1):
        return size
    # The first or the last entry keeps a fixed size, so that it can be squeezed and can broadcast.
    if is_index or (start, stop) in ((0, 1), (-1, None)):
        return 1
    return 0 if start == stop else stretch(size, start, stop, step)


def _require_indices(indices: TensorType) -> None:
    if indices.dtype.kind != "i":
        raise ArgumentError(f"its indices are {indices.dtype}, but it takes signed integers")
