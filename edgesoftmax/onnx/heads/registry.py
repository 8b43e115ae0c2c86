"""Converters by operator and opset, and the node that each one is handed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx
import onnx_ir as ir

from ...core.arrays import HostArray
from ...core.errors import ArgumentError, SizeLimitError
from ...graph.network import Network
from ...graph.sizes import Size, quotient
from ...graph.structure import Tensor
from ...ops.weights import Weights
from ..model_file import ModelFile
from ..nodes import label_of
from ..shapes.evaluation import Evaluation
from . import exact_numbers

NEWEST_OPSET = 29  # the converters were checked against every version of their operators up to this one
MAX_CONVERTED_ELEMENTS = 2**26  # of larger constants, such as masks, over all the nodes that copy one


@dataclass
class Budget:
    elements: int = MAX_CONVERTED_ELEMENTS


@dataclass(frozen=True)
class Conversion(Evaluation):
    """A node on its way into a network. The value of an input may also be a Tensor."""

    network: Network
    budget: Budget
    weights: dict[ir.Value | None, Weights]
    """Those that earlier nodes opened, by their constant."""

    @property
    def name(self) -> str:
        return label_of(self.node)

    def tensor(self, position: int = 0) -> Tensor:
        value = self.value(position)
        if not isinstance(value, Tensor):
            raise ArgumentError(f"its input {position} must be a tensor that comes from the model's inputs")
        return value

    def operand(self, position: int) -> Any:
        """A tensor or a constant."""
        return self.value(position) if isinstance(self.value(position), Tensor) else self.constant(position)

    def reals(self, position: int) -> HostArray:
        value, source = self.constant(position), self.node.inputs[position]
        if value.dtype == object:
            raise ArgumentError(f"its input {position} must not depend on a size that varies")
        stored = None if source is None else source.const_value
        return exact_numbers.restore(value, None if stored is None else stored.doc_string)

    def real(self, position: int) -> float:
        value = self.reals(position)
        if value.size != 1:
            raise ArgumentError(f"its input {position} must be one number")
        return float(value.item())

    def charged(self, value: HostArray) -> HostArray:
        """Also for a view that repeats a constant, since a later step may expand it."""
        self.budget.elements -= value.size
        if self.budget.elements < 0:
            raise SizeLimitError(f"the head makes constants past the limit of {MAX_CONVERTED_ELEMENTS} elements")
        return value

    def without_formula(self, left: Size, right: Size) -> Size:
        """A network checks on each run that a quotient is whole."""
        if self.operator != "Div":
            raise ArgumentError("a size that varies may only be multiplied or divided, by numbers above 0")
        return quotient(left, right)


Converter = Callable[[Conversion], Any]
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


def find_converter(node: ir.Node, file: ModelFile) -> Converter | None:
    """None for an operator that is not a head's. One that is, but in another version, is an error."""
    domain = node.domain
    versions = CONVERTERS.get((domain, node.op_type))
    if versions is None:
        return None
    opset = file.opset_of(domain)
    if opset < min(versions) or _may_have_changed(node.op_type, domain, opset):
        newest = max(versions) if domain else NEWEST_OPSET
        upgrade = ", or upgrade edgesoftmax and onnx" if opset > newest else ""
        raise ArgumentError(
            f"{node.op_type} in opset {opset} of {domain or 'ai.onnx'} is not supported; "
            f"save the model with an opset from {min(versions)} to {newest}{upgrade}"
        )
    return versions[max(since for since in versions if since <= opset)]


def _may_have_changed(operator: str, domain: str, opset: int) -> bool:
    if domain:
        return opset > max(CONVERTERS[domain, operator])
    if opset <= NEWEST_OPSET:
        return False
    return opset > onnx.defs.onnx_opset_version() or onnx.defs.get_schema(operator, opset).since_version > NEWEST_OPSET
