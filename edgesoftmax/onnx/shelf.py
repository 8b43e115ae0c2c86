"""The parts of a valid model that onnx-ir drops or refuses: sparse tensors, maps, and strings that are not text.

They wait on a shelf while the model is in onnx-ir. Each leaves a stand-in, whose doc string is its ticket.
"""

from __future__ import annotations

import copy
import secrets
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import AttributeProto

_SPARSE = (AttributeProto.SPARSE_TENSOR, AttributeProto.SPARSE_TENSORS)


class Shelf:
    def __init__(self, model: onnx.ModelProto) -> None:
        """Takes them out of `model`."""
        self._items: dict[str, Any] = {}
        self._training = [copy.deepcopy(each) for each in model.training_info]
        for body in bodies_of(model):
            for sparse in getattr(body, "sparse_initializer", ()):
                described = {"name": sparse.values.name, "data_type": sparse.values.data_type, "dims": sparse.dims}
                body.initializer.add(**described, doc_string=self._ticket_for(sparse))
            for value in _declarations(body):
                if _holds_a_map(value.type):
                    value.CopyFrom(onnx.ValueInfoProto(name=value.name, doc_string=self._ticket_for(value)))
            for attribute in _attributes(body):
                if not attribute.ref_attr_name and _is_refused(attribute):
                    ticket = self._ticket_for(attribute)
                    attribute.CopyFrom(AttributeProto(name=attribute.name, type="STRING", doc_string=ticket))

    def put_back(self, model: onnx.ModelProto) -> None:
        """Into what onnx-ir made of the model."""
        model.training_info.extend(self._training)
        for body in bodies_of(model) if self._items else ():
            tensors = getattr(body, "initializer", [])
            for place in reversed(range(len(tensors))):
                if tensors[place].doc_string in self._items:
                    body.sparse_initializer.append(self._items[tensors[place].doc_string])
                    body.sparse_initializer[-1].values.name = tensors.pop(place).name  # inlining may have changed it
            others: list[Any] = [*_declarations(body), *_attributes(body)]
            for stand_in in others:
                if stand_in.doc_string in self._items:
                    name = stand_in.name
                    stand_in.CopyFrom(self._items[stand_in.doc_string])
                    stand_in.name = name

    def _ticket_for(self, item: Any) -> str:
        ticket = secrets.token_hex()
        self._items[ticket] = copy.deepcopy(item)
        return ticket


def bodies_of(root: Any) -> Iterator[Any]:
    """A model's graph and functions, or one function; and their subgraphs at any depth."""
    pending = [root.graph, *root.functions] if isinstance(root, onnx.ModelProto) else [root]
    while pending:
        body = pending.pop()
        yield body
        for attribute in _attributes(body):
            pending += [attribute.g] if attribute.HasField("g") else attribute.graphs


def _attributes(body: Any) -> list[AttributeProto]:
    return [attribute for node in body.node for attribute in node.attribute]


def _declarations(body: Any) -> list[onnx.ValueInfoProto]:
    return [*body.input, *body.output, *body.value_info] if isinstance(body, onnx.GraphProto) else [*body.value_info]


def _is_refused(attribute: AttributeProto) -> bool:
    is_text = all(each.decode(errors="ignore").encode() == each for each in attribute.strings)
    return attribute.type in _SPARSE or _holds_a_map(attribute.tp) or not is_text


def _holds_a_map(declared: onnx.TypeProto) -> bool:
    kind = declared.WhichOneof("value")
    is_container = kind in ("sequence_type", "optional_type")
    return _holds_a_map(getattr(declared, str(kind)).elem_type) if is_container else kind == "map_type"
