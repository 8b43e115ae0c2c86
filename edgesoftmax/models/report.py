"""What `accelerate` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, get_args

from .check import Check

Verb = Literal["fused", "replaced", "left", "taken", "kept"]
TOO_HARMFUL = "in 8 bits it would take the error past the limit"

_ORDER: tuple[Verb, ...] = ("taken", "fused", "replaced", "kept", "left")
_LISTED_GROUPS, _LISTED_LAYERS = 10, 3


class Outcome(NamedTuple):
    """What became of one node of a model, and why."""

    node: str
    detail: str


@dataclass(frozen=True)
class Report:
    """Each softmax of a model is in one of the first three lists. Printing the report gives the verdict."""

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
    check: Check | None = None
    """What the samples showed."""
    was_int8: bool = False
    """Whether layers that are now ours had weights in 8 bits already."""
    is_all_float: bool = False
    """Whether no layer could be in 8 bits within the limit."""
    files: Mapping[str, Report] = field(default_factory=dict, hash=False)
    """For a folder, the report on each model. The lists above then hold all of theirs."""

    @property
    def is_changed(self) -> bool:
        return bool(self.fused or self.replaced or self.taken or self.was_int8)

    def __str__(self) -> str:
        return self.describe()

    def describe(self, verbose: bool = False) -> str:
        """The verdict, with like layers grouped. With `verbose`, it has every output and every layer."""
        verdicts = [f"{name}: " + "\n".join(each._verdict(verbose)) for name, each in self.files.items()]
        lines = verdicts or list(self._verdict(verbose))
        lines[0] = lines[0] if verdicts else lines[0][0].upper() + lines[0][1:]
        if self.was_int8:
            lines.append("The source was in 8 bits already. Its float original would do better still.")
        layers = self.list_layers() if verbose else self._group_layers()
        return "\n".join([*lines, "", *layers] if layers else lines)

    def list_layers(self) -> list[str]:
        return [f"{verb} {node}: {detail}" for verb in _ORDER for node, detail in getattr(self, verb)]

    def _verdict(self, verbose: bool) -> Iterator[str]:
        if not self.is_changed and not self.is_all_float:
            yield "nothing was taken, so there is no gain to time."
            if self.check is None or not self.check.error:
                return
        yield from (
            self.check.describe(verbose) if self.check else ["nothing was checked, since there is no sample for it."]
        )
        harmful = list(dict.fromkeys(node for node, detail in self.kept if detail == TOO_HARMFUL))
        if self.is_all_float:
            yield "  Every layer stays in float, since none could be in 8 bits within the limit."
        elif harmful:
            shown = harmful if verbose or len(harmful) <= _LISTED_LAYERS + 1 else harmful[:_LISTED_LAYERS]
            yield "  Kept in float to stay within the limit, the most harmful first:"
            yield from (f"    {node}" for node in shown)
            if len(shown) < len(harmful):
                yield f"    and {len(harmful) - len(shown)} more"

    def _group_layers(self) -> list[str]:
        """If there are too many groups, each verb still has its largest."""
        groups: dict[tuple[Verb, str], list[str]] = {}
        for verb in _ORDER:
            for node, detail in getattr(self, verb):
                groups.setdefault((verb, detail), []).append(node)
        by_size = sorted(groups, key=lambda key: -len(groups[key]))
        largest = {key[0]: key for key in reversed(by_size)}.values()
        count = _LISTED_GROUPS + (len(groups) == _LISTED_GROUPS + 1)  # the last would take a line either way
        shown = sorted(by_size, key=lambda key: key not in largest)[:count]
        shown.sort(key=lambda key: (_ORDER.index(key[0]), -len(groups[key])))
        lines = [f"{verb:<8} {len(groups[verb, detail]):>3} × {detail}" for verb, detail in shown]
        hidden = sum(len(nodes) for key, nodes in groups.items() if key not in shown)
        return [*lines, f"and {hidden} more, which the verbose report lists"] if hidden else lines


def make_report(outcomes: Sequence[tuple[Verb, Outcome]]) -> Report:
    lists = {wanted: tuple(outcome for verb, outcome in outcomes if verb == wanted) for wanted in get_args(Verb)}
    return Report(lists["fused"], lists["replaced"], lists["left"], lists["taken"], lists["kept"])


def join_reports(files: Mapping[str, Report]) -> Report:
    """The report on a folder."""
    outcomes = [
        (verb, Outcome(f"{name}: {node}", detail))
        for name, report in files.items()
        for verb in _ORDER
        for node, detail in getattr(report, verb)
    ]
    return replace(make_report(outcomes), was_int8=any(each.was_int8 for each in files.values()), files=files)
