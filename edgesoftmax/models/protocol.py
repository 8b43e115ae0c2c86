"""What `load` returns, whatever the source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from ..core.tensor_info import TensorInfo
from .profile import Profile


class Model(Protocol):
    """A loaded network or model file. Several threads may run one model."""

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        """What the model takes, by name."""

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        """What the model gives, by name."""

    def run(self, inputs: Any) -> dict[str, Any]:
        """Map input names to values, or pass the one value of a one-input model. Returns outputs by name."""

    def explain(self) -> str:
        """Say what runs where, and why."""

    def profile(self) -> Profile:
        """Each layer's times so far. Only a network that was loaded with `profile=True` keeps them."""
