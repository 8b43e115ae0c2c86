"""Cases that copy the softmax nodes of a real model. The slot numbers are those of TFLite's schema.fbs."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.dtypes import as_storage_dtype, is_float
from ...core.errors import ArgumentError
from ...core.extras import import_extra
from ..builder import LOG_SOFTMAX, SOFTMAX, TENSOR_TYPES
from .cases import Case, Encoding

MAX_ELEMENTS = 2**26  # exact maths takes about 100 bytes for each
_PATTERNS = ("logits", "ends", "flat", "winner", "high", "uniform")
_TYPE_NAMES = {code: name for name, code in TENSOR_TYPES.items()}


def model_cases(path: str | os.PathLike[str]) -> list[Case]:
    """Each SOFTMAX and LOG_SOFTMAX of every subgraph, with its own shape and parameters, in several patterns."""
    content = Path(path).read_bytes()
    if content[4:8] != b"TFL3":
        raise ArgumentError(f"{path} is not a TFLite model")
    flatbuffers = import_extra("flatbuffers", "tflite", "reading a TFLite model")
    try:
        cases = list(_cases(_Table(flatbuffers, content, int.from_bytes(content[:4], "little")), Path(path).stem))
    except ArgumentError as error:
        raise ArgumentError(f"{path} has a softmax that cannot be checked: {error}") from None
    except (struct.error, LookupError, TypeError, ValueError):
        raise ArgumentError(f"{path} is a damaged or truncated TFLite model") from None
    if not cases:
        raise ArgumentError(f"{path} has no SOFTMAX or LOG_SOFTMAX node")
    return cases


def _cases(model: _Table, name: str) -> Iterator[Case]:
    codes = [max(code.scalar(0, "<b"), code.scalar(3, "<i")) for code in model.tables(1)]
    for graph_index, graph in enumerate(model.tables(2)):
        tensors = graph.tables(0)
        for node_index, node in enumerate(graph.tables(3)):
            code = codes[node.scalar(0, "<I")]
            if code not in (SOFTMAX.code, LOG_SOFTMAX.code):
                continue
            log = code == LOG_SOFTMAX.code
            source, result = (tensors[node.array(slot, "<i4")[0]] for slot in (1, 2))
            options = node.table(4)
            beta = 1.0 if log else options.scalar(0, "<f") if options else 0.0
            if not math.isfinite(beta):
                raise ArgumentError(f"its beta is {beta}")
            origin = f"{name}-{f'subgraph{graph_index}-' if graph_index else ''}node{node_index}"
            for pattern in _PATTERNS:
                yield Case(log, _encoding(source), _encoding(result), _shape(source), pattern, beta, origin)


def _shape(tensor: _Table) -> tuple[int, ...]:
    shape = tuple(tensor.array(0, "<i4"))
    if min(shape, default=0) < 1:
        raise ArgumentError(f"the file gives it the shape {shape}; convert the model with fixed sizes")
    if math.prod(shape) > MAX_ELEMENTS:
        raise ArgumentError(f"its shape is {shape}, and the limit is {MAX_ELEMENTS:,} elements")
    return shape


def _encoding(tensor: _Table) -> Encoding:
    code = tensor.scalar(1, "<b")
    dtype = as_storage_dtype(_TYPE_NAMES.get(code, f"TensorType {code}"), "its type")
    if is_float(dtype):
        return Encoding(dtype)
    quantization = tensor.table(4)
    if quantization is None or len(quantization.array(2, "<f4")) != 1:
        raise ArgumentError(f"its {dtype} tensor does not have exactly one scale")
    encoding = Encoding(dtype, quantization.array(2, "<f4")[0], (quantization.array(3, "<i8") or [0])[0])
    encoding.info(())  # refuses a scale or zero point out of range
    return encoding


class _Table:
    """A FlatBuffers table, read by slot. An absent field is zero, empty or None."""

    def __init__(self, flatbuffers: Any, content: bytes, position: int) -> None:
        self._flatbuffers, self._content = flatbuffers, content
        self._table = flatbuffers.Table(content, position)

    def scalar(self, slot: int, layout: str) -> Any:
        field = self._field(slot)
        return struct.unpack_from(layout, self._content, self._table.Pos + field)[0] if field else 0

    def array(self, slot: int, dtype: str) -> list[Any]:
        field = self._field(slot)
        if not field:
            return []
        return list(
            np.frombuffer(self._content, dtype, self._table.VectorLen(field), self._table.Vector(field)).tolist()
        )

    def table(self, slot: int) -> _Table | None:
        field = self._field(slot)
        return self._follow(self._table.Pos + field) if field else None

    def tables(self, slot: int) -> list[_Table]:
        count = len(self.array(slot, "<u4"))
        return [self._follow(self._table.Vector(self._field(slot)) + 4 * index) for index in range(count)]

    def _field(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def _follow(self, position: int) -> _Table:
        return _Table(self._flatbuffers, self._content, self._table.Indirect(position))
