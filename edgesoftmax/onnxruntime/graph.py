"""One graph of a model while it is rewritten: who writes and who reads each tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..formats.onnx.model_file import domain_of
from .facts import Facts, attributes_of
from .library import DOMAIN, VERSION
from .subgraphs import names_in, subgraphs_of


class Node:
    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto = proto
        self.inputs: list[str] = list(proto.input)
        self.outputs: list[str] = list(proto.output)
        self.op = f"{proto.domain}.{proto.op_type}" if domain_of(proto) else proto.op_type
        self.reads = {*self.inputs, *(name for graph in subgraphs_of(proto) for name in names_in(graph))} - {""}

    @property
    def label(self) -> str:
        return self.proto.name or "".join(self.outputs[:1])

    def attribute(self, name: str, default: Any = None) -> Any:
        return attributes_of(self.proto).get(name, default)


class Steps(NamedTuple):
    """The quantization of a whole tensor."""

    type: int
    scale: float
    zero_point: int

    def attributes(self, tensor: str) -> dict[str, Any]:
        return {f"{tensor}_scale": self.scale, f"{tensor}_zero_point": self.zero_point}


BYTE_TYPES = (TensorProto.INT8, TensorProto.UINT8)


class Graph:
    """`new_names` gives names that the model does not have."""

    def __init__(self, proto: onnx.GraphProto, facts: Facts, new_names: Iterator[str]) -> None:
        self.proto, self.facts, self._new_names = proto, facts, new_names
        self.outputs = {value.name for value in proto.output}
        self.nodes = [Node(node) for node in proto.node]
        self.producers: dict[str, Node] = {}
        self._readers: defaultdict[str, dict[Node, None]] = defaultdict(dict)
        self._replacements: dict[Node, Sequence[Node]] = {}
        for node in self.nodes:
            self._add(node)

    def producer(self, name: str, *ops: str) -> Node | None:
        """The node of this graph that writes `name`, if it is one of `ops`."""
        node = self.producers.get(name)
        return node if node and node.op in ops else None

    def readers(self, name: str) -> list[Node]:
        return list(self._readers[name])

    def only_reader(self, name: str, op: str) -> Node | None:
        readers = self.readers(name)
        is_alone = len(readers) == 1 and name not in self.outputs
        return readers[0] if is_alone and readers[0].op == op and readers[0].inputs[0] == name else None

    def steps(self, node: Node) -> Steps | None:
        """Those of a QuantizeLinear or a DequantizeLinear, if they are constant and the same for every element."""
        stored = node.outputs[0] if node.op == "QuantizeLinear" else node.inputs[0]
        return self.steps_from(stored, *node.inputs[1:3])

    def steps_from(self, stored: str, scale_name: str, zero_point_name: str = "") -> Steps | None:
        scale, zero_point = self.facts.number(scale_name), self.facts.number(zero_point_name) if zero_point_name else 0
        code = self.facts.types.get(stored) or self.facts.types.get(zero_point_name)
        if scale is None or zero_point is None or code is None or not 0 < scale < float("inf"):
            return None
        return Steps(code, scale, int(zero_point))

    def new_node(self, op: str, inputs: Sequence[str], output: str | None = None, **attributes: Any) -> Node:
        """One that is not yet part of the graph."""
        name = next(self._new_names)
        domain, _, op_type = op.rpartition(".")
        return Node(helper.make_node(op_type, inputs, [output or name], name, domain=domain, **attributes))

    def new_own_node(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> Node:
        """Quantizers overlook a node's domain, so our names differ from those of every runtime."""
        return self.new_node(f"{DOMAIN}.Edge{op}", inputs, output, version=VERSION, **attributes)

    def new_constant(self, value: Any, dtype: str) -> Node:
        return self.new_node("Constant", [], value=numpy_helper.from_array(np.array(value, dtype)))

    def copy_of(self, node: Node, first_input: str) -> Node:
        return self.new_node(node.op, [first_input, *node.inputs[1:]], **attributes_of(node.proto))

    def unneeded_without(self, old: Node, kept: Collection[str] = ()) -> set[Node]:
        """`old`, and the nodes that only it needs. Those that write one of `kept` stay."""
        gone, pending = {old}, list(old.reads)
        while pending:
            node = self.producers.get(pending.pop())
            if node is None or node in gone:
                continue
            if all(name not in kept and self._is_unread(name, gone) for name in node.outputs):
                gone.add(node)
                pending += node.reads
        return gone

    def replace(self, old: Node, new: Sequence[Node]) -> None:
        """The last of `new` writes what `old` did."""
        for node in self.unneeded_without(old, {name for each in new for name in each.reads}):
            self._replacements[node] = []
            for name in node.reads:
                del self._readers[name][node]
            for name in node.outputs:
                self.producers.pop(name, None)
        self._replacements[old] = new
        for node in new:
            self._add(node)

    def finish(self) -> None:
        """Write the replacements into the model, and drop the weights and declarations that went with them."""
        if not self._replacements:
            return
        nodes = list(self._present(self.nodes))
        ours = [node.outputs[0] for node in nodes if node.proto.domain == DOMAIN]
        del self.proto.node[:]
        self.proto.node.extend(node.proto for node in nodes)
        ends = self.outputs | {value.name for value in self.proto.input}
        gone = {name for node in self._replacements for name in (*node.reads, *node.outputs)}
        gone = {name for name in gone if not self._readers[name] and name not in ends}
        for listed in self.proto.initializer, self.proto.value_info:
            for index in reversed([index for index, each in enumerate(listed) if each.name in gone]):
                del listed[index]
        declared = self.outputs | {value.name for value in self.proto.value_info}
        for name in ours:
            if name not in declared and name in self.facts.types:
                # Quantizers need a type and the runtime's fusions a shape, and neither can infer them through ours.
                shape = self.facts.shapes.get(name)
                sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
                self.proto.value_info.append(helper.make_tensor_value_info(name, self.facts.types[name], sizes))

    def _present(self, nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            yield from self._present(self._replacements[node]) if node in self._replacements else [node]

    def _is_unread(self, name: str, gone: set[Node]) -> bool:
        return name not in self.outputs and gone.issuperset(self._readers[name])

    def _add(self, node: Node) -> None:
        self.producers.update(dict.fromkeys(filter(None, node.outputs), node))
        for name in node.reads:
            self._readers[name][node] = None
