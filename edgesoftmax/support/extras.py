"""Optional dependencies and compiled libraries, found only when used."""

from __future__ import annotations

import importlib
from types import ModuleType

from ..core.errors import BackendError, missing_extra


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it for `purpose`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra, purpose, error) from error


def library_path(name: str, if_missing: str) -> str:
    """Where our shared library `name` is. `if_missing` starts the error in a checkout that is not built."""
    try:
        import _edgesoftmax
    except ImportError as error:
        raise BackendError(f"{if_missing} ({error}); in the edgesoftmax checkout, run: pip install .") from error
    return str(_edgesoftmax.library_path(name))
