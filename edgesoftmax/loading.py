"""`load`: from a network or a model file to a Model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .core.errors import ArgumentError
from .core.model import Model
from .formats.onnx import import_onnx
from .graph.model import NetworkModel
from .graph.network import Network
from .graph.placement import sort_backends


def load(
    source: Any,
    backends: Sequence[str] | None = None,
    *,
    threads: int = 1,
    inputs: Any = None,
    outputs: Any = None,
    optimize: bool = True,
    profile: bool = False,
    mode: str = "accurate",
) -> Model:
    """Make a Network, an .onnx file or a .tflite file ready to run.

    Each layer goes to the first of `backends` that takes it; the default is the cpu backend alone.
    `inputs` and `outputs` cut a head out of an ONNX model, as in `import_onnx`. `optimize` and
    `profile` apply to networks and ONNX, and `mode` to TFLite.
    """
    suffix = Path(source).suffix.lower() if isinstance(source, (str, os.PathLike)) else None
    if suffix != ".onnx":
        _refuse("an .onnx file", inputs=inputs is not None, outputs=outputs is not None)
    if suffix == ".tflite":
        _refuse("a network or an .onnx file", optimize=not optimize, profile=profile)
        if backends is not None and "cpu" not in sort_backends(backends)[0]:
            raise ArgumentError(f'a .tflite file runs on the cpu backend; add "cpu" to backends, {backends!r}')
        from .tflite.model import TfliteModel

        return TfliteModel(source, mode=mode, threads=threads)

    _refuse("a .tflite file", mode=mode != "accurate")
    if suffix == ".onnx":
        source = import_onnx(source, inputs=inputs, outputs=outputs)
    elif not isinstance(source, Network):
        given = f"a {type(source).__name__}" if suffix is None else repr(os.fspath(source))
        raise ArgumentError(f"cannot load {given}; pass a Network, or a path that ends in .onnx or .tflite")
    return NetworkModel(source, backends, threads=threads, optimize=optimize, profile=profile)


def _refuse(applies_to: str, **used: bool) -> None:
    for option, is_used in used.items():
        if is_used:
            raise ArgumentError(f"{option} applies only to {applies_to}; leave it out")
