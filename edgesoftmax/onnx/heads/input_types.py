"""The types of the tensors where a head starts, which models often leave undeclared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import onnx_ir as ir

from ...core.errors import ArgumentError
from ...core.tensor_info import TensorInfo
from ...graph.sizes import fixed
from ...graph.structure import blaming
from ..dtypes import dtype_of
from ..model_file import ModelFile
from ..shapes.facts import Facts, declared_shape


def input_infos(
    file: ModelFile, starts: Iterable[ir.Value], given: Mapping[Any, Any]
) -> Iterator[tuple[ir.Value, TensorInfo]]:
    """From the shapes and TensorInfos that are `given` by name, the model's declarations, or else its facts."""
    facts = cache(lambda: Facts(file, trusts_defaults=True))
    for value in starts:
        choice = given.get(value.name)
        if isinstance(choice, TensorInfo):
            yield value, choice
            continue
        code = value.type.dtype if isinstance(value.type, ir.TensorType) else None
        shape = declared_shape(value) if choice is None else choice
        if not code or shape is None:
            inferred = facts().shapes.get(value)
            shape = tuple(map(fixed, inferred)) if shape is None and inferred is not None else shape
        with blaming("input", str(value.name)):
            info = _info(value.name, code or facts().types.get(value), shape, given)
        yield value, info


def _info(name: Any, code: int | None, shape: Any, given: Mapping[Any, Any]) -> TensorInfo:
    if code is None or shape is None:
        others = "".join(f", {other!r}: {choice!r}" for other, choice in given.items() if other != name)
        example = f'inputs={{{name!r}: TensorInfo((None, 10), "float32"){others}}}'
        raise ArgumentError(f"the model does not tell its type and rank; give them, as in {example}")
    return TensorInfo(shape, dtype_of(code))
