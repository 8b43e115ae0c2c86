"""Error and time by layer, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from ...layers.results import Outcome
from ...results import Verdict
from ..plots import Plot, log10, power_of_ten, round_ticks
from ..wording import time_text
from . import wording

_WIDTH = 1000
_LOWEST_SHARE, _HIGHEST_SHARE = -3, 6  # as powers of ten


def errors_by_layer(layers: Sequence[Outcome]) -> Element:
    """As shares of the tolerance, so that steps and floats have one axis. A breakdown is at the top."""
    shares = [layer.error.share for layer in layers if layer.error and layer.error.share < math.inf]
    highest = min(math.floor(math.log10(max([1, *shares]))) + 1, _HIGHEST_SHARE)
    ticks = {float(power): power_of_ten(power) for power in range(_LOWEST_SHARE, highest + 1)}
    ticks[_LOWEST_SHARE] = f"≤{ticks[_LOWEST_SHARE]}"
    plot = _by_layer(layers, "error / tolerance", ticks)
    plot.rule(0, "limit")
    for layer in layers:
        if layer.error or layer.cause:
            height = log10(layer.error.share) if layer.error else math.inf
            plot.point(layer.nodes[0].index, height, _kind(layer), f"{layer.name}\n{wording.outcome_text(layer)}")
    return plot.svg


def times_by_layer(layers: Sequence[Outcome]) -> Element:
    points = [(layer, layer.default_seconds, "reference", "default") for layer in layers]
    points += [(layer, layer.seconds, _kind(layer), "delegate") for layer in layers]
    powers = [math.log10(seconds) for _, seconds, _, _ in points if seconds] or [-6]
    span = range(math.floor(min(powers)), math.floor(max(powers)) + 2)
    plot = _by_layer(layers, "time, ms", {float(power): power_of_ten(power + 3) for power in span})
    for layer, seconds, kind, kernel in points:
        if seconds:
            plot.point(layer.nodes[0].index, math.log10(seconds), kind, f"{layer.name}\n{kernel}: {time_text(seconds)}")
    return plot.svg


def _by_layer(layers: Sequence[Outcome], title: str, ticks: Mapping[float, str]) -> Plot:
    """With a band behind each layer that the subject did not run."""
    first, last = layers[0].nodes[0].index, layers[-1].nodes[0].index
    inner = {node: label for node, label in round_ticks(first, last, finest=1).items() if first <= node <= last}
    plot = Plot("node", {first - 0.5: "", **inner, last + 0.5: ""}, title, ticks, _WIDTH)
    for layer in layers:
        if not layer.was_taken:
            kind = "unchecked" if layer.verdict is None else "left"
            plot.band(layer.nodes[0].index, kind, f"{layer.name}\n{layer.label}: {wording.outcome_text(layer)}")
    return plot


def _kind(layer: Outcome) -> str:
    return "wrong" if layer.verdict is Verdict.FAILED else "right"
