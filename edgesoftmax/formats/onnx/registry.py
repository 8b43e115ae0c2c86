"""Converters by operator and opset, and the node that each one is handed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx

from ...core.arrays import HostArray
from ...core.errors import ArgumentError, SizeLimitError
from ...graph.network import Network
from ...graph.structure import Tensor
from . import exact_numbers
from .model_file import ModelFile, domain_of

NEWEST_OPSET = 29  # the converters were checked against every version of their operators up to this one
MAX_FOLDED_ELEMENTS = 1024  # constant arithmetic is for shapes and factors
MAX_CONVERTED_ELEMENTS = 2**26  # of larger constants, such as masks, over all the nodes that copy one

_REQUIRED: Any = object()


@dataclass
class Budget:
    elements: int = MAX_CONVERTED_ELEMENTS


@dataclass(frozen=True)
class Node:
    """An ONNX node whose inputs are converted: each is a Tensor, a constant array, or None where left out."""

    proto: onnx.NodeProto
    values: list[Any]
    network: Network
    file: ModelFile
    budget: Budget

    @property
    def name(self) -> str:
        return name_of_node(self.proto)

    def value(self, position: int) -> Any:
        return self.values[position] if position < len(self.values) else None

    def tensor(self, position: int = 0) -> Tensor:
        value = self.value(position)
        if not isinstance(value, Tensor):
            raise ArgumentError(f"its input {position} must be a tensor that comes from the model's inputs")
        return value

    def constant(self, position: int) -> HostArray:
        """Sizes that vary are objects in the array."""
        value = self.value(position)
        if not isinstance(value, np.ndarray):
            raise ArgumentError(f"its input {position} must be a constant")
        return value

    def small(self, position: int) -> HostArray:
        value = self.constant(position)
        if max((value.size, *value.shape)) > MAX_FOLDED_ELEMENTS:
            raise ArgumentError(f"its input {position} is past the limit of {MAX_FOLDED_ELEMENTS} elements")
        return value

    def counted(self, position: int) -> HostArray:
        """A constant of any size, of which the converter will make a copy."""
        return self.charged(self.constant(position))

    def charged(self, value: HostArray) -> HostArray:
        """Also for a view that repeats a constant, since a later step may expand it."""
        self.budget.elements -= value.size
        if self.budget.elements < 0:
            raise SizeLimitError(f"the head makes constants past the limit of {MAX_CONVERTED_ELEMENTS} elements")
        return value

    def integers(self, position: int) -> list[int]:
        value = self.small(position)
        if value.dtype.kind not in "iu":
            raise ArgumentError(f"its input {position} must hold fixed integers, not {value.dtype}")
        return list(value.ravel().tolist())

    def integer(self, position: int) -> int:
        values = self.integers(position)
        if len(values) != 1:
            raise ArgumentError(f"its input {position} must be one integer")
        return values[0]

    def reals(self, position: int) -> HostArray:
        value = self.constant(position)
        if value.dtype == object:
            raise ArgumentError(f"its input {position} must not depend on a size that varies")
        stored = self.file.initializers.get(self.proto.input[position])
        return exact_numbers.restore(value, stored and stored.doc_string)

    def real(self, position: int) -> float:
        value = self.reals(position)
        if value.size != 1:
            raise ArgumentError(f"its input {position} must be one number")
        return float(value.item())

    def attribute(self, name: str, kind: str = "INT", default: Any = _REQUIRED) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                if attribute.type != getattr(onnx.AttributeProto, kind) or attribute.ref_attr_name:
                    raise ArgumentError(f"its attribute {name} must be of type {kind}")
                return onnx.helper.get_attribute_value(attribute)
        if default is _REQUIRED:
            raise ArgumentError(f"it lacks the attribute {name}")
        return default


Converter = Callable[[Node], Any]
"""Gives the value of the node's first output, or a list of those of several."""
AnyConverter = TypeVar("AnyConverter", bound=Converter)

CONVERTERS: dict[tuple[str, str], dict[int, Converter]] = {}


def converts(*operators: str, since: int = 1, domain: str = "") -> Callable[[AnyConverter], AnyConverter]:
    """Register a converter for the opsets from `since` until that of the next one."""

    def register(converter: AnyConverter) -> AnyConverter:
        for operator in operators:
            CONVERTERS.setdefault((domain, operator), {})[since] = converter
        return converter

    return register


def find_converter(node: onnx.NodeProto, file: ModelFile) -> Converter | None:
    """None for an operator that is not a head's. One that is, but in another version, is an error."""
    domain = domain_of(node)
    versions = CONVERTERS.get((domain, node.op_type))
    if versions is None:
        return None
    opset = file.opsets.get(domain, 0)
    if opset < min(versions) or _may_have_changed(node.op_type, domain, opset):
        newest = max(versions) if domain else NEWEST_OPSET
        upgrade = ", or upgrade edgesoftmax and onnx" if opset > newest else ""
        raise ArgumentError(
            f"{node.op_type} in opset {opset} of {domain or 'ai.onnx'} is not supported; "
            f"save the model with an opset from {min(versions)} to {newest}{upgrade}"
        )
    return versions[max(since for since in versions if since <= opset)]


def name_of_node(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def _may_have_changed(operator: str, domain: str, opset: int) -> bool:
    if domain:
        return opset > max(CONVERTERS[domain, operator])
    if opset <= NEWEST_OPSET:
        return False
    return opset > onnx.defs.onnx_opset_version() or onnx.defs.get_schema(operator, opset).since_version > NEWEST_OPSET
