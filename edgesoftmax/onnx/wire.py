"""Reading and writing a model's file one weight at a time. Protobuf itself would hold them all, and twice."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from . import external_data
from .external_data import External

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types
_MAX_FIELDS = 200_000  # of one message: with more, Python is too slow to walk it


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    """Where a message or a string starts, after its length. For a number, the same as `end`."""
    end: int

    def is_large(self, number: int) -> bool:
        return self.number == number and self.end - self.content >= external_data.LARGE_BYTES


def read_model(file: BinaryIO, size: int) -> onnx.ModelProto:
    """The main graph's large weights stay in the file, and the model has them as external data."""
    try:
        content = _without_weights(file, 0, size, (_GRAPH, _INITIALIZER))
    except (ValueError, KeyError, DecodeError):  # it is odd or damaged, and protobuf shall say which
        content = _read(file, 0, size)
    model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    return model


def write_model(file: BinaryIO, model: onnx.ModelProto, externals: Sequence[External]) -> None:
    """With its external data inside. It takes `model` apart."""
    weights, others = external_data.split(externals, model.graph.initializer)
    external_data.take_inside(others)
    parts: list[bytes | External] = []
    for tensor in model.graph.initializer:
        if weight := weights.get(tensor.name):
            external_data.forget_location(tensor)
            tensor.ClearField("raw_data")  # a session may have needed it inside
            start = tensor.SerializeToString() + _header(_RAW_DATA, weight.length)
            parts += [_header(_INITIALIZER, len(start) + weight.length), start, weight]
        else:
            parts.append(_field(_INITIALIZER, tensor.SerializeToString()))
    model.graph.ClearField("initializer")
    parts.insert(0, model.graph.SerializeToString())
    model.ClearField("graph")
    length = sum(each.length if isinstance(each, External) else len(each) for each in parts)
    for part in model.SerializeToString(), _header(_GRAPH, length), *parts:
        file.write(part.read() if isinstance(part, External) else part)


def _without_weights(file: BinaryIO, start: int, end: int, way: Sequence[int]) -> bytes:
    """A message. `way` has the numbers of the fields that lead from it to the tensors."""
    if not way:
        return _tensor_without_data(file, start, end)
    parts = []
    for field in [each for each in _fields(file, start, end) if each.is_large(way[0])]:
        inner = _without_weights(file, field.content, field.end, way[1:])
        parts += [_read(file, start, field.start), _field(field.number, inner)]
        start = field.end
    return b"".join([*parts, _read(file, start, end)])


def _tensor_without_data(file: BinaryIO, start: int, end: int) -> bytes:
    with suppress(ValueError):
        (data,) = [each for each in _fields(file, start, end) if each.number == _RAW_DATA]
        tensor = onnx.TensorProto.FromString(_read(file, start, data.start) + _read(file, data.end, end))
        is_plain = not tensor.data_location and not tensor.external_data
        if is_plain and data.is_large(_RAW_DATA) and external_data.bytes_of(tensor) == data.end - data.content:
            external_data.set_location(tensor, external_data.OWN_FILE, data.content, data.end - data.content)
            return bytes(tensor.SerializeToString())
    return _read(file, start, end)


def _fields(file: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    for count in itertools.count():
        if start == end:
            return
        if start > end or count > _MAX_FIELDS:
            raise ValueError("it is cut off, or has too many fields")
        file.seek(start)
        number, kind = divmod(_read_varint(file), 8)
        value = _read_varint(file) if kind in (_VARINT, _SIZED) else file.seek(_FIXED_BYTES[kind], 1)
        field = _Field(number, start, file.tell(), file.tell() + (value if kind == _SIZED else 0))
        yield field
        start = field.end


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number does not end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _header(number: int, length: int) -> bytes:
    return _varint(number * 8 + _SIZED) + _varint(length)


def _field(number: int, content: bytes) -> bytes:
    return _header(number, len(content)) + content
