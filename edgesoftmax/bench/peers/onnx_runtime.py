"""ONNX Runtime, with its input and outputs bound."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from ...core.arrays import HostArray
from ...core.qtensor import QTensor
from .. import buffers
from ..problems import NORM_EPSILON, Attention, Call, Dense, Linear, Norm, Problem, per_channel_int8, stored

VERSION = onnxruntime.__version__

_OPSETS = {"": 13, "com.microsoft": 1}
_OPSET_WITH_LAYER_NORM = 17
_OPSET_WITH_ATTENTION = 23  # which ONNX Runtime runs from 1.23
_IR_VERSION = 8
_REDUCED_RANGE = 64  # two such weights times 255 fit in 16 bits


def solve(problem: Problem) -> Call | None:
    if isinstance(problem, Linear):
        return _linear(problem.values(), problem.weights(), problem.bias(), reduce_range=_saturates())
    if isinstance(problem, Norm):
        return _norm(problem)
    if not isinstance(problem, Dense) or problem.k or problem.dtype in ("int16", "bfloat16"):
        return None
    if (problem.causal and not problem.biased) or (problem.loss and len(problem.shape) != 2):
        return None
    if problem.result_info().scale is None:
        return compose(problem)
    if problem.log:
        return None
    x = problem.values()
    constants = {**_quantization("x", x), **_quantization("y", problem.result_info())}
    attributes: dict[str, Any] = {"domain": "com.microsoft", "axis": problem.axis, "opset": _OPSETS[""]}
    return _bound([helper.make_node("QLinearSoftmax", ["x", *constants], ["y"], **attributes)], constants, x, problem)


def compose(problem: Dense) -> Call:
    """The float operator, between whatever else the problem needs. A mask is added, as transformers do."""
    x, mask, result = problem.values(), problem.mask(), problem.result_info()
    nodes: list[Any] = []
    constants: dict[str, HostArray] = {}

    def then(op: str, operands: Mapping[str, HostArray], **attributes: Any) -> None:
        source = nodes[-1].output[0] if nodes else "x"
        nodes.append(helper.make_node(op, [source, *operands], [op], **attributes))
        constants.update(operands)

    domain = "com.microsoft" if problem.dtype == "int16" else ""  # ONNX's own take int16 only from opset 21
    if isinstance(x, QTensor):
        channels = {} if x.channel_axis is None else {"axis": x.channel_axis}
        then("DequantizeLinear", _quantization("x", x), domain=domain, **channels)
    if mask is not None:
        then("Add", {"mask": np.where(mask, 0, -np.inf).astype(x.dtype)})
    if problem.loss:
        then("SoftmaxCrossEntropyLoss", {"targets": problem.targets()}, reduction="none")
    else:
        then("LogSoftmax" if problem.log else "Softmax", {}, axis=problem.axis)
    if result.scale is not None:
        then("QuantizeLinear", _quantization("y", result), domain=domain)
    if problem.k:
        then("TopK", {"k": np.array([problem.k], np.int64)})
    nodes[-1].output[:] = ["y", "indices"] if problem.k else ["y"]
    return _bound(nodes, constants, x, problem)


def _quantization(name: str, tensor: Any) -> dict[str, HostArray]:
    return {
        f"{name}_scale": np.array(tensor.scale, np.float32),
        f"{name}_zero_point": np.array(tensor.zero_point, tensor.dtype),
    }


def attention_forms(problem: Attention) -> list[Call]:
    if problem.dtype == "int8":
        return [_quantized_attention(problem)]
    q, k, v = problem.floats()
    heads, shared, causal = q.shape[1], k.shape[1], int(problem.causal)
    opset = _OPSET_WITH_ATTENTION if tuple(map(int, VERSION.split(".")[:2])) >= (1, 23) else _OPSETS[""]
    as_tokens = q.reshape(1, shared, -1, q.shape[-1])  # the heads that share keys, as the tokens of one head
    merged = [buffers.copy(x.swapaxes(1, 2).reshape(1, x.shape[2], -1)) for x in (q, k, v, as_tokens)]

    def form(op: str, inputs: Sequence[Any], **attributes: Any) -> Call:
        arrays = {f"x{i}": array for i, array in enumerate(inputs) if array is not None}
        names = [f"x{i}" * (array is not None) for i, array in enumerate(inputs)]
        y, caches = buffers.zeros(inputs[0].shape, q.dtype), {"k": k, "v": v} if op == "GroupQueryAttention" else {}
        node = helper.make_node(op, names, ["y", *caches], **attributes)
        run = _session([node], {}, arrays, {"y": y, **caches}, {**_OPSETS, "": opset})
        return Call(run, lambda _: y if y.ndim == 4 else y.reshape(1, y.shape[1], -1, q.shape[-1]).swapaxes(1, 2))

    own: dict[str, Any] = {"domain": "com.microsoft"}
    forms = [form("MultiHeadAttention", [merged[3], k, v], num_heads=shared, unidirectional=causal, **own)]
    if not problem.causal:
        forms.append(form("MultiHeadAttention", [merged[3], *merged[1:3]], num_heads=shared, **own))
    if opset == _OPSET_WITH_ATTENTION:
        forms += [form("Attention", [each, k, v], is_causal=causal) for each in (q, as_tokens)[: 1 + problem.one_query]]
    if (problem.causal or problem.one_query) and q.shape[-1] % 8 == 0:  # it appends the new keys to its cache
        new, lengths = [x[:, -q.shape[2] :].copy() for x in merged[1:3]], np.array([k.shape[2]], np.int32)
        inputs = [merged[0], *new, k, v, lengths - 1, lengths]
        forms.append(form("GroupQueryAttention", inputs, num_heads=heads, kv_num_heads=shared, **own))
    return forms


def _quantized_attention(problem: Attention) -> Call:
    """QLinearMatMul, QLinearSoftmax and QLinearMatMul, with the keys transposed beforehand."""
    (q, k, v), (scores, weights) = problem.operands(), problem.steps_between()
    scaled = replace(scores, scale=problem.beta * np.asarray(scores.scale).item())
    steps = {name: _quantization(name, x) for name, x in zip("qkvszw", (q, k, v, scores, scaled, weights))}
    nodes = [
        helper.make_node("QLinearMatMul", ["q", *steps["q"], "k", *steps["k"], *steps["s"]], ["s"]),
        helper.make_node("QLinearSoftmax", ["s", *steps["z"], *steps["w"]], ["w"], domain="com.microsoft", opset=13),
        helper.make_node("QLinearMatMul", ["w", *steps["w"], "v", *steps["v"], *steps["v"]], ["y"]),
    ]
    constants = {name: value for each in steps.values() for name, value in each.items()}
    inputs, y = {"q": q.data, "k": buffers.copy(k.data.swapaxes(-1, -2)), "v": v.data}, buffers.copy(q.data)
    return Call(_session(nodes, constants, inputs, {"y": y}), lambda _: y)


def linear_model(weights: HostArray, bias: HostArray, rows: int, reduce_range: bool = False) -> bytes:
    """A DynamicQuantizeMatMul from "x" to "y", with a scale for each output. `weights` are floats, outputs by inputs.

    On x86 without VNNI, its sums saturate unless `reduce_range` keeps the weights to 7 bits.
    """
    steps, (outputs, inputs) = per_channel_int8(weights, _REDUCED_RANGE if reduce_range else 127), weights.shape
    constants = {"w": stored(steps).T, "scale": np.array(steps.scale, np.float32), "bias": bias.astype(np.float32)}
    # Without zero points, which it would apply to each output even if all were 0.
    node = helper.make_node("DynamicQuantizeMatMul", ["x", "w", "scale", "", "bias"], ["y"], domain="com.microsoft")
    x, y = (np.empty((rows, width), np.float32) for width in (inputs, outputs))
    return _model([node], constants, {"x": x}, {"y": y})


def _linear(x: HostArray, weights: HostArray, bias: HostArray, reduce_range: bool) -> Call:
    y = buffers.zeros((len(x), len(weights)), x.dtype)
    return Call(_loaded(linear_model(weights, bias, len(x), reduce_range), {"x": x}, {"y": y}), lambda _: y)


def _saturates() -> bool:
    """Whether this CPU's kernel clips the sum of two full-range products. Ones become 255 and 127."""
    ones = np.ones((64, 64), np.float32)
    call = _linear(ones, ones, np.zeros(len(ones)), reduce_range=False)
    return not np.allclose(call.read(call.run()), len(ones), rtol=0.01)


