"""`accelerate`: making a whole model use our kernels."""

from __future__ import annotations

import os
from pathlib import Path

from .core.errors import ArgumentError
from .models.report import Report
from .support.extras import import_extra
from .support.outputs import ONNX, check_outputs


def accelerate(
    source: str | os.PathLike[str], target: str | os.PathLike[str] | None = None, *, int8: bool = False
) -> Report:
    """Write the .onnx model `source` to `target`, with our operators in the place of its attention and softmax.

    ONNX Runtime runs the result once it has the library at `onnxruntime_path()`. A .tflite model needs no
    rewriting and takes no `target`: the report says what our delegate does with it.
    """
    check_paths(source, target)
    if target is None:
        if int8:
            raise ArgumentError("int8 applies only to an .onnx file; leave it out")
        from .tflite.decisions import report_on

        return report_on(source)
    from .onnx.rewrite.context import Choices
    from .onnx.saving import rewrite_file

    return rewrite_file(source, target, Choices(int8))


def check_paths(source: str | os.PathLike[str], target: str | os.PathLike[str] | None) -> None:
    for name, path in {"source": source, "target": "" if target is None else target}.items():
        if not isinstance(path, (str, os.PathLike)):
            raise ArgumentError(f"{name} must be the name of a file, not of type {type(path).__name__}")
    suffix = Path(source).suffix.lower()
    if suffix == ".tflite":
        if target is not None:
            raise ArgumentError("a .tflite model needs no rewriting, since the delegate fuses it; leave target out")
        return
    if suffix != ".onnx":
        raise ArgumentError(f"cannot accelerate {os.fspath(source)!r}; give a source that ends in .onnx or .tflite")
    if target is None:
        raise ArgumentError("an .onnx model is rewritten; give a target, the file to write")
    if Path(target).suffix.lower() == ".tflite":
        raise ArgumentError(f"the target is an ONNX model too; give it another name than {os.fspath(target)!r}")
    check_outputs([(target, ONNX)], [source])
    import_extra("onnx_ir", "onnxruntime", "rewriting an ONNX model")
