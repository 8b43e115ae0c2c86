"""Networks from and to ONNX. The onnx packages are imported only when one of these is called."""

from __future__ import annotations

import os
from typing import Any

from ...core.errors import ArgumentError
from ...graph.network import Network, graph_of
from ...support.extras import import_extra
from ...support.files import replacing
from ...support.memory import release_garbage_of
from ...support.outputs import ONNX

__all__ = ["export_onnx", "import_onnx"]


def import_onnx(source: Any, *, inputs: Any = None, outputs: Any = None) -> Network:
    """Read a path, or an `onnx.ModelProto`, as a Network.

    `inputs` and `outputs` are lists of tensor names that cut a head out of a larger model. `inputs`
    may instead map each name to a shape or a TensorInfo, where the model leaves those open.
    """
    import_extra("onnx_ir", "onnx", "reading ONNX")
    from ..model_file import ModelFile
    from .importer import import_network

    network = import_network(ModelFile.open(source), inputs, outputs)
    if isinstance(source, (str, os.PathLike)):
        release_garbage_of(source)  # the file's graph has circles, and holds its own copy of the weights
    return network


def export_onnx(network: Network, path: str | os.PathLike[str]) -> None:
    """Write `network` as an ONNX file, which loads back to the same results."""
    if not isinstance(path, (str, os.PathLike)):
        raise ArgumentError(f"path must be the name of a file, not of type {type(path).__name__}")
    import_extra("onnx_ir", "onnx", "writing ONNX")
    from .exporter import export_model

    content = export_model(graph_of(network)).SerializeToString()
    with replacing(path, ONNX) as file:
        file.write(content)
