"""Writes .tflite models without TensorFlow. The slot numbers are those of TFLite's schema.fbs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Union

import numpy as np

from ..core.arrays import HostArray
from ..core.errors import ArgumentError
from ..core.qtensor import unlabel
from ..core.tensor_info import TensorInfo
from ..support.extras import import_extra
from .interpreter import loads_with_each_resolver

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16
_LAST_ONE_BYTE_CODE = 127
TENSOR_TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "int8": 9}


class Operator(NamedTuple):
    """A builtin operator: its BuiltinOperator code, its member of the BuiltinOptions union or 0, and its version."""

    code: int
    options_type: int = 0
    version: int = 1


ADD = Operator(0, 11)
DEQUANTIZE = Operator(6)
FULLY_CONNECTED = Operator(9, 8)
MUL = Operator(18, 21)
RELU = Operator(19)
RESHAPE = Operator(22)
SOFTMAX = Operator(25, 9)
TRANSPOSE = Operator(39, 26)
MEAN = Operator(40, 27)
SUB = Operator(41, 28)
LOG_SOFTMAX = Operator(50, 36)
RSQRT = Operator(76)
QUANTIZE = Operator(114)
BATCH_MATMUL = Operator(126, 101)

# What the converter writes, by operator and input type, where it is not 1. Delegates choose their nodes by it.
_SOFTMAX_VERSIONS = {(SOFTMAX, "int8"): 2, (SOFTMAX, "int16"): 3, (LOG_SOFTMAX, "int8"): 2}
_FLOAT16_SOFTMAX = SOFTMAX._replace(version=4)  # older interpreters refuse it, and load only version 1


class ModelBuilder:
    """A model under construction. Tensors are known by their indices; add nodes in the order that they run."""

    def __init__(self) -> None:
        self._tensors: list[_Table] = []
        self._buffers = [_Table()]  # the first stands for "no data"
        self._nodes: list[_Table] = []
        self._types: list[str] = []  # of the tensors
        self._operators: list[Operator] = []
        self._inputs: list[int] = []

    def input(self, info: TensorInfo, name: str | None = None) -> int:
        """Add an input. A dimension of None can be resized, and starts as 1."""
        self._inputs.append(self._tensor(info, name))
        return self._inputs[-1]

    def constant(self, values: Any, name: str | None = None) -> int:
        """Add an array or a QTensor as weights."""
        data, quantization = unlabel(values, "values")
        info = TensorInfo(data.shape, data.dtype, *quantization or ())
        self._buffers.append(_Table(np.asarray(data, info.dtype.newbyteorder("<")).tobytes()))
        return self._tensor(info, name, buffer=len(self._buffers) - 1)

    def node(
        self,
        operator: Operator,
        inputs: Sequence[int],
        output: TensorInfo,
        options: Sequence[bool | int | float | np.generic] = (),
        name: str | None = None,
    ) -> int:
        """Add a node and return its output. `options` are the leading fields of its options table, in order.

        A float is written as float32 and an int as int32; pass a NumPy scalar for another width.
        """
        if operator not in self._operators:
            self._operators.append(operator)
        result = self._tensor(output, name)
        self._nodes.append(
            _Table(
                self._operators.index(operator),
                _indices(inputs),
                _indices([result]),
                np.uint8(operator.options_type),
                _Table(*options) if operator.options_type else None,
            )
        )
        return result

    def softmax(
        self, x: int, output: TensorInfo, *, log: bool = False, beta: float = 1.0, name: str | None = None
    ) -> int:
        """Add a SOFTMAX or LOG_SOFTMAX over the last axis of `x`."""
        if log and beta != 1:
            raise ArgumentError(f"beta is {beta}, but TFLite's LOG_SOFTMAX has none; fold it into the input's scale")
        operator = _with_version(LOG_SOFTMAX if log else SOFTMAX, self._types[x])
        return self.node(operator, [x], output, [] if log else [float(beta)], name)

    def serialize(self, outputs: Sequence[int]) -> bytes:
        """The bytes of the .tflite file."""
        codes = [
            _Table(np.int8(min(code, _LAST_ONE_BYTE_CODE)), None, version, code) for code, _, version in self._operators
        ]
        subgraph = _Table(self._tensors, _indices(self._inputs), _indices(outputs), self._nodes, "main")
        builder = import_extra("flatbuffers", "tflite", "writing a TFLite model").Builder()
        model = _Table(_SCHEMA_VERSION, codes, [subgraph], "edgesoftmax", self._buffers)
        builder.Finish(_write(builder, model), b"TFL3")
        return bytes(builder.Output())

    def _tensor(self, info: TensorInfo, name: str | None, buffer: int = 0) -> int:
        if info.dtype.name not in TENSOR_TYPES:
            raise ArgumentError(f"a TFLite tensor cannot be {info.dtype}; use one of {', '.join(TENSOR_TYPES)}")
        index = len(self._tensors)
        shape = _indices([1 if size is None else size for size in info.shape])
        signature = _indices([-1 if size is None else size for size in info.shape]) if None in info.shape else None
        tensor_type = np.int8(TENSOR_TYPES[info.dtype.name])
        name = name or f"tensor{index}"
        self._tensors.append(_Table(shape, tensor_type, buffer, name, _quantization(info), None, None, signature))
        self._types.append(info.dtype.name)
        return index


def softmax_model(x: TensorInfo, y: TensorInfo, *, log: bool = False, beta: float = 1.0) -> bytes:
    """A model of one SOFTMAX or LOG_SOFTMAX, from the input "x" to the output "y"."""
    graph = ModelBuilder()
    return graph.serialize([graph.softmax(graph.input(x, "x"), y, log=log, beta=beta, name="y")])


def _with_version(operator: Operator, input_type: str) -> Operator:
    if (operator, input_type) == (SOFTMAX, "float16"):
        graph, info = ModelBuilder(), TensorInfo((1,), input_type)
        if loads_with_each_resolver(graph.serialize([graph.node(_FLOAT16_SOFTMAX, [graph.input(info)], info, [1.0])])):
            return _FLOAT16_SOFTMAX
    return operator._replace(version=_SOFTMAX_VERSIONS.get((operator, input_type), 1))


class _Table:
    """A FlatBuffers table: its fields by slot, with None for those left out."""

    def __init__(self, *fields: _Field) -> None:
        self.fields = fields


_Field = Union[None, bool, int, float, np.generic, str, bytes, HostArray, _Table, list[_Table]]
_PYTHON_SCALARS: dict[type, Any] = {bool: np.bool_, int: np.int32, float: np.float32}


def _indices(values: Sequence[int]) -> HostArray:
    return np.array(values, np.int32)


def _quantization(info: TensorInfo) -> _Table | None:
    if info.scale is None:
        return None
    scales, zero_points = np.array(info.scale, np.float32, ndmin=1), np.array(info.zero_point, np.int64, ndmin=1)
    return _Table(None, None, scales, zero_points, None, None, info.channel_axis)


def _write(builder: Any, value: _Field) -> Any:
    """Write what a table refers to, and return its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        builder.Prep(_BUFFER_ALIGNMENT, len(value))
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, table) for table in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    assert isinstance(value, _Table)
    return _write_table(builder, value)


def _write_table(builder: Any, table: _Table) -> Any:
    fields = {
        slot: _PYTHON_SCALARS[type(field)](field) if type(field) in _PYTHON_SCALARS else field
        for slot, field in enumerate(table.fields)
        if field is not None
    }
    offsets = {slot: _write(builder, field) for slot, field in fields.items() if not isinstance(field, np.generic)}
    builder.StartObject(len(table.fields))
    for slot, field in fields.items():
        if isinstance(field, np.generic):
            getattr(builder, f"Prepend{field.dtype.name.capitalize()}")(field.item())
            builder.Slot(slot)
        else:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
    return builder.EndObject()