def _norm(problem: Norm) -> Call:
    """SimplifiedLayerNormalization is the RMS norm that older versions have too."""
    x, parameters = problem.values(), problem.parameters()
    op, y = "SimplifiedLayerNormalization" if problem.rms else "LayerNormalization", buffers.zeros(x.shape, x.dtype)
    node = helper.make_node(op, ["x", *parameters], ["y"], epsilon=NORM_EPSILON)
    return Call(_session([node], parameters, {"x": x}, {"y": y}, {"": _OPSET_WITH_LAYER_NORM}), lambda _: y)


def _bound(nodes: Sequence[Any], constants: Mapping[str, HostArray], x: HostArray | QTensor, problem: Dense) -> Call:
    shape = problem.shape[:-1] if problem.loss else (*problem.shape[:-1], problem.k or problem.shape[-1])
    outputs = {"y": buffers.zeros(shape, problem.result_info().dtype)}
    if problem.k:
        outputs["indices"] = buffers.zeros(shape, np.dtype(np.int64))
    return Call(_session(nodes, constants, {"x": stored(x)}, outputs), lambda _: outputs["y"])


def _session(
    nodes: Sequence[Any],
    constants: Mapping[str, HostArray],
    inputs: Mapping[str, HostArray],
    outputs: Mapping[str, HostArray],
    opsets: Mapping[str, int] = _OPSETS,
) -> Callable[[], None]:
    return _loaded(_model(nodes, constants, inputs, outputs, opsets), inputs, outputs)


def _model(
    nodes: Sequence[Any],
    constants: Mapping[str, HostArray],
    inputs: Mapping[str, HostArray],
    outputs: Mapping[str, HostArray],
    opsets: Mapping[str, int] = _OPSETS,
) -> bytes:
    sources, results = (
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in side.items()
        ]
        for side in (inputs, outputs)
    )
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "bench", sources, results, initializers),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=_IR_VERSION,
    )
    return bytes(model.SerializeToString())


def _loaded(model: bytes, inputs: Mapping[str, HostArray], outputs: Mapping[str, HostArray]) -> Callable[[], None]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    run = partial(session.run_with_iobinding, binding)
    run.keeps_alive = inputs, outputs  # type: ignore[attr-defined]
    return run
