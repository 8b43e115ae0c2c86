"""Each form of a model in its engine, called as that engine's users call it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import edgesoftmax as es
from edgesoftmax.support.quiet import stderr_discarded
from edgesoftmax.tflite.interpreter import import_interpreter

from .catalog import TFLITE_FILE, Model

# From the inputs to the first output, as reals.
Run = Callable[[Mapping[str, Any]], Any]

# ONNX Runtime's SkipLayerNormalization can be slower than the nodes that it replaces.
_DOUBTFUL_FUSION = "SkipLayerNormFusion"


def start(model: Model, home: Path, form: str, threads: int = 1) -> Run:
    """With the engine's default settings."""
    if form.startswith("tflite"):
        source, _, way = form.partition("+")
        return _litert(home / source / TFLITE_FILE, threads, way)
    if form.startswith("openvino"):
        return _openvino(home / form / "model.xml", threads)
    if form == "ctranslate2":
        return _ctranslate2(home / form, threads)
    return _onnxruntime(home / form / model.file, threads)


def start_each_way(model: Model, home: Path, form: str) -> list[Run]:
    """On one thread, with every setting that may be a peer's quickest. We get only the default."""
    runs = [start(model, home, form)]
    if "+" not in form and (home / form / model.file).exists():
        runs.append(_onnxruntime(home / form / model.file, 1, disabled_optimizers=[_DOUBTFUL_FUSION]))
    return runs


def session_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads slow the next contestant
    options.register_custom_ops_library(es.onnxruntime_path())
    return options


def new_session(path: Path, threads: int, **settings: Any) -> Any:
    return onnxruntime.InferenceSession(path, session_options(threads), ["CPUExecutionProvider"], **settings)


def _onnxruntime(path: Path, threads: int, **settings: Any) -> Run:
    session = new_session(path, threads, **settings)
    return lambda inputs: session.run(None, inputs)[0]


def _litert(path: Path, threads: int, way: str) -> Run:
    tflite = import_interpreter()
    delegates = [tflite.load_delegate(es.delegate_path(), {"int8": way == "int8"})] if way else []
    interpreter = tflite.Interpreter(str(path), experimental_delegates=delegates, num_threads=threads)
    with stderr_discarded():
        interpreter.allocate_tensors()
    sources, (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = result["quantization"]

    def run(inputs: Mapping[str, Any]) -> Any:
        for source, x in zip(sources, inputs.values()):
            if source["quantization"][0]:
                x = es.quantize(x, source["dtype"], *source["quantization"]).data
            interpreter.set_tensor(source["index"], x.astype(source["dtype"], copy=False))
        interpreter.invoke()
        return (interpreter.get_tensor(result["index"]).astype(np.float32) - zero_point) * (scale or 1)

    return run


def _openvino(path: Path, threads: int) -> Run:
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": threads})
    return lambda inputs: compiled(inputs)[0]


def _ctranslate2(folder: Path, threads: int) -> Run:
    import ctranslate2

    encoder = ctranslate2.Encoder(str(folder), compute_type="int8", intra_threads=threads)
    return lambda inputs: np.array(encoder.forward_batch(inputs["input_ids"].tolist()).last_hidden_state)
