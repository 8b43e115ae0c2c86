"""Our library of custom operators, and sessions that have it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

from ..core.arrays import HostArray
from ..core.errors import BackendError, reported
from ..support.extras import import_extra, library_path

DOMAIN, VERSION = "edgesoftmax.onnxruntime", 3
MAX_RANK = 12  # of a tensor that our attention takes
MAX_JOINED_LAYERS = 4  # in one EdgeLinear
RUNTIME_ERRORS = (Exception,)  # its exceptions share no other base
_FATAL = 4  # a log level: every lesser error also arrives as an exception


def onnxruntime_path() -> str:
    """The shared library of our operators, for `SessionOptions.register_custom_ops_library`."""
    return library_path("edgesoftmax_onnxruntime", "the operators are not built")


def import_runtime() -> ModuleType:
    return import_extra("onnxruntime", "onnxruntime", "running a whole ONNX model")


def describe_runtime() -> str:
    return f"ONNX Runtime {import_runtime().__version__}"


def new_session(
    model: bytes | str, threads: int, weights: Mapping[str, HostArray] | None = None, borrowed: Collection[str] = ()
) -> Any:
    """A session of the model's bytes or path, on the CPU. Its threads rest between runs.

    `weights` stand for external data. The session copies them, but for the `borrowed` ones.
    """
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = {name: runtime.OrtValue.ortvalue_from_numpy(array) for name, array in (weights or {}).items()}
    if values:
        options.add_external_initializers(list(values), list(values.values()))
    for name in borrowed:
        options.add_initializer(name, values[name])
    with reported(BackendError, "our operators did not load", RUNTIME_ERRORS):
        options.register_custom_ops_library(onnxruntime_path())
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    session.edgesoftmax_weights = values  # its options only point to them
    return session
