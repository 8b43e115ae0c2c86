"""`accelerate`: making a whole model use our kernels, and proving the result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import ArgumentError
from ..models.report import Report
from ..support.extras import import_extra
from ..support.outputs import ONNX, check_outputs, is_stream
from .samples import share_out
from .settings import Sample, as_settings

MAX_ERROR = 0.1


def accelerate(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str] | None = None,
    *,
    int8: bool = False,
    samples: Sample | Sequence[Sample] | None = None,
    max_error: float = MAX_ERROR,
    threads: int = 1,
) -> Report:
    """Write the .onnx model `source`, or an export's folder, to `target`, with our operators in it.

    ONNX Runtime runs the result once it has the library at `onnxruntime_path()`. A .tflite model needs no
    rewriting and takes no `target`: the report says what our delegate does with it.

    With `int8`, linear layers and attention may compute in 8 bits. `samples` is a dict of inputs, or a list of them.
    The result is then compared with the source and timed on `threads`, and the most harmful layers stay in float until
    the relative error is within `max_error`. For a .tflite model, the report warns instead.
    """
    check_paths(source, target)
    settings = as_settings(int8, samples, max_error, threads)
    if target is None:
        from .tflite_file import report_on_file

        return report_on_file(source, settings)

    from ..onnx.model import inputs_of
    from .folders import accelerate_folder
    from .onnx_file import accelerate_file

    if os.path.isdir(source):
        return accelerate_folder(Path(source), Path(target), settings)
    if settings.samples:
        if is_stream(Path(target)):
            raise ArgumentError("checking the samples needs to load the target; give it a file's name")
        (share,) = share_out(settings.samples, {os.fspath(source): inputs_of(source)}).values()
        settings = settings._replace(samples=share)
    return accelerate_file(source, target, settings)


def check_paths(source: str | os.PathLike[str], target: str | os.PathLike[str] | None) -> None:
    for name, path in {"source": source, "target": "" if target is None else target}.items():
        if not isinstance(path, (str, os.PathLike)):
            raise ArgumentError(f"{name} must be the name of a file, not of type {type(path).__name__}")
    suffix = Path(source).suffix.lower()
    if os.path.isdir(source):
        if not target or is_stream(Path(target)) or Path(target).suffix.lower() in (".onnx", ".tflite"):
            raise ArgumentError("the source is a folder; give a target, the folder to write")
    elif suffix == ".tflite":
        if target is not None:
            raise ArgumentError("a .tflite model needs no rewriting, since the delegate fuses it; leave target out")
        return
    elif suffix != ".onnx":
        raise ArgumentError(
            f"cannot accelerate {os.fspath(source)!r}; give a source that ends in .onnx or .tflite, "
            "or the folder of an ONNX export"
        )
    elif target is None:
        raise ArgumentError("an .onnx model is rewritten; give a target, the file to write")
    elif Path(target).suffix.lower() == ".tflite":
        raise ArgumentError(f"the target is an ONNX model too; give it another name than {os.fspath(target)!r}")
    else:
        check_outputs([(target, ONNX)], [source])
    import_extra("onnx_ir", "onnxruntime", "rewriting an ONNX model")
