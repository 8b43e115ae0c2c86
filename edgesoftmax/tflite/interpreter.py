"""Whichever TFLite interpreter is installed."""

from __future__ import annotations

import importlib.util
from types import ModuleType

from ..core.extras import import_extra

_PACKAGES = ("ai_edge_litert", "tflite_runtime")


def import_interpreter() -> ModuleType:
    """The module with `Interpreter`, `load_delegate` and `OpResolverType`: LiteRT's, or else tflite-runtime's."""
    return import_extra(f"{_package()}.interpreter", "tflite", "running a TFLite model")


def describe_interpreter() -> str:
    """Its package and version, such as "ai-edge-litert 2.4.1"."""
    import_interpreter()
    name = _package()  # ask the package itself: nightly and board builds have no distribution of this name
    return f"{name.replace('_', '-')} {getattr(importlib.import_module(name), '__version__', '(unknown version)')}"


def _package() -> str:
    return next(filter(importlib.util.find_spec, _PACKAGES), _PACKAGES[0])
