"""Our TFLite delegate: where it is, and what it has done."""

from __future__ import annotations

from ..core.errors import BackendError


def delegate_path() -> str:
    """The delegate's shared library, for the interpreter's `load_delegate`."""
    try:
        import _edgesoftmax
    except ImportError as error:
        raise BackendError(
            f"the delegate is not built ({error}); in the edgesoftmax checkout, run: pip install ."
        ) from error
    return str(_edgesoftmax.library_path("edgesoftmax_delegate"))
