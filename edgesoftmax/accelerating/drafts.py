"""Rewriting a model, with as many layers in 8 bits as its limit on the error allows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import ArgumentError
from ..models.accuracy import Outputs, compare, worst_error
from ..models.report import TOO_HARMFUL, Outcome, Report
from ..onnx.draft import Draft, draft_of
from ..onnx.model import OnnxModel
from ..onnx.model_file import ModelFile
from ..onnx.nodes import count_nodes
from ..onnx.rewrite import quantized_products
from ..onnx.rewrite.context import SWITCH, Choices
from ..onnx.rewrite.linear.joining import LINEAR
from ..onnx.rewrite.rewriting import dequantize_products, rewrite
from ..support.outputs import FileName
from . import search
from .checking import run_each
from .settings import Settings

_RANKING_SAMPLES = 2  # the worst ones: ranking takes many runs


def rewritten(source: FileName, choices: Choices) -> tuple[Draft, Report]:
    def change(file: ModelFile) -> Report:
        theirs, ours = count_nodes(file.graph, quantized_products.RULE.anchors), count_nodes(file.graph, [LINEAR])
        report = rewrite(file, choices)
        was_int8 = choices.int8 and (ours > 0 or count_nodes(file.graph, quantized_products.RULE.anchors) < theirs)
        return replace(report, was_int8=was_int8)

    return draft_of(source, change)


def within_limit(source: FileName, references: list[Outputs], settings: Settings) -> tuple[Draft, Report]:
    """The model for trials only guides the choice. What decides is the error of the very draft that is returned."""
    limit = settings.max_error

    def error_of(draft: Draft) -> float:
        return worst_error(compare(references, run_each(OnnxModel(draft, settings.threads), settings.samples)))

    draft, first = rewritten(source, Choices(int8=True))
    if error_of(draft) <= limit:
        return draft, first
    del draft
    ranked, count = _choose(source, references, settings)
    step = 1
    while ranked:
        draft, report = rewritten(source, Choices(int8=True, kept=frozenset(ranked[:count]), is_careful=True))
        if error_of(draft) <= limit:
            return draft, replace(report, kept=_in_order(report.kept, ranked), is_all_float=count == len(ranked))
        if count == len(ranked):
            break
        count, step = min(count + step, len(ranked)), 2 * step

    draft, _ = draft_of(source, dequantize_products)  # even our float operators are too far off: this is the reference
    if (error := error_of(draft)) > limit:
        raise ArgumentError(
            f"two runs of {source} differ by an error of {error:.2g}, over the limit of {limit:g}; "
            "export it without randomness, such as dropout, or raise max_error"
        )
    return draft, _undone(first, ranked)


def _choose(source: FileName, references: list[Outputs], settings: Settings) -> tuple[list[str], int]:
    """The layers that may be in 8 bits, with the most harmful first, and how many of them should not be."""
    model = OnnxModel(rewritten(source, Choices(int8=True, switched=True, is_careful=True))[0], settings.threads)
    layers = [name.removeprefix(SWITCH) for name in model.inputs if name.startswith(SWITCH)]
    cases = list(zip(settings.samples.values(), references))

    def error_on(places: Sequence[int], in_8_bits: Collection[str]) -> float:
        switches = {SWITCH + layer: np.array(layer in in_8_bits) for layer in layers}
        results = (model.run({**cases[place][0], **switches}) for place in places)
        return worst_error(compare([cases[place][1] for place in places], results))

    every = range(len(cases))
    if not layers or error_on(every, ()) > settings.max_error:
        return layers, len(layers)
    worst = sorted(every, key=lambda place: -error_on([place], layers))[:_RANKING_SAMPLES]
    ranked = search.rank(layers, lambda chosen: error_on(worst, chosen), settings.max_error)
    return ranked, search.count_to_keep(ranked, lambda chosen: error_on(every, chosen), settings.max_error)


def _in_order(outcomes: Sequence[Outcome], ranked: Sequence[str]) -> tuple[Outcome, ...]:
    places = {layer: place for place, layer in enumerate(ranked)}
    return tuple(sorted(outcomes, key=lambda outcome: places.get(outcome.node, len(places))))


def _undone(report: Report, layers: Collection[str]) -> Report:
    """What `report` becomes when none of its changes is made."""
    reason = "even in float, our operators would take the error past the limit"
    left = [Outcome(node, reason) for node, _ in report.fused + report.replaced]
    kept = [Outcome(node, TOO_HARMFUL if node in layers else reason) for node, _ in report.taken]
    return Report((), (), (*left, *report.left), (), (*kept, *report.kept), was_int8=report.was_int8, is_all_float=True)
