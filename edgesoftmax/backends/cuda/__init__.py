"""The cuda backend. Importing this package, or its `support` rules, needs no GPU and no CUDA build."""

from __future__ import annotations

from importlib.util import find_spec

from ...core.errors import BackendError
from ..protocols import Backend


def create_backend() -> Backend:
    """Raises BackendError, saying whether the build, the driver or the device is missing."""
    if find_spec("_edgesoftmax") is None or find_spec("_edgesoftmax.cuda_ffi") is None:
        raise BackendError(
            "the cuda backend is not built; in the edgesoftmax checkout, run: EDGESOFTMAX_CUDA=ON pip install ."
        )
    from .backend import CudaBackend

    return CudaBackend()
