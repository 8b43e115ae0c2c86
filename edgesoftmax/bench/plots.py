"""Results as charts."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import ArgumentError
from ..support.extras import import_extra
from ..support.outputs import Kind
from .classes import CLASSES
from .contests import Result, against_peers
from .machine import Machine
from .report import by_group, nanoseconds_per_element, peer_versions, summarise

_FORMATS = {
    ".png": Kind("a PNG image", rb"\x89PNG"),
    ".svg": Kind("an SVG image", rb"(?:\s*<[?!][^>]*>)*\s*<svg"),
    ".pdf": Kind("a PDF file", rb"%PDF"),
}
_OURS, _LOSS, _PEER, _INK = "#1f6fb2", "#c8553d", "#8a8f98", "#30343b"
_AWKWARD = {"negative": "#e09f3e", "denormal": "#4f9d69"}


def kind_of_chart(path: Path) -> Kind:
    """Raises if that chart cannot be drawn, so call it before the benchmark."""
    if path.suffix.lower() not in _FORMATS:
        raise ArgumentError(f"{path}: a chart's name must end in one of {', '.join(_FORMATS)}")
    _figure(1, 1)
    return _FORMATS[path.suffix.lower()]


def render(figure: Any, suffix: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix[1:].lower(), dpi=150)
    return file.getvalue()


def class_chart(machine: Machine, results: Sequence[Result]) -> Any:
    """A bar for each class. Recipe, delegate, small-call and thread classes appear only if there is no other."""
    summaries = summarise(results)
    summaries = [each for each in summaries if CLASSES[each.name].contest is against_peers] or summaries
    figure = _figure(8.5, 1.4 + 0.3 * len(summaries))
    axes = figure.subplots()
    for row, each in enumerate(summaries):
        axes.barh(row, each.ratio - 1, left=1, height=0.66, color=_OURS if each.ratio >= 1 else _LOSS)
        axes.plot((each.lowest, each.highest), (row, row), color=_INK, linewidth=0.8, marker="|", markersize=4)
        label = f"{each.ratio:.{2 if each.ratio < 1.5 else 1}f}\N{MULTIPLICATION SIGN} {', '.join(each.peers)}"
        axes.annotate(label, (max(each.highest, 1), row), (6, 0), textcoords="offset points", va="center", fontsize=8)
    axes.set_xscale("log")
    ticks = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
    axes.set_xticks(ticks, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in ticks])
    ratios = [1.0, *(ratio for each in summaries for ratio in (each.lowest, each.highest))]
    axes.set_xlim(min(ratios) * 0.9, max(ratios) * max(1.5, (max(ratios) / min(ratios)) ** 0.3))
    axes.set_yticks(range(len(summaries)), [CLASSES[each.name].title for each in summaries])
    axes.set_ylim(len(summaries) - 0.4, -0.6)
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.tick_params(which="both", length=0)
    axes.minorticks_off()
    axes.spines[:].set_visible(False)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.set_xlabel("bar: geometric mean over the shapes; line: lowest to highest", fontsize=9, color=_INK)
    _caption(figure, "Speed over the fastest peer", machine)
    return figure


def sweep_chart(machine: Machine, results: Sequence[Result]) -> Any:
    groups = by_group(results)
    columns = min(4, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = _figure(max(8, 3.4 * columns), 1 + 2.6 * rows)
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes, (name, members) in zip(panels, groups.items()):
        usual = [result for result in members if not result.case.variant]
        _curve(axes, usual, [min(result.peers.values()) for result in usual], "fastest peer", _PEER, 1.8)
        for variant, colour in _AWKWARD.items():
            if awkward := [result for result in members if result.case.variant == variant]:
                _curve(axes, awkward, [result.ours for result in awkward], f"ours, {variant} logits", colour, 1)
        _curve(axes, usual, [result.ours for result in usual], "edgesoftmax", _OURS, 1.8)
        axes.set(title=name, xlabel="row length", ylabel="ns per element")
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
    for axes in panels[len(groups) :]:
        axes.remove()
    panels[0].legend(fontsize=7, frameon=False)
    _caption(figure, "Cost per element by row length", machine)
    return figure


def _curve(axes: Any, results: Sequence[Result], seconds: Sequence[Any], label: str, colour: str, width: float) -> None:
    lengths = [result.case.problem.shape[-1] for result in results]
    axes.loglog(lengths, list(map(nanoseconds_per_element, results, seconds)), label=label, color=colour, lw=width)


def _figure(width: float, height: float) -> Any:
    return import_extra("matplotlib.figure", "bench", "--plot").Figure((width, height), layout="constrained")


def _caption(figure: Any, title: str, machine: Machine) -> None:
    figure.suptitle(title, fontweight="bold")
    figure.supxlabel(f"{machine.cpu}, {machine.kernels}\n{peer_versions(machine)}", fontsize=8, color=_PEER)
