"""The backend itself, and the checks that it can run here."""

from __future__ import annotations

from ...core.errors import BackendError
from .device import CudaDevice
from .groups import groups_of_index, groups_of_offsets, groups_on_device
from .library import check, current_device, describe, ffi, lib, text
from .support import CudaSupport

OLDEST_CAPABILITY = (7, 5)


class CudaBackend(CudaSupport):
    name = "cuda"
    groups_of_index = staticmethod(groups_of_index)
    groups_of_offsets = staticmethod(groups_of_offsets)
    groups_on_device = staticmethod(groups_on_device)

    def __init__(self) -> None:
        self._runtime = _require_driver()
        _require_device()
        self.device = CudaDevice()

    def describe(self) -> str:
        gpu = describe(current_device())
        return f"{text(gpu.name)}, sm_{gpu.major}{gpu.minor}, {gpu.memory / 2**30:.1f} GiB, CUDA {self._runtime}"


def _require_driver() -> str:
    """Returns the version of CUDA that the library was built with."""
    versions = ffi.new("int[2]")
    check(lib.es_cuda_versions(versions, versions + 1), "to ask for the driver")
    driver, runtime = (f"{version // 1000}.{version % 1000 // 10}" for version in versions)
    if versions[0] == 0:
        raise BackendError("the cuda backend is built, but there is no NVIDIA driver; install one")
    if versions[0] // 1000 < versions[1] // 1000:
        raise BackendError(
            f"the cuda backend was built with CUDA {runtime}, but the driver supports only {driver}; "
            "update the driver, or rebuild with its CUDA"
        )
    return runtime


def _require_device() -> None:
    try:
        gpu = describe(current_device())
    except BackendError as error:
        raise BackendError(f"the cuda backend found a driver, but no usable device; {error}") from error
    if (gpu.major, gpu.minor) < OLDEST_CAPABILITY:
        raise BackendError(
            f"the cuda backend needs a device of sm_75 or later, but {text(gpu.name)} is sm_{gpu.major}{gpu.minor}"
        )
