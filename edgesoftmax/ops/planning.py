"""From a function and its arguments to a plan: choosing the backend, and the bounded cache."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from ..backends.protocols import Backend
from ..backends.registry import get_backend
from ..core.arrays import HOST
from ..core.descriptors import Operation
from ..core.errors import ArgumentError, BackendError
from .plans import Plan

PLAN_CACHE_SIZE = 256

Function = TypeVar("Function", bound=Callable[..., Any])
Planner = Callable[..., Plan]

_planners: dict[Callable[..., Any], Planner] = {}


def plan(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """Prepare `function(*args, **kwargs)` to run many times.

    Each tensor may be an example or a TensorInfo, with None for leading dimensions that vary.
    The plan is then called with the values alone, and `out`, `mask` and `stream`.
    """
    planner = _planners.get(function) if callable(function) else None
    if planner is None:
        raise ArgumentError(f"function must be one of edgesoftmax's, such as log_softmax, not {function!r}")
    arguments = inspect.signature(function).bind(*args, **kwargs)
    arguments.apply_defaults()
    if arguments.arguments.pop("mask", None) is not None:
        raise ArgumentError("a plan keeps no mask; pass mask to each call of the plan, or to bind")
    stream = arguments.arguments.pop("stream", None)
    made = planner(**arguments.arguments)
    return made if stream is None else made._on_stream(stream)


def planned_by(planner: Planner) -> Callable[[Function], Function]:
    """Make `plan` take the decorated function. `planner` has its parameters, less `mask` and `stream`."""

    def register(function: Function) -> Function:
        _planners[function] = planner
        return function

    return register


def cached(build: Planner) -> Planner:
    """Keep the latest plans of `build`, whose arguments are positional."""
    remembered = lru_cache(maxsize=PLAN_CACHE_SIZE, typed=True)(build)

    def lookup(*arguments: Any) -> Plan:
        try:
            return remembered(*arguments)
        except TypeError:  # an argument such as a list of axes cannot be a key
            return build(*arguments)

    return lookup


def choose_backend(operation: Operation, name: str | None, device: str) -> Backend:
    """The named backend, or the native one for where the data lives. Nothing else stands in for it."""
    backend = get_backend(("cpu" if device == HOST else device) if name is None else name)
    reason = backend.why_unsupported(operation)
    if reason is not None:
        raise BackendError(f"the {backend.name} backend declines this operation: {reason}")
    return backend


def plan_on(operation: Operation, backend: Backend) -> Plan:
    if backend.device is None:
        return Plan(operation, backend)
    from .device_plans import DevicePlan

    return DevicePlan(operation, backend)
