"""What `accelerate` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

Verb = Literal["fused", "replaced", "left", "taken", "kept"]
TOO_HARMFUL = "in 8 bits it would take the error past the limit"


class Outcome(NamedTuple):
    """What became of one node of a model, and why."""

    node: str
    detail: str


@dataclass(frozen=True)
class Report:
    """Each softmax of a model is in one of three lists. Printing the report shows them all."""

    fused: tuple[Outcome, ...]
    """Those that now run inside our attention."""
    replaced: tuple[Outcome, ...]
    """Those that run on our kernels, alone."""
    left: tuple[Outcome, ...]
    """Those that stay with the engine."""
    taken: tuple[Outcome, ...] = ()
    """The other layers that were rewritten: linear layers, norms, tables, and attention that is now in 8 bits."""
    kept: tuple[Outcome, ...] = ()
    """Layers of those kinds that were not."""

    def __str__(self) -> str:
        groups = {"fused": self.fused, "replaced": self.replaced, "left": self.left}
        lines = [f"{verb} {node}: {detail}" for verb, outcomes in groups.items() for node, detail in outcomes]
        counts = ", ".join(f"{len(outcomes)} {verb}" for verb, outcomes in groups.items())
        return "\n".join([*lines, counts]) if lines else "the model has no softmax"


def make_report(outcomes: Sequence[tuple[Verb, Outcome]]) -> Report:
    return Report(*(tuple(outcome for verb, outcome in outcomes if verb == wanted) for wanted in get_args(Verb)))
