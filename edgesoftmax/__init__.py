"""A quantized, embedded inference runtime for the softmax family and the layers of a transformer."""

from __future__ import annotations

import importlib as _importlib

from .core.version import __version__ as __version__

TYPE_CHECKING = False  # importing typing would delay the command line's handling of Ctrl-C
if TYPE_CHECKING:
    from .accelerating import accelerate
    from .backends.registry import available_backends
    from .core.errors import ArgumentError, BackendError, Error
    from .core.qtensor import QTensor
    from .core.sparse import CooTensor, CsrTensor
    from .core.tensor_info import TensorInfo
    from .formats.vespa import to_vespa
    from .graph.network import Network
    from .loading import load
    from .models.protocol import Model
    from .onnx.heads import export_onnx, import_onnx
    from .onnx.session import onnxruntime_path
    from .ops.attention import attention
    from .ops.dense import cross_entropy, log_softmax, log_softmax_grad, logsumexp, softmax, softmax_grad, top_k
    from .ops.linear import linear
    from .ops.norms import layer_norm, rms_norm
    from .ops.quantize import quantize
    from .ops.sampling import sample
    from .ops.scatter import (
        scatter_log_softmax,
        scatter_log_softmax_grad,
        scatter_logsumexp,
        scatter_softmax,
        scatter_softmax_grad,
    )
    from .ops.segment import segment_log_softmax, segment_softmax
    from .ops.sparse import sparse_log_softmax, sparse_softmax
    from .ops.weights import Weights
    from .runtime.plan import Plan
    from .runtime.planning import plan
    from .tflite.delegate import delegate_path

# Imported on first use, so that a board pays only for what it calls, and the command line starts at once.
_LAZY = {
    "backends.registry": ("available_backends",),
    "core.errors": ("ArgumentError", "BackendError", "Error"),
    "models.protocol": ("Model",),
    "core.qtensor": ("QTensor",),
    "ops.quantize": ("quantize",),
    "core.tensor_info": ("TensorInfo",),
    "ops.attention": ("attention",),
    "ops.dense": ("cross_entropy", "log_softmax", "log_softmax_grad", "logsumexp", "softmax", "softmax_grad", "top_k"),
    "ops.linear": ("linear",),
    "ops.norms": ("layer_norm", "rms_norm"),
    "ops.weights": ("Weights",),
    "runtime.planning": ("plan",),
    "runtime.plan": ("Plan",),
    "ops.sampling": ("sample",),
    "ops.scatter": (
        "scatter_softmax",
        "scatter_log_softmax",
        "scatter_logsumexp",
        "scatter_softmax_grad",
        "scatter_log_softmax_grad",
    ),
    "ops.segment": ("segment_softmax", "segment_log_softmax"),
    "ops.sparse": ("sparse_softmax", "sparse_log_softmax"),
    "core.sparse": ("CsrTensor", "CooTensor"),
    "graph.network": ("Network",),
    "onnx.heads": ("import_onnx", "export_onnx"),
    "formats.vespa": ("to_vespa",),
    "tflite.delegate": ("delegate_path",),
    "onnx.session": ("onnxruntime_path",),
    "loading": ("load",),
    "accelerating": ("accelerate",),
}

__all__ = [
    "ArgumentError",
    "BackendError",
    "CooTensor",
    "CsrTensor",
    "Error",
    "Model",
    "Network",
    "Plan",
    "QTensor",
    "TensorInfo",
    "Weights",
    "accelerate",
    "attention",
    "available_backends",
    "cross_entropy",
    "delegate_path",
    "export_onnx",
    "import_onnx",
    "layer_norm",
    "linear",
    "load",
    "log_softmax",
    "log_softmax_grad",
    "logsumexp",
    "onnxruntime_path",
    "plan",
    "quantize",
    "rms_norm",
    "sample",
    "scatter_log_softmax",
    "scatter_log_softmax_grad",
    "scatter_logsumexp",
    "scatter_softmax",
    "scatter_softmax_grad",
    "segment_log_softmax",
    "segment_softmax",
    "softmax",
    "softmax_grad",
    "sparse_log_softmax",
    "sparse_softmax",
    "to_vespa",
    "top_k",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Threads wait for each other here. Importing the core from different ends at once, they could deadlock.
        _importlib.import_module(".ops.dense", __name__)
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(_importlib.import_module(f".{module}", __name__), name)
        if name not in globals():  # that import may have added it as a submodule, such as `backends`
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


del TYPE_CHECKING
