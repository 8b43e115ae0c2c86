"""Giving each sample to the ONNX models whose inputs it fits."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..core.errors import ArgumentError
from ..core.tensor_info import TensorInfo, shape_fits
from ..formats.tensor_files import list_names
from .settings import Sample


def share_out(
    samples: Mapping[int, Sample], models: Mapping[str, Mapping[str, TensorInfo]]
) -> dict[str, dict[int, Sample]]:
    """Each model's samples, without the arrays that it does not take.

    A sample for a decoder with a cache also has the inputs of the decoder without one, but is not meant for it.
    """
    shares: dict[str, dict[int, Sample]] = {name: {} for name in models}
    for number, sample in samples.items():
        misfits = {name: _misfit(sample, inputs) for name, inputs in models.items()}
        fitting = {name: models[name].keys() for name, misfit in misfits.items() if not misfit}
        if not fitting:
            reasons = "; ".join(f"{name} {misfit}" for name, misfit in misfits.items())
            raise ArgumentError(f"sample {number} does not fit: {reasons}")
        for name, inputs in fitting.items():
            if not any(inputs < others for others in fitting.values()):
                shares[name][number] = {key: sample[key] for key in inputs}
    return shares


def _misfit(sample: Sample, inputs: Mapping[str, TensorInfo]) -> str:
    if missing := [name for name in inputs if name not in sample]:
        return f"also takes {list_names(missing)}"
    for name, info in inputs.items():
        shape = tuple(np.shape(sample[name]))
        if info.shape and not shape_fits(shape, info.shape):  # an unknown rank shows as ()
            return f"takes {name!r} in the shape {info.shape}, not {shape}"
    return ""
