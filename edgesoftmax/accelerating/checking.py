"""Running a model on the samples, and timing it beside its source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from ..core.errors import ArgumentError, BackendError
from ..models.accuracy import Outputs, compare
from ..models.check import Check
from ..models.protocol import Model
from ..models.timing import Times, time_in_turns
from ..support.progress import progress
from .settings import Sample, Settings

SECONDS = 3  # of a timing


def run_each(model: Model, samples: Mapping[int, Sample], work: str = "checking") -> Iterator[Outputs]:
    for number, sample in progress(samples.items(), work, "samples"):
        try:
            yield model.run(sample)
        except (ArgumentError, BackendError) as error:
            raise type(error)(f"sample {number}: {error}") from error


def check(before: Model, after: Model, references: list[Outputs], settings: Settings, *, is_timed: bool) -> Check:
    outputs = compare(references, run_each(after, settings.samples))
    times = time_on(next(iter(settings.samples.values())), before, after) if is_timed else None
    return Check(len(references), outputs, settings.max_error, times, settings.threads)


def time_on(sample: Sample, before: Model, after: Model) -> Times:
    return time_in_turns(partial(before.run, sample), partial(after.run, sample), SECONDS)
