"""`plan`, and how each public function tells it what to prepare."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from ..core.errors import ArgumentError
from ..core.tensor_info import shape_fits
from ..descriptors.base import Descriptor
from .accepting import signature, split_out, storages_of
from .calls import cached_plan
from .plan import Plan

Function = TypeVar("Function", bound=Callable[..., Any])

Planner = Callable[..., Plan]
"""Takes all of a function's arguments by name, and gives the plan for such calls."""

_planners: list[tuple[Callable[..., Any], Planner]] = []


def plan(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """Prepare `function(*args, **kwargs)` to run many times.

    Each tensor may be an example or a TensorInfo, with None for leading dimensions that vary.
    The plan is then called with the values alone, and `out`, `mask`, `stream` and optional operands such as `bias`.
    """
    planner = next((planner for each, planner in _planners if each is function), None)
    if planner is None:
        raise ArgumentError(f"function must be one of edgesoftmax's, such as log_softmax, not {function!r}")
    if kwargs.get("mask") is not None:
        raise ArgumentError("a plan keeps no mask; pass mask to each call of the plan, or to bind")
    made = planner(**_arguments(function, args, kwargs))
    for out, info in zip(split_out(kwargs.get("out"), len(made.outputs)), made.outputs):
        if out is not None and not shape_fits(shape := signature(out, "out")[0], info.shape):
            raise ArgumentError(f"out has shape {shape}, but the result has shape {info.shape}")
    return made


@cache
def _parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], list[str], dict[str, Any]]:
    """All of them, the names of those that can go by position, and the defaults."""
    every = dict(inspect.signature(function).parameters)
    positional = [name for name, each in every.items() if each.kind is not each.KEYWORD_ONLY]
    return every, positional, {name: each.default for name, each in every.items() if each.default is not each.empty}


def _arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by name. `Signature.bind` would take several times as long as finding a cached plan."""
    every, positional, defaults = _parameters(function)
    given = {**dict(zip(positional, args)), **kwargs}
    named = {**defaults, **given}
    if len(given) != len(args) + len(kwargs) or named.keys() != every.keys():
        function(*args, **kwargs)  # raises Python's own TypeError, before the body runs
    return named


def planned_by(planner: Planner) -> Callable[[Function], Function]:
    """Lets `plan` take a function."""

    def register(function: Function) -> Function:
        _planners.append((function, planner))
        return function

    return register


def planned_as(kind: type[Descriptor], **fixed: Any) -> Callable[[Function], Function]:
    """Likewise, for one whose arguments are named as the operands of `kind`, and with `fixed` as those of `kind.of`."""
    return planned_by(partial(_plan_of, kind, **fixed))


def _plan_of(kind: type[Descriptor], /, *, threads: Any, backend: Any, stream: Any = None, **named: Any) -> Plan:
    values = [named[operand.name] for operand in kind.operands + kind.optional]
    named["out"] = storages_of(named.get("out"), len(kind.results))
    _, *attributes = _parameters(kind.of)[0]
    return cached_plan(kind, values, (threads, *(named[name] for name in attributes), backend), stream)
