"""Show the version, the backends and the instruction set."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Callable
from functools import partial

import numpy as np

from ..backends.registry import backend_names, get_backend
from ..core.errors import Error
from ..core.version import __version__
from ..onnx.session import describe_runtime, onnxruntime_path
from ..tflite.delegate import delegate_path
from ..tflite.interpreter import describe_interpreter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def main(args: argparse.Namespace) -> int:
    print(
        f"edgesoftmax {__version__}, Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}"
    )
    sections: dict[str, dict[str, Callable[[], str]]] = {
        "backends": {name: partial(_describe_backend, name) for name in backend_names()},
        "TFLite": {"interpreter": describe_interpreter, "delegate": delegate_path},
        "ONNX": {"runtime": describe_runtime, "operators": onnxruntime_path},
    }
    for title, parts in sections.items():
        print(f"{title}:")
        for name, describe in parts.items():
            try:
                description = describe()
            except Error as error:
                description = f"unavailable: {error}"
            except Exception as error:  # another package's backend may raise anything
                description = f"broken: {type(error).__name__}: {error}"
            print(f"  {name:<12} {description}")
    return 0


def _describe_backend(name: str) -> str:
    return get_backend(name).describe()
