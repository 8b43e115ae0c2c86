"""`load`: from a network or a model file to a Model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .core.arguments import as_flag
from .core.errors import ArgumentError, Error, MissingExtraError, SizeLimitError, UnreadableModelError
from .core.tensor_info import TensorInfo
from .graph.model import NetworkModel
from .graph.network import Network
from .graph.placement import sort_backends
from .models.profile import Profile
from .models.protocol import Model
from .onnx.heads import import_onnx


def load(
    source: Any,
    backends: Sequence[str] | None = None,
    *,
    threads: int = 1,
    inputs: Any = None,
    outputs: Any = None,
    int8: bool = False,
    optimize: bool = True,
    profile: bool = False,
    mode: str = "accurate",
    signature: str | None = None,
) -> Model:
    """Make a Network, an .onnx file or a .tflite file ready to run.

    Each layer goes to the first of `backends` that takes it; the default is the cpu backend alone. An ONNX
    model that is no head of ours runs in ONNX Runtime with our operators, unless `optimize` is false.
    With `int8` a file's linear layers and attention may compute in 8 bits; a head has none, and loads as it is.
    `inputs` and `outputs` cut a head out of an ONNX model, as in `import_onnx`. `optimize` and
    `profile` apply to networks and ONNX, and `mode` to TFLite. So does `signature`, the key of the one
    that the model's `inputs` and `outputs` are to describe.
    """
    int8 = as_flag(int8, "int8")
    suffix = Path(source).suffix.lower() if isinstance(source, (str, os.PathLike)) else None
    if suffix != ".onnx":
        _refuse("an .onnx file", inputs=inputs is not None, outputs=outputs is not None)
    if suffix not in (".onnx", ".tflite"):
        _refuse("an .onnx or .tflite file", int8=int8)
    if int8 and not optimize:
        raise ArgumentError("int8 rewrites the model, which optimize=False forbids; leave one of them out")
    if suffix == ".tflite":
        _refuse("a network or an .onnx file", optimize=not optimize, profile=profile)
        skipped = _skipped_backends(backends, "a .tflite file")
        from .tflite.model import TfliteModel

        return _noting(skipped, TfliteModel(source, mode=mode, int8=int8, threads=threads, signature=signature))

    _refuse("a .tflite file", mode=mode != "accurate", signature=signature is not None)
    if suffix == ".onnx":
        try:
            source = import_onnx(source, inputs=inputs, outputs=outputs)
        except (UnreadableModelError, SizeLimitError):
            raise
        except ArgumentError as not_a_head:
            if inputs is not None or outputs is not None or profile:
                raise
            return _load_whole(source, backends, not_a_head, threads=threads, optimize=optimize, int8=int8)
    elif not isinstance(source, Network):
        given = f"an object of type {type(source).__name__}" if suffix is None else repr(os.fspath(source))
        raise ArgumentError(f"cannot load {given}; pass a Network, or a path that ends in .onnx or .tflite")
    return NetworkModel(source, backends, threads=threads, optimize=optimize, profile=profile)


def _load_whole(path: Any, backends: Sequence[str] | None, not_a_head: Error, **options: Any) -> Model:
    """Where ONNX Runtime cannot run the model either, the error gives both reasons."""
    from .onnx.model import OnnxModel

    try:
        skipped = _skipped_backends(backends, "a whole ONNX model")
        return _noting(skipped, OnnxModel.open(path, **options))
    except (ArgumentError, MissingExtraError) as error:
        raise ArgumentError(f"{not_a_head}. Nor does it load whole: {error}") from error


def _skipped_backends(backends: Sequence[str] | None, what: str) -> list[str]:
    if backends is None:
        return []
    usable, skipped = sort_backends(backends)
    if "cpu" not in usable:
        raise ArgumentError(f'{what} runs on the cpu backend; add "cpu" to backends, {backends!r}')
    return skipped + [f"{name}: {what} runs on the cpu backend" for name in usable[: usable.index("cpu")]]


def _noting(skipped: Sequence[str], model: Model) -> Model:
    return _WithSkippedBackends(model, skipped) if skipped else model


class _WithSkippedBackends:
    """A model whose `explain` starts as a network's does."""

    def __init__(self, model: Model, skipped: Sequence[str]) -> None:
        self._model, self._skipped = model, skipped

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return self._model.inputs

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return self._model.outputs

    def run(self, inputs: Any) -> dict[str, Any]:
        return self._model.run(inputs)

    def explain(self) -> str:
        return "\n".join([*(f"skipped backend {line}" for line in self._skipped), self._model.explain()])

    def profile(self) -> Profile:
        return self._model.profile()


def _refuse(applies_to: str, **used: bool) -> None:
    for option, is_used in used.items():
        if is_used:
            raise ArgumentError(f"{option} applies only to {applies_to}; leave it out")
