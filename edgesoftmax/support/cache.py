"""A cache that is bounded in entries and in bytes."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from .forks import Lock

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """The oldest entries make room for a new one. A look-up takes no lock, so threads may share it."""

    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._values: dict[Any, Value] = {}
        self._sizes: dict[Any, int] = {}
        self._bytes = 0
        self._lock = Lock()
        self.get = self._values.get

    def put(self, key: Any, value: Value, size: int) -> None:
        """`size` counts the bytes of both key and value."""
        with self._lock:
            if size > self._max_bytes or key in self._sizes:
                return
            while self._sizes and (len(self._sizes) >= self._max_entries or self._bytes + size > self._max_bytes):
                oldest = next(iter(self._sizes))
                self._values.pop(oldest, None)
                self._bytes -= self._sizes.pop(oldest)
            self._bytes += size
            self._sizes[key], self._values[key] = size, value
