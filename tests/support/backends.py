"""The cpu backend once for each instruction set, so that one process can test them all."""

import os
from contextlib import contextmanager
from unittest import mock

from edgesoftmax.backends import get_backend, registry
from edgesoftmax.backends.cpu.library import supported_isas

# EDGESOFTMAX_ISA narrows a run to one instruction set.
ISAS = [os.environ["EDGESOFTMAX_ISA"]] if os.environ.get("EDGESOFTMAX_ISA") else supported_isas()
CPU_BACKENDS = [f"cpu-{isa}" for isa in ISAS]
HOST_BACKENDS = ["reference", *CPU_BACKENDS]


class PinnedCpuBackend:
    """Plans as the cpu backend does under EDGESOFTMAX_ISA. Its own name keeps its plans apart in the cache."""

    def __init__(self, isa):
        self._isa, self._backend = isa, get_backend("cpu")

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def create_workload(self, operation):
        before = os.environ.get("EDGESOFTMAX_ISA")
        os.environ["EDGESOFTMAX_ISA"] = self._isa
        try:
            return self._backend.create_workload(operation)
        finally:
            if before is None:
                del os.environ["EDGESOFTMAX_ISA"]
            else:
                os.environ["EDGESOFTMAX_ISA"] = before


@contextmanager
def pinned_backends():
    """Within this, `backend=` takes the names in CPU_BACKENDS."""
    factories = {name: lambda isa=isa: PinnedCpuBackend(isa) for name, isa in zip(CPU_BACKENDS, ISAS)}
    with mock.patch.dict(registry._factories, factories):
        yield
