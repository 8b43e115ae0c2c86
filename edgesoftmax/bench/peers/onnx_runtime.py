"""ONNX Runtime, with its input and output bound."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime

from ...core.arrays import HostArray
from ...core.qtensor import QTensor
from ..problems import Call, Dense, Problem, stored

_OPSETS = {"": 13, "com.microsoft": 1}
_IR_VERSION = 8


def solve(problem: Problem) -> Call | None:
    if not isinstance(problem, Dense) or problem.causal or problem.k or problem.dtype in ("int16", "bfloat16"):
        return None
    if problem.log and problem.result_info().scale is not None:
        return None
    x = problem.values()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(_model(problem, x), options, ["CPUExecutionProvider"])
    source = onnxruntime.OrtValue.ortvalue_from_numpy(stored(x))
    result = onnxruntime.OrtValue.ortvalue_from_shape_and_type(problem.shape, problem.result_info().dtype)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", source)
    binding.bind_ortvalue_output("y", result)

    def read(_: None, _kept_alive: object = source) -> HostArray:
        return np.asarray(result.numpy())

    return Call(partial(session.run_with_iobinding, binding), read)


def _model(problem: Dense, x: HostArray | QTensor) -> bytes:
    helper, result = onnx.helper, problem.result_info()
    op = "LogSoftmax" if problem.log else "Softmax"
    constants: dict[str, Any] = {}
    nodes = [helper.make_node(op, ["x"], ["y"], axis=problem.axis)]
    if isinstance(x, QTensor):
        constants = {"x_scale": np.array(x.scale, np.float32), "x_zero_point": np.array(x.zero_point, x.dtype)}
        if result.scale is None:
            nodes = [
                helper.make_node("DequantizeLinear", ["x", *constants], ["reals"]),
                helper.make_node(op, ["reals"], ["y"], axis=problem.axis),
            ]
        else:
            constants["y_scale"] = np.array(result.scale, np.float32)
            constants["y_zero_point"] = np.array(result.zero_point, result.dtype)
            attributes: dict[str, Any] = {"domain": "com.microsoft", "axis": problem.axis, "opset": _OPSETS[""]}
            nodes = [helper.make_node("QLinearSoftmax", ["x", *constants], ["y"], **attributes)]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), problem.shape)]
        for name, dtype in (("x", x.dtype), ("y", result.dtype))
    )
    initializers = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "bench", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
    )
    return bytes(model.SerializeToString())
