"""The libraries that we are timed against.

Each is a module here with `solve(problem)`, which returns its fastest call on one thread
and fixed buffers, or None where it lacks the operation. It is imported on first use.
"""

from __future__ import annotations

import importlib
from functools import lru_cache
from importlib import metadata

from ..problems import Call, Problem

LITERT, ONNX_RUNTIME, PYTORCH, NUMPY = "LiteRT", "ONNX Runtime", "PyTorch", "NumPy"

_MODULES = {LITERT: "litert", ONNX_RUNTIME: "onnx_runtime", PYTORCH: "pytorch", NUMPY: "plain_numpy"}


@lru_cache(maxsize=1)
def installed() -> dict[str, str]:
    """The version of each peer that is here, with whatever builds its models."""
    versions = {
        LITERT: _version("flatbuffers") and (_version("ai-edge-litert") or _version("tflite-runtime")),
        ONNX_RUNTIME: _version("onnx") and _version("onnxruntime"),
        PYTORCH: _version("torch"),
        NUMPY: _version("numpy"),
    }
    return {name: version for name, version in versions.items() if version}


def solve(name: str, problem: Problem) -> Call | None:
    if name not in installed():
        return None
    call: Call | None = importlib.import_module(f".{_MODULES[name]}", __name__).solve(problem)
    return call


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
