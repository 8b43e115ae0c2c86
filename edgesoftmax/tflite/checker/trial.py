"""What a runtime is given to run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...core.arrays import HostArray


class Tensor(NamedTuple):
    """Quantization is as the model has it: none, one scale, or one for each channel."""

    name: str
    values: HostArray
    scales: Sequence[float] = ()
    zero_points: Sequence[int] = ()
    channel_axis: int = 0


class Trial(NamedTuple):
    """The outputs hold wrong values to start with, so that what a kernel leaves unwritten shows."""

    model: bytes
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    mirrored: bool = False  # whether to run it once more, with every row of every tensor mirrored
    extra_seconds: float = 0  # on top of the time limit
