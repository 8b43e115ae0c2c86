"""Our library of custom operators, and sessions that have it."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..core.errors import BackendError, reported
from ..support.extras import import_extra, library_path

DOMAIN, VERSION = "edgesoftmax.onnxruntime", 3
MAX_RANK = 12  # of a tensor that our attention takes
RUNTIME_ERRORS = (Exception,)  # its exceptions share no other base
_FATAL = 4  # a log level: every lesser error also arrives as an exception


def onnxruntime_path() -> str:
    """The shared library of our operators, for `SessionOptions.register_custom_ops_library`."""
    return library_path("edgesoftmax_onnxruntime", "the operators are not built")


def import_runtime() -> ModuleType:
    return import_extra("onnxruntime", "onnxruntime", "running a whole ONNX model")


def describe_runtime() -> str:
    return f"ONNX Runtime {import_runtime().__version__}"


def new_session(model: bytes | str, threads: int) -> Any:
    """A session of the model's bytes or path, on the CPU. Its threads rest between runs."""
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with reported(BackendError, "our operators did not load", RUNTIME_ERRORS):
        options.register_custom_ops_library(onnxruntime_path())
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
