"""Optional dependencies, imported only when used."""

from __future__ import annotations

import importlib
from types import ModuleType

from .errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it for `purpose`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs {module} ({error}); in the edgesoftmax checkout, run: pip install ".[{extra}]"'
        ) from error
