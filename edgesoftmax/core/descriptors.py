"""What to compute, apart from the values: the input of planning."""

from __future__ import annotations

from dataclasses import dataclass

from .tensor_info import TensorInfo

MODES = ("accurate", "tflite")


@dataclass(frozen=True)
class Descriptor:
    """An operation's attributes: frozen and hashable. A backend declines the kinds that it does not know."""


@dataclass(frozen=True)
class DenseDescriptor(Descriptor):
    """An operation on `z = beta * x` whose rows span `axes`: rising, and counted from the front."""

    axes: tuple[int, ...]
    beta: float = 1.0


@dataclass(frozen=True)
class SoftmaxDescriptor(DenseDescriptor):
    """Softmax, or with `log` log-softmax. One input and one output."""

    log: bool = False
    mode: str = "accurate"


@dataclass(frozen=True)
class LogSumExpDescriptor(DenseDescriptor):
    """One value for each row. The output's TensorInfo shows whether the axes are kept."""


@dataclass(frozen=True)
class TopKDescriptor(DenseDescriptor):
    """The `k` best entries along one axis. The outputs are their probabilities and their indices."""

    k: int = 1
    log: bool = False


@dataclass(frozen=True)
class SoftmaxGradDescriptor(DenseDescriptor):
    """The gradient of softmax or log-softmax. The inputs are the output's gradient and the forward input."""

    log: bool = False


@dataclass(frozen=True)
class Operation:
    """All that a backend needs to decide on a job and prepare it.

    Only dimensions before the rows' first axis may be None.
    """

    descriptor: Descriptor
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    threads: int = 1
