"""What a check of layers found. The reports are written from these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ....core.arrays import HostArray
from ..diagnosis import Cause
from ..judging import Tolerance
from ..results import Verdict
from ..subjects import Command, Subject
from .errors import Error
from .graph import Node

NOT_CHECKED = "not checked"


class Example(NamedTuple):
    model: bytes
    inputs: Sequence[HostArray]
    expected: Sequence[HostArray]
    got: Sequence[HostArray] = ()


@dataclass
class Outcome:
    """Of one layer, a run of them, or the whole model."""

    name: str
    nodes: Sequence[Node]
    verdict: Verdict | None  # None if it was not checked
    reason: str = ""  # for that, for a declined node, or for a breakdown
    cause: Cause | None = None
    error: Error | None = None
    seconds: float | None = None
    default_seconds: float | None = None  # of what TFLite runs without the delegate
    log: str = ""
    example: Example | None = None  # of a failure
    files: list[Path] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.verdict.value if self.verdict else NOT_CHECKED

    @property
    def was_taken(self) -> bool:
        return self.verdict not in (None, Verdict.DECLINED) and self.cause is not Cause.REQUIRED


@dataclass(frozen=True)
class LayerReport:
    subject: Subject
    interpreter: str
    tolerance: Tolerance
    required: Collection[str]  # the names of the layers
    model: str
    layers: Sequence[Outcome]
    whole: Outcome
    short_run: Outcome | None  # one that fails, though each of its layers is right

    @property
    def outcomes(self) -> list[Outcome]:
        return [*self.layers, *filter(None, [self.short_run]), self.whole]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.cause]

    @property
    def takes_nothing(self) -> bool:
        return not any(outcome.was_taken for outcome in self.outcomes)

    @property
    def passed(self) -> bool:
        return not self.failures and not self.takes_nothing

    @property
    def of_command(self) -> bool:
        return isinstance(self.subject, Command)

    @property
    def counts(self) -> dict[str, int]:
        """Of the layers, by verdict."""
        counts = Counter(layer.label for layer in self.layers)
        return {label: counts[label] for label in (*(verdict.value for verdict in Verdict), NOT_CHECKED)}
