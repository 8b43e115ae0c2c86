"""The plots of the HTML report, as inline SVG. Their colours are in report.css."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ....core.arrays import HostArray
from ..judging import Problem, as_rows
from ..results import Result
from .markup import tag
from .wording import error_text, error_unit

_WIDTH, _HEIGHT = 360, 230
_LEFT, _MARGIN, _TOP, _BOTTOM = 58, 12, 12, 192
_SHOWN_ENTRIES = 64


class Plot:
    """Axes from the lowest tick to the highest. A value beyond them, NaN included, is drawn at the edge."""

    def __init__(
        self,
        x_title: str,
        x_ticks: Mapping[float, str],
        y_title: str,
        y_ticks: Mapping[float, str],
        width: int = _WIDTH,
    ) -> None:
        self._right = width - _MARGIN
        self.x, self.y = _scale(x_ticks, _LEFT + 8, self._right - 8), _scale(y_ticks, _BOTTOM, _TOP)
        self.svg = tag("svg", viewBox=f"0 0 {width} {_HEIGHT}", role="img", aria_label=f"{y_title} by {x_title}")
        for value, label in x_ticks.items():
            self.svg.append(tag("text", label, x=self.x(value), y=_BOTTOM + 17, text_anchor="middle"))
        for value, label in y_ticks.items():
            self.rule(value, "grid")
            self.svg.append(tag("text", label, x=_LEFT - 5, y=self.y(value) + 4, text_anchor="end"))
        self.svg.append(tag("text", x_title, x=(_LEFT + self._right) / 2, y=_HEIGHT - 4, text_anchor="middle"))
        middle = -(_TOP + _BOTTOM) / 2
        self.svg.append(tag("text", y_title, x=middle, y=10, text_anchor="middle", transform="rotate(-90)"))

    def rule(self, y: float, kind: str) -> None:
        self.svg.append(tag("line", x1=_LEFT, x2=self._right, y1=self.y(y), y2=self.y(y), class_=kind))

    def band(self, x: float, kind: str, title: str) -> None:
        """One unit wide, behind all else."""
        left, width = self.x(x - 0.5), self.x(x + 0.5) - self.x(x - 0.5)
        self.svg.insert(
            0, tag("rect", tag("title", title), x=left, y=_TOP, width=width, height=_BOTTOM - _TOP, class_=kind)
        )

    def point(self, x: float, y: float, kind: str, title: str) -> None:
        radius = 4 if kind in ("reference", "exact") else 2.6
        self.svg.append(tag("circle", tag("title", title), cx=self.x(x), cy=self.y(y), r=radius, class_=kind))


def errors_by_length(results: Sequence[Result], limit: float) -> Element:
    """The largest error of every case in a group, for the delegate and for TFLite's reference kernel."""
    case = results[0].case
    points = [(result, result.reference.error, "reference", "TFLite reference") for result in results]
    points += [(result, result.delegate.error, "wrong" if result.cause else "right", "delegate") for result in results]
    finite = [error for _, error, _, _ in points if error is not None and error < math.inf]
    lowest = -2 if case.result.scale else -8
    highest = min(math.floor(math.log10(max(*finite, limit, 10**lowest))) + 1, 6)
    stride = math.ceil((highest - lowest) / 6)
    y_ticks = {float(power): power_of_ten(power) for power in range(lowest, highest + stride, stride)}
    y_ticks[lowest] = f"≤{y_ticks[lowest]}"
    longest = max(result.case.shape[-1] for result in results)
    x_ticks = {float(power): power_of_ten(power) for power in range(len(str(longest)) + 1)}

    plot = Plot("row length", x_ticks, f"largest error, {error_unit(case)}", y_ticks)
    plot.rule(log10(limit), "limit")
    for result, error, kind, kernel in points:
        if error is not None:
            title = f"{result.case.name}\n{kernel}: {error_text(error, case)}"
            plot.point(math.log10(result.case.shape[-1]), log10(error), kind, title)
    return plot.svg


def worst_row(problem: Problem, output: HostArray, limit: float) -> Element:
    """The exact and the returned values, around the entry that is furthest off."""
    errors = as_rows(problem.errors(output))
    row, worst = divmod(int(errors.argmax()), errors.shape[1])
    start = max(0, min(worst - _SHOWN_ENTRIES // 2, errors.shape[1] - _SHOWN_ENTRIES))
    entries = range(start, min(start + _SHOWN_ENTRIES, errors.shape[1]))
    exact, got = as_rows(problem.exact)[row], as_rows(output)[row].astype(np.float64)
    values = np.concatenate([exact[entries], got[entries]])
    values = values[np.isfinite(values)]
    x_ticks = round_ticks(entries[0], entries[-1], finest=1)
    y_ticks = round_ticks(min(values, default=0), max(values, default=0), 1 if problem.case.result.scale else 1e-6)
    plot = Plot(f"entry of row {row}", x_ticks, "output", y_ticks)
    for entry in entries:
        title = f"entry {entry}: exact {exact[entry]:.6g}, got {got[entry]:.6g}"
        plot.point(entry, exact[entry], "exact", title)
        plot.point(entry, got[entry], "wrong" if errors[row, entry] > limit else "right", title)
    return plot.svg


def round_ticks(low: float, high: float, finest: float) -> dict[float, str]:
    """About five multiples of 1, 2 or 5 times a power of ten, that enclose the range."""
    rough = max((high - low) / 5, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return {index * step: f"{index * step:g}" for index in range(math.floor(low / step), math.ceil(high / step) + 1)}


def _scale(ticks: Mapping[float, str], start: float, end: float) -> Callable[[float], float]:
    low, high = min(ticks), max(ticks)
    return lambda value: start + (end - start) * (max(low, min(high, value)) - low) / (high - low or 1)


def log10(value: float) -> float:
    return math.log10(value) if value else -math.inf


def power_of_ten(power: int) -> str:
    return f"{10.0**power:g}" if -3 <= power <= 4 else f"1e{power}"
