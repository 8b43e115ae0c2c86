"""One graph of a model, as a rule sees and changes it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..nodes import input_of, operator_of, with_inner_nodes
from ..session import DOMAIN, VERSION
from ..shapes.facts import Facts

BYTE_TYPES = (ir.DataType.INT8, ir.DataType.UINT8)

Value = Any
"""An `ir.Value`. That of an input which is left out is None."""


class Steps(NamedTuple):
    """The quantization of a whole tensor."""

    type: ir.DataType
    scale: float
    zero_point: int

    def attributes(self, tensor: str) -> dict[str, Any]:
        return {f"{tensor}_scale": self.scale, f"{tensor}_zero_point": self.zero_point}


class Editor:
    """A new node is part of no graph until `replace` takes it, so a rule may make some and then decline."""

    def __init__(self, graph: ir.Graph, facts: Facts, opset: int, new_names: Iterator[str]) -> None:
        """`new_names` gives names that the model does not have."""
        self.graph, self.facts, self.opset, self._new_names = graph, facts, opset, new_names
        # For each node that the graph has, at any depth: the one of its own that holds it.
        self._holders = {inner: node for node in graph for inner in with_inner_nodes(node)}
        self._removed: list[ir.Node] = []
        self._released: set[ir.Value] = set()

    def has(self, node: ir.Node | None) -> bool:
        return node is not None and self._holders.get(node) is node

    def producer(self, value: Value, *operators: str) -> ir.Node | None:
        """The node of this graph that writes `value`, if it is one of `operators`, or none are given."""
        node = None if value is None else value.producer()
        return node if self.has(node) and (not operators or operator_of(node) in operators) else None  # type: ignore[arg-type]

    def readers(self, value: Value) -> list[ir.Node]:
        """A node also reads what its subgraphs do."""
        return list(dict.fromkeys(self._holders[node] for node in value.consumers() if node in self._holders))

    def only_reader(self, value: Value, operator: str) -> ir.Node | None:
        readers = self.readers(value)
        is_alone = len(readers) == 1 and not value.is_graph_output()
        return (
            readers[0] if is_alone and operator_of(readers[0]) == operator and readers[0].inputs[0] is value else None
        )

    def steps(self, node: ir.Node) -> Steps | None:
        """Those of a QuantizeLinear or a DequantizeLinear, if they are constant and the same for every element."""
        stored = node.outputs[0] if node.op_type == "QuantizeLinear" else node.inputs[0]
        return self.steps_from(stored, input_of(node, 1), input_of(node, 2))

    def steps_from(self, stored: Value, scale_value: Value, zero_point_value: Value) -> Steps | None:
        facts = self.facts
        scale, zero_point = facts.number(scale_value), 0 if zero_point_value is None else facts.number(zero_point_value)
        code = facts.types.get(stored) or facts.types.get(zero_point_value)
        if scale is None or zero_point is None or code is None or not 0 < scale < float("inf"):
            return None
        return Steps(ir.DataType(code), scale, int(zero_point))

    def new_node(self, operator: str, inputs: Sequence[Value], attributes: Mapping[str, Any] | None = None) -> ir.Node:
        name = next(self._new_names)
        domain, _, op_type = operator.rpartition(".")
        return ir.node(op_type, inputs, attributes, domain=domain, name=name, outputs=[ir.Value(name=name)])

    def new_own_node(self, operator: str, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> ir.Node:
        """Quantizers overlook a node's domain, so our names differ from those of every runtime."""
        return self.new_node(f"{DOMAIN}.Edge{operator}", inputs, {"version": VERSION, **attributes})

    def new_constant(self, value: Any, dtype: str) -> ir.Node:
        return self.new_node("Constant", [], {"value": ir.Tensor(np.array(value, dtype))})

    def copy_of(self, node: ir.Node, first_input: Value) -> ir.Node:
        return self.new_node(operator_of(node), [first_input, *node.inputs[1:]], node.attributes)

    def unneeded_without(self, old: ir.Node, new: Sequence[ir.Node]) -> set[ir.Node]:
        """`old`, and the nodes that only it needs, and `new` do not."""
        kept = {value for node in new for value in node.inputs}
        gone, pending = {old}, _reads(old)
        while pending:
            node = self.producer(pending.pop())
            if node is None or node in gone:
                continue
            if all(value not in kept and self._is_unread(value, gone) for value in node.outputs):
                gone.add(node)
                pending += _reads(node)
        return gone

    def replace(self, old: ir.Node, new: Sequence[ir.Node]) -> None:
        """The last of `new` writes what `old` did."""
        for node in self.unneeded_without(old, new):
            self._removed.append(node)
            self._released.update(_reads(node))
            for inner in with_inner_nodes(node):
                self._holders.pop(inner, None)
                for position in range(len(inner.inputs)):
                    inner.replace_input_with(position, None)
        self.graph.insert_before(old, new)
        self._holders.update({node: node for node in new})
        before, after = old.outputs[0], new[-1].outputs[0]
        self.facts.carry_over(before, after)
        after.name, after.type, after.shape, after.doc_string = (
            before.name,
            before.type,
            before.shape,
            before.doc_string,
        )
        after.metadata_props.update(before.metadata_props)
        after.meta.update(before.meta)
        if after.type is None and after in self.facts.types and not before.is_graph_output():
            # Quantizers need a type and the runtime's fusions a shape, and neither can infer them through ours.
            shape = self.facts.shapes.get(after)
            after.type = ir.TensorType(ir.DataType(self.facts.types[after]))
            after.shape = (
                None if shape is None else ir.Shape([size if isinstance(size, int) else None for size in shape])
            )
        before.replace_all_uses_with(after, replace_graph_outputs=True)

    def finish(self) -> None:
        """Drop the nodes that were replaced, and the weights that went with them."""
        self.graph.remove(self._removed)  # all at once, since each call lists the graph's outputs
        for value in self._released:
            is_stored = value.is_initializer() and value.graph is self.graph and not value.is_graph_input()
            if is_stored and self._is_unread(value, ()):
                del self.graph.initializers[str(value.name)]

    def _is_unread(self, value: ir.Value, gone: Collection[ir.Node]) -> bool:
        readers = (self._holders[node] for node, _ in value.uses() if node in self._holders)
        return not value.is_graph_output() and all(node in gone for node in readers)


def _reads(node: ir.Node) -> list[ir.Value]:
    return [value for inner in with_inner_nodes(node) for value in inner.inputs if value is not None]
