"""ONNX's backend interface, through which its conformance suite drives a runtime."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper, numpy_helper
from onnx.backend import base

from ..backends.registry import why_unavailable
from ..core.errors import ArgumentError, Error
from ..core.qtensor import unlabel
from ..graph.model import NetworkModel
from ..onnx.heads import import_onnx

__all__ = ["Backend"]

_BACKENDS = {"CPU": ["cpu"], "CUDA": ["cuda", "cpu"]}


class _Prepared(base.BackendRep):
    def __init__(self, model: NetworkModel) -> None:
        self._model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if isinstance(inputs, (list, tuple)):
            if len(inputs) != len(self._model.inputs):
                raise ArgumentError(f"the model takes {list(self._model.inputs)}, but got {len(inputs)} values")
            inputs = dict(zip(self._model.inputs, inputs))
        results: Mapping[str, Any] = self._model.run(inputs)
        named: Any = base.namedtupledict("Outputs", list(results))
        return named(*(unlabel(result)[0] for result in results.values()))  # type: ignore[no-any-return]


class Backend(base.Backend):
    """`prepare` also takes the `backends`, `threads` and `optimize` of `load`."""

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
        if not cls.supports_device(device):
            raise ArgumentError(f"device {device!r} is not available; use CPU")
        options = {name: kwargs[name] for name in ("threads", "optimize") if name in kwargs}
        return _Prepared(NetworkModel(import_onnx(model), kwargs.get("backends", _BACKENDS[device]), **options))

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """The first of `inputs` is the tensor, and any others are constants."""
        first, *others = map(np.asarray, inputs)
        name, *other_names = filter(None, node.input)
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(first.dtype), first.shape)],
            list(map(helper.make_empty_tensor_value_info, node.output)),
            list(map(numpy_helper.from_array, others, other_names)),
        )
        opset = kwargs.get("opset_version", 1 if node.domain else defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device, **kwargs).run([first])

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in _BACKENDS and why_unavailable(_BACKENDS[device][0]) is None
