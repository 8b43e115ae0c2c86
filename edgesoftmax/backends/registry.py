"""Backends by name, each loaded on first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import lru_cache

from ..core.errors import ArgumentError, BackendError
from ..support.forks import Lock
from .protocols import Backend

ENTRY_POINT_GROUP = "edgesoftmax.backends"

Factory = Callable[[], Backend]


def _built_in(name: str) -> Factory:
    def create() -> Backend:
        backend: Backend = importlib.import_module(f"{__package__}.{name}").create_backend()
        return backend

    return create


_factories: dict[str, Factory] = {name: _built_in(name) for name in ("cuda", "cpu", "reference")}
_backends: dict[str, Backend] = {}
_lock = Lock()


def register_backend(name: str, factory: Factory) -> None:
    """Make `backend=name` use what `factory()` returns."""
    with _lock:
        if name in _factories:
            raise ArgumentError(f"a backend named {name!r} exists; choose another name")
        _factories[name] = factory


def backend_names() -> list[str]:
    """Every known backend, whether or not it can run here."""
    return list({**_factories, **_plugins()})


def get_backend(name: str) -> Backend:
    """The backend of that name. Raises BackendError, with the reason, if it cannot run here."""
    if not isinstance(name, str) or (name not in _factories and name not in _plugins()):
        raise ArgumentError(f"backend {name!r} is unknown; use one of {', '.join(backend_names())}")
    if name not in _backends:
        with _lock:
            if name not in _backends:
                try:
                    _backends[name] = (_factories.get(name) or _plugins()[name])()
                except BackendError:
                    raise
                except Exception as error:  # another package's factory may raise anything
                    raise BackendError(f"the {name} backend failed to load: {type(error).__name__}: {error}") from error
    return _backends[name]


def why_unavailable(name: str) -> str | None:
    try:
        get_backend(name)
    except BackendError as error:
        return str(error)
    return None


def available_backends() -> list[str]:
    """The names of the backends that can run on this machine, the fastest built-in one first."""
    return [name for name in backend_names() if why_unavailable(name) is None]


@lru_cache(maxsize=1)
def _plugins() -> dict[str, Factory]:
    from importlib import metadata  # slow to import, and built-in backends never need it

    return {
        entry.name: lambda entry=entry: entry.load()()  # type: ignore[misc]
        for distribution in metadata.distributions()
        for entry in distribution.entry_points
        if entry.group == ENTRY_POINT_GROUP
    }
