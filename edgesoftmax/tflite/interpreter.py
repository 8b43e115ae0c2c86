"""Whichever TFLite interpreter is installed."""

from __future__ import annotations

import importlib.metadata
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
    name = _package().replace("_", "-")
    return f"{name} {importlib.metadata.version(name)}"


def _package() -> str:
    return next(filter(importlib.util.find_spec, _PACKAGES), _PACKAGES[0])
