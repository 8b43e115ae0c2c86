"""The stored format of packed weights, which docs/linear.md describes. The C library writes it."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from .arrays import HostArray
from .errors import ArgumentError

MAX_INPUTS = 131072

_HEADER = struct.Struct("<8sQQQ32x")  # magic, version, outputs, inputs
_MAGIC, _VERSION = b"ESWEIGHT", 1
_PANEL_OUTPUTS, _STRIP_OUTPUTS = 16, 64
_BLOCKS = (512, 256, 128, 64, 32)
_WEIGHTS_AT_ONCE = 1 << 20


class PackedWeights:
    """A matrix of outputs x inputs, rotated and rounded to bytes. It never changes."""

    __slots__ = ("__weakref__", "_packed", "_shape")

    def __init__(self, packed: HostArray) -> None:
        """Takes over an array of bytes, once its header and its size are right."""
        self._shape = _read_header(packed)
        self._packed = packed
        packed.flags.writeable = False

    @property
    def shape(self) -> tuple[int, int]:
        """Outputs and inputs."""
        return self._shape

    @property
    def nbytes(self) -> int:
        return self._packed.nbytes

    @property
    def packed(self) -> memoryview:
        """The bytes, read-only. They are the same on every CPU, and can be stored."""
        return self._packed.data

    def dequantize(self) -> HostArray:
        """The matrix that the bytes stand for, as float32."""
        matrix = np.empty(self._shape, np.float32)
        largest = float(np.finfo(np.float32).max)
        for outputs, part in self.parts():
            matrix[outputs] = part.clip(-largest, largest)
        return matrix

    def parts(self) -> Iterator[tuple[slice, HostArray]]:
        """That matrix in float64, a few outputs at a time."""
        (outputs, inputs), depth = self._shape, _depth_of(self._shape[1])
        panels, scales, signs = contents_of(self)
        step = _round_up(_WEIGHTS_AT_ONCE // depth, _PANEL_OUTPUTS)
        for first in range(0, outputs, step):
            some = panels[first // _PANEL_OUTPUTS : (first + step) // _PANEL_OUTPUTS].swapaxes(1, 2)
            rotated = some.reshape(-1, depth)[: outputs - first] * scales[first : first + step, None].astype(float)
            yield slice(first, first + step), _transform_blocks(rotated)[:, :inputs] * signs

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._packed.tobytes(),)

    def __copy__(self) -> PackedWeights:
        return self

    def __deepcopy__(self, memo: Any) -> PackedWeights:
        return self

    def __repr__(self) -> str:
        return f"<Weights: {self._shape[0]} outputs x {self._shape[1]} inputs, {self.nbytes} bytes>"


def contents_of(weights: PackedWeights) -> tuple[HostArray, HostArray, HostArray]:
    """The panels, with which the bytes end; the scale of each output; and the sign of each input."""
    (outputs, inputs), packed = weights.shape, weights._packed
    panels = packed[_panels_start(outputs) :].view(np.int8).reshape(-1, _depth_of(inputs) // 4, _PANEL_OUTPUTS, 4)
    return panels, np.frombuffer(packed, "<f4", outputs, _HEADER.size), _signs(inputs)


def new_bytes(count: int) -> HostArray:
    """They start on a cache line, from where kernels read them most quickly."""
    memory = np.empty(count + 63, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:count]


def copy_bytes(buffer: Any) -> HostArray:
    try:
        given = np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise ArgumentError(
            f"packed must be the contiguous bytes of Weights.packed, not {type(buffer).__name__}"
        ) from None
    copy = new_bytes(len(given))
    copy[:] = given
    return copy


def _unpickle(packed: bytes) -> PackedWeights:
    return PackedWeights(copy_bytes(packed))


def _read_header(packed: HostArray) -> tuple[int, int]:
    header = packed[: _HEADER.size].tobytes()
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise ArgumentError("the bytes are not packed weights; pass those of Weights.packed")
    _, version, outputs, inputs = fields = _HEADER.unpack(header)
    if version > _VERSION:
        raise ArgumentError(f"the weights were packed in version {version} of the format; upgrade edgesoftmax")
    if version != _VERSION or not 1 <= inputs <= MAX_INPUTS or header != _HEADER.pack(*fields):
        raise ArgumentError("the packed weights' header is damaged; pack them again")
    size = _panels_start(outputs) + _round_up(outputs, _PANEL_OUTPUTS) * _depth_of(inputs)
    if len(packed) != size:
        raise ArgumentError(
            f"packed weights of {outputs} x {inputs} take {size} bytes, not {len(packed)}; copy them whole"
        )
    return outputs, inputs


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _panels_start(outputs: int) -> int:
    return _HEADER.size + 8 * _round_up(outputs, _STRIP_OUTPUTS)


def _depth_of(inputs: int) -> int:
    return _round_up(inputs, min([size for size in _BLOCKS if 12 * size >= inputs], default=_BLOCKS[0]))


def _signs(inputs: int) -> HostArray:
    h = np.arange(1, inputs + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    h = (h ^ h >> 15) * np.uint32(0x85EBCA6B)
    return np.where((h ^ h >> 13) * np.uint32(0xC2B2AE35) >> 31, -1.0, 1.0)


def _transform_blocks(rows: HostArray) -> HostArray:
    """The orthonormal Hadamard transform of each block. It is its own inverse."""
    parts, hadamard = [], np.ones((1, 1))
    while len(hadamard) < _BLOCKS[0]:
        hadamard = np.block([[hadamard, hadamard], [hadamard, -hadamard]])
    for size in _BLOCKS:
        whole = rows.shape[1] // size * size
        parts.append((rows[:, :whole].reshape(-1, size) @ hadamard[:size, :size]).reshape(len(rows), whole) / size**0.5)
        rows = rows[:, whole:]
    return np.hstack(parts)
