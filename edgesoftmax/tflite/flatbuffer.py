"""Reads a FlatBuffer that may be damaged, checking every offset.

A schema is a dict of a table's leading fields, in slot order. The kind of a field is a `struct` code
for a scalar, a schema for a table, a list of either for a vector, `str` for a string, or a `Union`.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ArgumentError

Schema = Mapping[str, Any]
Table = dict[str, Any]
"""Fields by name. An absent one is 0, empty, or for a table None. Vectors of scalars are NumPy views."""


class Union(NamedTuple):
    """A table whose schema depends on the field before it. An unlisted member is read as an empty table."""

    members: Mapping[int, Schema]


def read_flatbuffer(content: bytes, schema: Schema) -> Table:
    """The root table. Raises ArgumentError if anything that the schema leads to is out of place."""
    reader = _Reader(content)
    return reader.table(reader.follow(0), schema)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        # Many offsets may lead to one object, so a small file could unfold without end. A sound one
        # spends at least a byte on each field and element; writers share only a few small objects.
        self._budget = 4 * len(content)

    def table(self, at: int, schema: Schema) -> Table:
        layout = at - self._scalar(at, "i")
        slots = self._scalar(layout, "H") // 2 - 2
        offsets = self._array(layout + 4, "H", slots).tolist()
        self._require(at + max(offsets, default=0), 1)
        self._spend(len(schema))
        fields: Table = {}
        previous = 0
        for slot, (name, kind) in enumerate(schema.items()):
            if isinstance(kind, Union):
                kind = kind.members.get(previous, {})
            present = slot < slots and offsets[slot]
            previous = fields[name] = self._field(at + offsets[slot], kind) if present else _absent(kind)
        return fields

    def follow(self, at: int) -> int:
        distance: int = self._scalar(at, "I")
        if not distance or distance % 4:
            raise ArgumentError(f"byte {at} holds no valid offset")
        return at + distance

    def _field(self, at: int, kind: Any) -> Any:
        if isinstance(kind, str):
            return self._scalar(at, kind)
        at = self.follow(at)
        if isinstance(kind, Mapping):
            return self.table(at, kind)
        count, first = self._scalar(at, "I"), at + 4
        if kind is str:
            text = self._array(first, "B", count + 1).tobytes()
            self._spend(count)
            if text[-1]:
                raise ArgumentError(f"the text at byte {at} does not end")
            return text[:-1].decode(errors="replace")
        (element,) = kind
        if isinstance(element, str):
            return self._array(first, element, count)
        self._array(first, "I", count)
        return [self.table(self.follow(first + 4 * index), element) for index in range(count)]

    def _scalar(self, at: int, code: str) -> Any:
        self._require(at, struct.calcsize("<" + code))
        return struct.unpack_from("<" + code, self._content, at)[0]

    def _array(self, at: int, code: str, count: int) -> Any:
        self._require(at, count * struct.calcsize("<" + code))
        self._spend(1 if code == "B" else count)  # weights, which nobody walks
        return np.frombuffer(self._content, "<" + code, count, at)

    def _require(self, at: int, size: int) -> None:
        if not 0 <= at <= at + size <= len(self._content):
            raise ArgumentError(f"it refers to {size} bytes at {at}, but has {len(self._content)} in all")

    def _spend(self, items: int) -> None:
        self._budget -= items
        if self._budget < 0:
            raise ArgumentError("it refers to the same parts over and over")


def _absent(kind: Any) -> Any:
    if isinstance(kind, list):
        return np.empty(0, kind[0]) if isinstance(kind[0], str) else []
    return "" if kind is str else 0 if isinstance(kind, str) else None
