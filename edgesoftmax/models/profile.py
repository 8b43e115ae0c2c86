"""The time that each step of a model takes."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from ..support.forks import Lock
from ..support.tables import format_table


@dataclass(frozen=True)
class LayerTime:
    layer: str
    backend: str
    kernel: str
    runs: int = 0
    total_us: float = 0.0
    best_us: float = float("inf")


@dataclass(frozen=True)
class Profile:
    """`str` gives a table."""

    layers: tuple[LayerTime, ...]

    def to_json(self) -> str:
        return json.dumps({"layers": [asdict(layer) for layer in self.layers]}, indent=2)

    def __str__(self) -> str:
        total = sum(layer.total_us for layer in self.layers) or 1.0
        rows = [("layer", "backend", "kernel", "runs", "mean us", "best us", "share")]
        for each in self.layers:
            times = f"{each.total_us / each.runs:.1f}", f"{each.best_us:.1f}", f"{each.total_us / total:.0%}"
            rows.append((each.layer, each.backend, each.kernel, str(each.runs), *times))
        return format_table(rows)


class Profiler:
    """Adds up the runs of every thread."""

    def __init__(self) -> None:
        self._times: dict[Hashable, LayerTime] = {}
        self._lock = Lock()

    def add(self, steps: Iterable[tuple[Hashable, LayerTime]], ticks: Sequence[int]) -> None:
        """Each step is a key, and the entry to start from if that key is new."""
        with self._lock:
            for (key, empty), start, end in zip(steps, ticks, ticks[1:]):
                old, spent = self._times.get(key, empty), (end - start) / 1000
                self._times[key] = replace(
                    old, runs=old.runs + 1, total_us=old.total_us + spent, best_us=min(old.best_us, spent)
                )

    def report(self) -> Profile:
        with self._lock:
            return Profile(tuple(self._times.values()))
