"""What the rules share while they rewrite one model."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx_ir as ir

from ...core.arrays import HostArray
from ..model_file import ModelFile
from ..shapes.facts import FIRST_IR_WITH_DEFAULTS, Facts

SWITCH = "edgesoftmax_switch/"


class Choices(NamedTuple):
    int8: bool = False
    """Whether layers may compute in 8 bits."""
    kept: frozenset[str] = frozenset()
    """The labels of layers that stay in float all the same."""
    switched: bool = False
    """Makes a model for trials. It has each such layer in both forms, and a bool input that is true for 8 bits. That
    input is named SWITCH and then the layer's label."""
    is_careful: bool = False
    """Whether even a small dynamically quantized product runs in float, which is slower but more exact."""


class Context:
    def __init__(self, file: ModelFile, choices: Choices, names: Iterator[str]) -> None:
        self.file, self.choices, self.names, self.facts = file, choices, names, Facts(file)
        self.released: set[ir.Value] = set()
        """What has lost a reader, and may now have none."""
        self.labels: dict[ir.Node, str] = {}
        """What the report calls each new node: by default, the same as the anchor that it came from."""
        self._stored: dict[tuple[Any, ...], ir.Value] = {}
        self._switches: dict[str, ir.Value] = {}

    def store(self, array: HostArray) -> ir.Value:
        """An initializer of the main graph, which branches can read too. Equal arrays are stored once."""
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._stored or not self._stored[key].is_initializer():
            self._allow_plain_initializers()
            name = next(self.names)
            value = self._stored[key] = ir.Value(name=name, const_value=ir.Tensor(array, name=name))
            self.file.graph.register_initializer(value)
            self.facts.add_constant(value, value.const_value)
        self.released.add(self._stored[key])  # the rule may still decline
        return self._stored[key]

    def switch(self, label: str) -> ir.Value:
        if label not in self._switches:
            value = ir.Value(name=SWITCH + label, type=ir.TensorType(ir.DataType.BOOL), shape=ir.Shape([]))
            self.file.graph.inputs.append(value)
            self._switches[label] = value
        return self._switches[label]

    def _allow_plain_initializers(self) -> None:
        """In an old file each must be an input too, though no run may give it. That would keep a replaced weight."""
        model = self.file.model
        if model.ir_version < FIRST_IR_WITH_DEFAULTS:
            model.ir_version = FIRST_IR_WITH_DEFAULTS
            for graph in model.graphs():
                for value in [each for each in graph.inputs if each.is_initializer()]:
                    graph.inputs.remove(value)


def new_names(model: ir.Model) -> Iterator[str]:
    """Names that the model does not have."""
    taken = {value.name for graph in model.graphs() for value in (*graph.inputs, *graph.initializers.values())}
    for node in model.graph.all_nodes():
        taken.update([node.name], [value.name for value in node.outputs])
    stems = {str(name).partition("/")[0] for name in taken}  # an inlined function's names go on after a slash
    return (name for number in itertools.count() if (name := f"edgesoftmax_{number}") not in stems)
