"""One graph of a model, as a rule sees and changes it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..nodes import input_of, operator_of, with_inner_nodes
from ..session import DOMAIN, VERSION
from .context import Context

BYTE_TYPES = (ir.DataType.INT8, ir.DataType.UINT8)
FIRST_OPSET_WITH_WHERE = 9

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

    def __init__(self, graph: ir.Graph, context: Context) -> None:
        self.graph, self.context, self.facts, self.choices = graph, context, context.facts, context.choices
        self.opset = context.file.opset_of("") or 1
        # For each node that the graph has, at any depth: the one of its own that holds it.
        self._holders = {inner: node for node in graph for inner in with_inner_nodes(node)}
        self._removed: list[ir.Node] = []
        self.label = ""
        """That of the node which a rule is being offered."""
        self.shared: dict[Any, ir.Node] = {}
        """New nodes that later layers can read too, by what they compute."""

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

    def new_node(
        self, operator: str, inputs: Sequence[Value], attributes: Mapping[str, Any] | None = None, outputs: int = 1
    ) -> ir.Node:
        results = [ir.Value(name=next(self.context.names)) for _ in range(outputs)]
        domain, _, op_type = operator.rpartition(".")
        return ir.node(op_type, inputs, attributes, domain=domain, name=results[0].name, outputs=results)

    def new_own_node(
        self, operator: str, inputs: Sequence[Value], attributes: Mapping[str, Any], outputs: int = 1
    ) -> ir.Node:
        """Quantizers overlook a node's domain, so our names differ from those of every runtime."""
        return self.new_node(f"{DOMAIN}.Edge{operator}", inputs, {"version": VERSION, **attributes}, outputs)

    def new_constant(self, value: Any, dtype: str) -> ir.Node:
        return self.new_node("Constant", [], {"value": ir.Tensor(np.array(value, dtype))})

    def copy_of(self, node: ir.Node, first_input: Value) -> ir.Node:
        return self.new_node(operator_of(node), [first_input, *node.inputs[1:]], node.attributes)

    def unneeded_without(self, old: ir.Node, new: Sequence[ir.Node]) -> set[ir.Node]:
        """`old`, and the nodes that only it needs, and `new` do not."""
        return self._unneeded(_reads(old), {old}, {value for node in new for value in node.inputs})

    def replace(self, old: ir.Node, new: Sequence[ir.Node], results: Sequence[Value] | None = None) -> None:
        """`results` stand for the outputs of `old`, and are by default those of the last of `new`.

        Each is an output of `new`, or else None or left out, for an output that nothing reads.
        """
        gone = self.unneeded_without(old, new)
        self.insert_before(old, new)
        for before, after in zip(old.outputs, new[-1].outputs if results is None else results):
            if after is not None:
                self._take_place(before, after)
        self._remove(gone)

    def approximate(self, old: ir.Node, new: Sequence[ir.Node]) -> None:
        """As `replace`, for nodes that compute in 8 bits. A rule first calls `require_int8`."""
        if self.choices.switched:
            exact = self.copy_of(old, old.inputs[0])
            new = [*new, exact, *self._either(self.context.switch(self.label), new[-1].outputs[0], exact.outputs[0])]
        self.replace(old, new)

    def insert_before(self, place: ir.Node, new: Sequence[ir.Node]) -> None:
        self.graph.insert_before(place, new)
        for node in new:
            self._holders[node] = node
            self.context.labels.setdefault(node, self.label)
            self.facts.add_node(node)

    def finish(self) -> None:
        """Drop the nodes that were replaced, and what only they read. Those of inner graphs may have read from here."""
        released = self.context.released
        self._remove(self._unneeded(list(released), set(), ()))
        self.graph.remove(self._removed)  # all at once, since each call lists the graph's outputs
        for value in [each for each in released if each.graph in (None, self.graph)]:
            released.remove(value)
            if value.is_initializer() and not value.is_graph_input() and self._is_unread(value, ()):
                del self.graph.initializers[str(value.name)]

    def _either(self, switch: Value, if_true: Value, if_false: Value) -> list[ir.Node]:
        if self.opset >= FIRST_OPSET_WITH_WHERE:
            return [self.new_node("Where", [switch, if_true, if_false])]
        raised = [self.new_node("Unsqueeze", [value], {"axes": [0]}) for value in (if_false, if_true)]
        both = self.new_node("Concat", [node.outputs[0] for node in raised], {"axis": 0})
        index = self.new_node("Cast", [switch], {"to": int(ir.DataType.INT64)})
        return [*raised, both, index, self.new_node("Gather", [*both.outputs, *index.outputs])]

    def _unneeded(self, pending: list[ir.Value], gone: set[ir.Node], kept: Collection[Value]) -> set[ir.Node]:
        while pending:
            node = self.producer(pending.pop())
            if node is None or node in gone:
                continue
            if all(value not in kept and self._is_unread(value, gone) for value in node.outputs):
                gone.add(node)
                pending += _reads(node)
        return gone

    def _remove(self, nodes: Collection[ir.Node]) -> None:
        for node in nodes:
            self._removed.append(node)
            self.context.released.update(_reads(node))
            for inner in with_inner_nodes(node):
                self._holders.pop(inner, None)
                for position in range(len(inner.inputs)):
                    inner.replace_input_with(position, None)

    def _take_place(self, before: ir.Value, after: ir.Value) -> None:
        self.facts.carry_over(before, after)
        after.name, after.type, after.shape, after.doc_string = (
            before.name,
            before.type,
            before.shape,
            before.doc_string,
        )
        after.metadata_props.update(before.metadata_props)
        after.meta.update(before.meta)
        if after.shape is None and after in self.facts.types and not before.is_graph_output():
            # Quantizers need a type and the runtime's fusions a shape, and neither can infer them through ours.
            shape = self.facts.shapes.get(after)
            after.type = ir.TensorType(ir.DataType(self.facts.types[after]))
            after.shape = (
                None if shape is None else ir.Shape([size if isinstance(size, int) else None for size in shape])
            )
        before.replace_all_uses_with(after, replace_graph_outputs=True)

    def _is_unread(self, value: ir.Value, gone: Collection[ir.Node]) -> bool:
        readers = (self._holders[node] for node, _ in value.uses() if node in self._holders)
        return not value.is_graph_output() and all(node in gone for node in readers)


def _reads(node: ir.Node) -> list[ir.Value]:
    return [value for inner in with_inner_nodes(node) for value in inner.inputs if value is not None]
