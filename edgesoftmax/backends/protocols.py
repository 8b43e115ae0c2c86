"""The three things that a backend supplies: itself, its workloads and, off the host, its device."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from ..core.arrays import Array
from ..core.dtypes import DType
from ..descriptors.operation import Operation

DirectCall = Callable[[tuple[Any, ...], Any, Any], Any]
"""Takes a call's values, `out` and `mask`, whatever they are. Returns the result, or None having written nothing."""


class Workload(Protocol):
    """One prepared operation. It never changes, so threads may share it.

    The arrays match the operation's TensorInfos and are not empty. On the host they
    are C-contiguous; on a device they come from its `empty` or `view`, with any
    strides. An output is either an input's very buffer or apart from every input.
    `mask` is boolean and has the input's rank; a dimension of size 1 broadcasts,
    and its strides may be anything. The same holds for the shape of a bias.
    """

    @property
    def kernel(self) -> str:
        """The name of the code that runs."""

    def run(
        self, inputs: Sequence[Array], outputs: Sequence[Array], mask: Array | None = None, stream: Any = None
    ) -> None:
        """Compute `outputs` from `inputs`."""

    def bind(
        self, inputs: Sequence[Array], outputs: Sequence[Array], mask: Array | None = None, stream: Any = None
    ) -> Callable[[], object]:
        """A call that runs on these arrays and keeps them alive. Subclasses inherit this one."""
        return partial(self.run, inputs, outputs, mask, stream)


class DirectWorkload(Workload):
    """A workload that can check a caller's arrays by itself, at less cost than a plan."""

    @abstractmethod
    def direct_call(self, any_shape: bool) -> DirectCall | None:
        """A call for the planned shapes or, with `any_shape`, for all of their rank. None if it cannot offer that."""


class Device(Protocol):
    """Memory that is not the host's. Its arrays have `shape`, `dtype`, `reshape` and the DLPack methods.

    `reshape` never copies: it takes a C-contiguous array, or adds and drops dimensions of size 1.
    """

    @property
    def name(self) -> str:
        """Such as "cuda"."""

    def empty(self, shape: tuple[int, ...], dtype: DType, stream: Any = None) -> Array:
        """A new C-contiguous array on the device."""

    def view(self, array: Array, stream: Any = None) -> Array:
        """Borrow another library's device array, made safe to use on `stream`."""

    def copy(self, source: Array, destination: Array, stream: Any = None) -> None:
        """Copy between arrays of one shape and type; either may be a NumPy array.

        A copy to or from the host is complete on return.
        """

    def check_out(self, out: Array, inputs: Sequence[Array], mask: Array | None) -> None:
        """Raise ArgumentError unless a workload may write to `out` while it reads the others. All are views."""


class Backend(Protocol):
    """Turns operations into workloads. Its factory raises BackendError where it cannot run at all.

    It may also have `capabilities`, names such as "bias". It is offered no operation that needs one which it lacks.
    """

    @property
    def name(self) -> str:
        """The name that `backend=` selects."""

    @property
    def device(self) -> Device | None:
        """Where its workloads' arrays live; None for NumPy arrays on the host."""

    def describe(self) -> str:
        """One line on what it runs on."""

    def why_unsupported(self, operation: Operation) -> str | None:
        """The reason that a user sees, or None if `create_workload` takes this operation."""

    def create_workload(self, operation: Operation) -> Workload:
        """Do all the work that does not depend on the values."""


def why_declined(backend: Backend, operation: Operation) -> str | None:
    if lacking := operation.capabilities.difference(getattr(backend, "capabilities", ())):
        return f"it takes no {' or '.join(sorted(lacking)).replace('_', ' ')} for {operation.descriptor.name}"
    return backend.why_unsupported(operation)
