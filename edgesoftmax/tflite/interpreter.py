"""Whichever TFLite interpreter is installed."""

from __future__ import annotations

import importlib.util
import re
import sys
from types import ModuleType
from typing import Any, NamedTuple

from ..core.errors import BackendError
from ..support.extras import import_extra
from .delegate import delegate_path

_PACKAGES = ("ai_edge_litert", "tflite_runtime")
_OLDEST_ON_32_BITS = (2, 13)  # before it, the delegate's arguments lie elsewhere: see replace_nodes.c


class DelegateOptions(NamedTuple):
    mode: str = "accurate"
    int8: bool = False


class InterpreterNode(NamedTuple):
    position: int
    operator: str
    inputs: list[int]
    outputs: list[int]


def import_interpreter() -> ModuleType:
    """The module with `Interpreter`, `load_delegate` and `OpResolverType`: LiteRT's, or else tflite-runtime's."""
    return import_extra(f"{_package()}.interpreter", "tflite", "running a TFLite model")


def describe_interpreter() -> str:
    """Its package and version, such as "ai-edge-litert 2.4.1"."""
    import_interpreter()
    name = _package()  # ask the package itself: nightly and board builds have no distribution of this name
    return f"{name.replace('_', '-')} {getattr(importlib.import_module(name), '__version__', '(unknown version)')}"


def new_interpreter(content: bytes, options: DelegateOptions | None, threads: int = 1, **others: str) -> Any:
    """An interpreter of the model with our delegate, if there are `options`. XNNPACK joins when it allocates."""
    tflite = import_interpreter()
    _refuse_unusable_version()
    if options is None:
        return tflite.Interpreter(model_content=content, num_threads=threads)
    try:
        delegate = tflite.load_delegate(delegate_path(), {**options._asdict(), **others})
    except (ValueError, OSError) as error:
        raise BackendError(f"the delegate did not load: {' '.join(str(error).split())}") from error
    return tflite.Interpreter(model_content=content, experimental_delegates=[delegate], num_threads=threads)


def list_nodes(interpreter: Any) -> list[InterpreterNode]:
    """Those of the main graph, followed by a DELEGATE for each partition that a delegate has taken."""
    native = interpreter._interpreter  # no public method lists the nodes
    return [
        InterpreterNode(index, native.NodeName(index), list(native.NodeInputs(index)), list(native.NodeOutputs(index)))
        for index in range(native.NumNodes())
    ]


def loads_with_each_resolver(content: bytes) -> bool:
    """Whether an interpreter is installed, and both its default and its reference kernels know the operators."""
    try:
        tflite = import_interpreter()
        for resolver in tflite.OpResolverType.BUILTIN, tflite.OpResolverType.BUILTIN_REF:
            tflite.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    except (ImportError, ValueError):
        return False
    return True


def _refuse_unusable_version() -> None:
    name = describe_interpreter()
    if name in ("ai-edge-litert 1.1.0", "ai-edge-litert 1.1.1"):
        raise BackendError(f'{name} fails when it is given a number of threads; pip install "ai-edge-litert>=1.1.2"')
    version = re.match(r"tflite-runtime (\d+)\.(\d+)", name)
    if sys.maxsize < 2**32 and version and tuple(map(int, version.groups())) < _OLDEST_ON_32_BITS:
        raise BackendError(f'{name} is too old for the delegate on a 32-bit system; pip install "tflite-runtime>=2.13"')


def _package() -> str:
    return next(filter(importlib.util.find_spec, _PACKAGES), _PACKAGES[0])
