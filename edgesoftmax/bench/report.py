"""Results as tables and as JSON."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from .classes import CLASSES
from .contests import COPY, OURS, Result
from .machine import Machine
from .memory import Footprint


class Summary(NamedTuple):
    """A class: the geometric mean of its ratios, their extremes, and the peers that were fastest, most often first."""

    name: str
    ratio: float
    lowest: float
    highest: float
    target: float | None
    peers: list[str]
    worst: str  # the case with the lowest ratio


def by_group(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.case.group, []).append(result)
    return groups


def summarise(results: Sequence[Result]) -> list[Summary]:
    summaries = []
    for name, members in by_group(results).items():
        if ratios := [result.ratio for result in members if result.ratio]:
            fastest = Counter(result.fastest_peer for result in members if result.fastest_peer)
            peers = [peer for peer, _ in fastest.most_common()]
            target = CLASSES[name].target if name in CLASSES else None
            worst = min(members, key=lambda result: result.ratio or math.inf).case.name
            summaries.append(Summary(name, geometric_mean(ratios), min(ratios), max(ratios), target, peers, worst))
    return summaries


def nanoseconds_per_element(result: Result, seconds: float) -> float:
    return seconds * 1e9 / math.prod(result.case.problem.shape)


def heading(machine: Machine) -> str:
    return (
        f"edgesoftmax {machine.version} on {machine.cpu}: {machine.kernels}\n"
        f"Peers: {peer_versions(machine)}. A ratio is the fastest peer's time over ours."
    )


def peer_versions(machine: Machine) -> str:
    return ", ".join(f"{name} {version}" for name, version in machine.peers.items())


def tables(results: Sequence[Result], footprints: Sequence[Footprint]) -> str:
    with_errors = by_group([result for result in results if result.errors]).values()
    cases = map(_case_table, [[result for result in results if not result.errors], *with_errors])
    sections = [*cases, _notes(results), _class_table(results), _memory_table(footprints)]
    return "".join(f"\n{section}\n" for section in sections if section).rstrip()


def sweep_table(results: Sequence[Result]) -> str:
    sections = []
    for name, members in by_group(results).items():
        variants = list(dict.fromkeys(result.case.variant for result in members if result.case.variant))
        rows: dict[int, list[str]] = {}
        for result in members:
            length = result.case.problem.shape[-1]
            cells = rows.setdefault(length, [f"{length:,}"])
            ours = f"{nanoseconds_per_element(result, result.ours or 0):.3f}"
            if result.fastest_peer:
                peer = f"{nanoseconds_per_element(result, result.peers[result.fastest_peer]):.3f}"
                cells += [result.kernel or "", result.fastest_peer, peer, _ratio(result.ratio)]
            cells.append(ours)
        header = ["length", "kernel", "fastest peer", "peer", "ratio", "ours", *variants]
        sections.append(f"{name}, in ns per element\n{_table(header, list(rows.values()), text_columns=(1, 2))}")
    return "".join(f"\n{section}\n" for section in [*sections, _notes(results)] if section).rstrip()


def document(machine: Machine, results: Sequence[Result], footprints: Sequence[Footprint]) -> dict[str, Any]:
    return {
        "machine": machine._asdict(),
        "classes": [summary._asdict() for summary in summarise(results)],
        "cases": [
            {
                "class": result.case.group,
                "name": result.case.name,
                "shape": result.case.problem.shape,
                "kernel": result.kernel,
                "ratio": result.ratio,
                "seconds": {OURS: result.ours, COPY: result.copy, **result.peers},
                "errors": {name: error if math.isfinite(error) else None for name, error in result.errors.items()},
                "disagreeing_peers": [name for name in result.wrong_sides if name != OURS],
            }
            for result in results
            if result.ours
        ],
        "memory": [footprint._asdict() for footprint in footprints],
    }


def _case_table(results: Sequence[Result]) -> str:
    """Either every result has errors, or none has."""
    peers = list(dict.fromkeys(peer for result in results for peer in result.peers))
    rows = [
        [
            result.case.group,
            result.case.name,
            _microseconds(result.copy),
            *(cell for side in (OURS, *peers) for cell in _side_cells(result, side)),
            _ratio(result.ratio),
        ]
        for result in results
        if result.ours
    ]
    error = ["error"] if any(result.errors for result in results) else []
    sides = (cell for side in ("ours", *peers) for cell in (side, *error))
    return _table(["class", "case (times in us)", "copy", *sides, "ratio"], rows, text_columns=(0, 1))


def _side_cells(result: Result, side: str) -> list[str]:
    time = _microseconds(result.ours if side == OURS else result.peers.get(side)) + "*" * (side in result.wrong_sides)
    return [time, f"{result.errors[side]:#.2g}" if side in result.errors else "-"] if result.errors else [time]


def _class_table(results: Sequence[Result]) -> str:
    rows = [
        [
            summary.name,
            ", ".join(summary.peers),
            *map(_ratio, (summary.ratio, summary.lowest, summary.highest, summary.target)),
            summary.worst,
            "below target" if summary.target and summary.ratio < summary.target else "",
        ]
        for summary in summarise(results)
    ]
    header = ["class", "fastest peer", "mean ratio", "lowest", "highest", "target", "worst case", ""]
    return _table(header, rows, (0, 1, 6))


def _memory_table(footprints: Sequence[Footprint]) -> str:
    rows = [
        [
            name,
            f"{used:.2f} {unit}",
            f"{budget:.2f} {unit}" if budget else "-",
            "over" if used > (budget or used) else "",
        ]
        for name, used, budget, unit in footprints
    ]
    return _table(["beyond input and output", "used", "budget", ""], rows, (0,))


def _notes(results: Sequence[Result]) -> str:
    notes = [
        f"* {peer} disagrees with us on {result.case.name}, by {gap:.0%} of the result's range. Its time still counts."
        for result in results
        for peer, gap in result.disagreements.items()
    ]
    notes += [
        f"* {side} is wrong on {result.case.name}, with an error of {error:#.2g}. Its time still counts."
        for result in results
        for side, error in result.errors.items()
        if side in result.wrong_sides
    ]
    if absent := dict.fromkeys(result.case.group for result in results if not result.ours):
        notes.append(f"Not run, since their peer is not installed: {', '.join(absent)}.")
    return "\n".join(dict.fromkeys(notes))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: Sequence[int]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    aligners = [str.ljust if column in text_columns else str.rjust for column in range(len(header))]
    lines = (
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths)) for row in (header, *rows)
    )
    return "\n".join(line.rstrip() for line in lines) if rows else ""


def _microseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 1}f}"


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
