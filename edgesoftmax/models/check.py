"""What the samples showed of an accelerated model, and its wording."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .accuracy import Change, worst_error
from .timing import Times

_LISTED_OUTPUTS = 4  # of more, only the first and the worst are shown


class Check(NamedTuple):
    samples: int
    outputs: Mapping[str, Change]
    max_error: float
    times: Times | None = None
    """On the first sample. A model in which nothing was taken is not timed."""
    threads: int = 1
    source_error: float | None = None
    """The source's own, if it is dynamically quantized and so is not the reference."""
    unreached: tuple[str, ...] = ()
    """The parts of the model that we changed, and that no sample is known to have run."""

    @property
    def error(self) -> float:
        """That of the worst output."""
        return worst_error(self.outputs)

    @property
    def gain(self) -> float | None:
        return self.times and self.times.gain

    def describe(self, verbose: bool) -> Iterator[str]:
        """The verdict, and then its grounds."""
        yield f"{self.times.verdict() if self.times else 'nothing to time'}, {self._accuracy()}."
        if self.times:
            yield f"  threads={self.threads}{', first sample' if self.samples > 1 else ''}: {self.times.grounds()}"
        yield from (f"  {line}" for line in self._table(verbose))
        if self.source_error is not None:
            yield f"  Errors are from the source with its products in float. Its own is {self.source_error:.2g}."
        yield from (f"  Not checked: {part}." for part in self.unreached[: None if verbose else 2])
        if len(self.unreached) > 2 and not verbose:
            yield f"  Not checked: {len(self.unreached) - 2} more such parts."

    def _accuracy(self) -> str:
        samples = f"{self.samples} sample{'s' if self.samples > 1 else ''}"
        if all(each.error is None for each in self.outputs.values()):
            return f"on {samples}; no output holds floats, so no error was measured"
        if self.error > self.max_error:
            return f"but WARNING: its error of {self.error:.3g} on {samples} is over the limit of {self.max_error:g}"
        partly = " in the parts that ran" if self.unreached else ""
        return f"with an error of {self.error:.2g} on {samples}{partly} (the limit is {self.max_error:g})"

    def _table(self, verbose: bool) -> Iterator[str]:
        names = list(self.outputs)
        if len(names) > _LISTED_OUTPUTS and not verbose:
            names = [names[0], max(names[1:], key=lambda name: self.outputs[name].error or 0)]
        width = max(map(len, ["output", *names]))
        yield f"{'output':<{width}}  {'error':>7}  {'cosine':>7}  same best class"
        for name in names:
            error, cosine, same_class, fault = self.outputs[name]
            figures = f"{_figure(error, '.2g'):>7}  {_figure(cosine, '.4f'):>7}  {_share(same_class)}"
            yield f"{name:<{width}}  {fault or figures}"
        if len(names) < len(self.outputs):
            yield f"(the first output, and the worst of the other {len(self.outputs) - 1})"


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _share(value: float | None) -> str:
    """Only all is 100%."""
    return "100%" if value == 1 else _figure(value and min(value, 0.999), ".1%")
