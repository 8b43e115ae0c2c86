"""An ONNX graph under construction, and the steps that many layers share."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.arrays import HostArray
from ...core.dtypes import FLOAT32, INT64, DType
from ...core.errors import ArgumentError
from ...core.packed import PackedWeights, contents_of
from ...graph.sizes import Size, Stretch, Symbol, Varying
from ...graph.tensor_type import TensorType
from ..dtypes import code_of
from ..external_data import MAX_MODEL_BYTES
from . import exact_numbers

_MAX_CONSTANT_BYTES = MAX_MODEL_BYTES - (1 << 24)  # the rest is for the nodes and the names


class StoredWeights(NamedTuple):
    """The names of the constants that `own_domain` describes, and the checksum of the first."""

    packed: str
    for_definition: tuple[str, ...]
    checksum: int


class Writer:
    """Each method takes and returns the names of ONNX tensors."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.layer_name = ""
        self.indices: dict[str, str] = {}
        """The second output of each `pair`, by its first."""
        self._constants: dict[str, HostArray] = {}
        self._notes: dict[str, str] = {}
        self._weights: dict[PackedWeights, StoredWeights] = {}
        self._taken = set(reserved)
        self._serials = itertools.count(2)
        self._dequantized: dict[str, str] = {}

    def node(self, operator: str, *inputs: str, main: bool = False, **attributes: Any) -> str:
        """The `main` node of a layer takes its name, and the others add their operators to it."""
        name = self._fresh(self.layer_name if main else f"{self.layer_name}/{operator}")
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def pair(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """A main node with values and indices. Returns the values."""
        first, second = self.node(operator, *inputs, main=True, **attributes), self._fresh(f"{self.layer_name}/indices")
        self.nodes[-1].output.append(second)
        self.indices[first] = second
        return first

    def constant(self, values: Any, dtype: DType = INT64) -> str:
        name = self._fresh(f"{self.layer_name}/constant")
        self._constants[name] = np.asarray(values, dtype)
        return name

    def weights(self, weights: PackedWeights) -> StoredWeights:
        """They are stored once, however many layers share them."""
        if weights not in self._weights:
            packed, (panels, scales, signs) = weights.packed, contents_of(weights)
            layout, column = self.constant(panels.shape), self.constant(signs[:, None], np.dtype(np.int8))
            others = layout, self.constant(scales, FLOAT32), column
            self._weights[weights] = StoredWeights(
                self.constant(packed, np.dtype(np.uint8)), others, zlib.crc32(packed)
            )
        return self._weights[weights]

    def store_constants(self, graph: onnx.GraphProto) -> None:
        """Only now are they copied, since each step in making a model would copy them again."""
        size = sum(array.nbytes for array in self._constants.values())
        if size > _MAX_CONSTANT_BYTES:
            raise ArgumentError(
                f"the network's weights and constants take {size} bytes, but an ONNX file has room for "
                f"{_MAX_CONSTANT_BYTES}; split the network, and save each part"
            )
        for name, array in self._constants.items():
            graph.initializer.append(numpy_helper.from_array(array, name))
            if name in self._notes:
                graph.initializer[-1].doc_string = self._notes[name]

    def reals(self, values: Any, dtype: DType) -> str:
        doubles, limits = np.asarray(values, np.float64), np.finfo(dtype)
        if ((doubles != 0) & ((abs(doubles) < limits.tiny) | (abs(doubles) > limits.max))).any():
            raise ArgumentError(f"ONNX holds a scale as {dtype}, whose range is too small for {values}")
        name = self.constant(doubles, dtype)
        if note := exact_numbers.note_for(doubles, doubles.astype(dtype)):
            self._notes[name] = note
        return name

    def decode(self, x: str, stored: TensorType, dtype: DType) -> str:
        """`x` as floats of `dtype`."""
        if stored.quantization is None:
            return self._cast(x, stored.dtype, dtype)
        if x not in self._dequantized:
            self._dequantized[x] = self._linear("DequantizeLinear", x, stored)
        return self._cast(self._dequantized[x], FLOAT32, dtype)

    def encode(self, x: str, dtype: DType, stored: TensorType) -> str:
        """From floats of `dtype` to `stored`."""
        if stored.quantization is None:
            return self._cast(x, dtype, stored.dtype)
        return self._linear("QuantizeLinear", self._cast(x, dtype, FLOAT32), stored)

    def scale(self, x: str, dtype: DType, factor: float, keep_infinities: bool) -> str:
        scaled = x if factor == 1 else self.node("Mul", x, self.reals(factor, dtype))
        return self.node("Where", self.node("IsInf", x), x, scaled) if keep_infinities and factor <= 0 else scaled

    def transpose(self, x: str, order: Sequence[int]) -> str:
        return x if list(order) == sorted(order) else self.node("Transpose", x, perm=order)

    def reshape(self, x: str, before: Sequence[Size], after: Sequence[Size]) -> str:
        if tuple(before) == tuple(after):
            return x
        kept = [axis < len(before) and before[axis] == size for axis, size in enumerate(after)]
        if 0 not in after and all(same or not isinstance(size, Varying) for size, same in zip(after, kept)):
            return self.node("Reshape", x, self.constant([0 if isinstance(size, Varying) else size for size in after]))
        return self.node("Reshape", x, self.shape(after), allowzero=1)

    def sliced(self, x: str, slices: Mapping[int, slice], *, main: bool = False) -> str:
        bounds = [
            (each.start or 0, 2**63 - 1 if each.stop is None else each.stop, axis, each.step or 1)
            for axis, each in slices.items()
        ]
        return self.node("Slice", x, *map(self.constant, zip(*bounds)), main=main)

    def shape(self, sizes: Sequence[Size]) -> str:
        return self.node("Concat", *map(self._size, sizes), axis=0) if sizes else self.constant([])

    def _size(self, size: Size) -> str:
        if not isinstance(size, Varying):
            return self.constant([size])
        result = self.constant([size.factor.numerator])
        for base, power in sorted(size.powers, key=lambda entry: -entry[1]):  # divide last, to stay whole
            length = self._length(base)
            for _ in range(abs(power)):
                result = self.node("Mul" if power > 0 else "Div", result, length)
        denominator = size.factor.denominator
        return result if denominator == 1 else self.node("Div", result, self.constant([denominator]))

    def _length(self, base: Symbol | Stretch) -> str:
        """That of a stretch comes from slicing an empty tensor, which costs nothing."""
        if not isinstance(base, Stretch):
            return self.node("Shape", base[0], start=base[1], end=base[1] + 1)
        name, axis = next(each for each in base.of.bases() if not isinstance(each, Stretch))
        empty = self.node("Reshape", self.sliced(name, {axis: slice(0, 0)}), self.shape([0, base.of]), allowzero=1)
        return self.node("Shape", self.sliced(empty, {1: slice(base.start, base.stop, base.step)}), start=1)

    def _cast(self, x: str, source: DType, result: DType) -> str:
        return x if source == result else self.node("Cast", x, to=code_of(result))

    def _linear(self, operator: str, x: str, stored: TensorType) -> str:
        info = stored.info
        parameters = self.reals(info.scale, FLOAT32), self.constant(info.zero_point, info.dtype)
        return self.node(operator, x, *parameters, axis=info.channel_axis)

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}_{next(self._serials)}"
        self._taken.add(name)
        return name
