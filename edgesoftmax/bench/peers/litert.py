"""LiteRT or tflite-runtime, with its default XNNPACK. Its input stays in the interpreter's own buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flatbuffers  # noqa: F401 - the models need it, so without it this peer counts as absent
import numpy as np

from ...core.arrays import HostArray
from ...core.errors import BackendError
from ...core.qtensor import unlabel
from ...core.tensor_info import TensorInfo
from ...ops.quantize import quantize
from ...support.quiet import stderr_discarded
from ...tflite import builder, delegate
from ...tflite.interpreter import describe_interpreter, import_interpreter, loads_with_each_resolver
from ..problems import NORM_EPSILON, Attention, Call, Dense, Linear, Norm, Problem, per_channel_int8, stored

VERSION = describe_interpreter().removeprefix("ai-edge-litert ")

_SOFTMAX_TYPES = ("float32", "float16", "int8", "uint8", "int16")
_LOG_SOFTMAX_TYPES = ("float32", "int8", "uint8")

# The versions that the converter writes for float inputs and int8 weights. The second matters: under a lower one,
# tflite-runtime 2.14 would load scales that it does not read, and drop the whole product.
_PER_TENSOR_PRODUCT = builder.FULLY_CONNECTED._replace(version=9)
_PER_CHANNEL_PRODUCT = builder.FULLY_CONNECTED._replace(version=12)


def solve(problem: Problem) -> Call | None:
    if isinstance(problem, Linear):
        return _linear(problem)
    if isinstance(problem, Norm):
        return _invoke(_loaded(_norm_model(problem), [problem.values()]))
    if not isinstance(problem, Dense) or problem.causal or problem.k or problem.loss or problem.axis != -1:
        return None
    if problem.dtype not in (_LOG_SOFTMAX_TYPES if problem.log else _SOFTMAX_TYPES):
        return None
    if problem.dtype == "float16" and import_interpreter().__package__ == "tflite_runtime":
        return None
    return _invoke(_interpreter(problem))


def compose(problem: Dense) -> Call | None:
    """DEQUANTIZE, the float32 operator, and QUANTIZE."""
    return None if problem.result_info().scale is None else _invoke(_interpreter(problem, in_float32=True))


def attention_forms(problem: Attention) -> list[Call]:
    """BATCH_MATMUL, SOFTMAX and BATCH_MATMUL, with the keys as they are or transposed beforehand."""
    return [_invoke(_loaded(*attention_model(problem, transposes))) for transposes in (True, False)]


def attention_model(problem: Attention, transposes: bool) -> tuple[bytes, list[HostArray]]:
    """The model, and its inputs."""
    operands = problem.operands() if problem.dtype == "int8" else problem.floats()
    (q, k, v), steps = zip(*map(unlabel, operands))
    q = q.reshape(*k.shape[:2], -1, q.shape[-1])  # the heads that share keys, as the tokens of one head
    arrays = [array[0] for array in (q, k if transposes else k.swapaxes(-1, -2), v)]
    graph, shape = builder.ModelBuilder(), (*q.shape[1:-1], k.shape[-2])
    infos = [TensorInfo(array.shape, array.dtype, *each or ()) for array, each in zip(arrays, steps)]
    inputs = list(map(graph.input, infos))
    scores, weights = (
        replace(info, shape=shape) if steps[0] else TensorInfo(shape, "float32") for info in problem.steps_between()
    )
    tensor = graph.node(builder.BATCH_MATMUL, inputs[:2], scores, [False, transposes])
    if problem.causal:
        hidden = np.triu(np.full(shape[1:], -1e30, np.float32), 1)
        tensor = graph.node(builder.ADD, [tensor, graph.constant(hidden)], scores)
    if steps[0]:
        tensor = graph.softmax(tensor, weights, beta=problem.beta)
    else:  # XNNPACK takes only a beta of 1, so a converter scales the queries
        tensor, arrays[0] = graph.softmax(tensor, weights), arrays[0] * np.float32(problem.beta)
    result = replace(infos[2], shape=arrays[0].shape)
    return graph.serialize([graph.node(builder.BATCH_MATMUL, [tensor, inputs[2]], result)]), arrays


def linear_model(weights: HostArray, bias: HostArray, rows: int, per_channel: bool = False) -> bytes:
    """A dynamic-range FULLY_CONNECTED from "x" to "y". `weights` are floats, outputs by inputs.

    tflite-runtime loads it only without `per_channel`. XNNPACK then repeats the one scale for each output.
    """
    graph, (outputs, inputs) = builder.ModelBuilder(), weights.shape
    steps = per_channel_int8(weights) if per_channel else quantize(weights, "int8", np.abs(weights).max() / 127)
    x = graph.input(TensorInfo((rows, inputs), "float32"), "x")
    operands = [x, graph.constant(steps), graph.constant(bias.astype(np.float32))]
    options: list[Any] = [np.int8(0), np.int8(0), False, True]  # the defaults, then asymmetric_quantize_inputs
    operator = _PER_CHANNEL_PRODUCT if per_channel else _PER_TENSOR_PRODUCT
    return graph.serialize([graph.node(operator, operands, TensorInfo((rows, outputs), "float32"), options, "y")])


def with_our_delegate(problem: Dense) -> Call:
    before = delegate.counters().run
    interpreter = _interpreter(problem, [import_interpreter().load_delegate(delegate.delegate_path())])
    interpreter.invoke()
    if delegate.counters().run == before:
        raise BackendError(f"the delegate left {problem} to the interpreter, so there is nothing of ours to time")
    return _invoke(interpreter)


def round_trip(problem: Dense) -> Call:
    """From a NumPy array to a NumPy array, as most programs call it."""
    interpreter, x = _interpreter(problem), stored(problem.values())
    source, result = _ends(interpreter)

    def run() -> HostArray:
        interpreter.set_tensor(source, x)
        interpreter.invoke()
        return interpreter.get_tensor(result)  # type: ignore[no-any-return]

    return Call(run)


def _linear(problem: Linear) -> Call:
    per_channel = loads_with_each_resolver(linear_model(np.eye(2), np.zeros(2), 1, per_channel=True))
    model = linear_model(problem.weights(), problem.bias(), problem.rows, per_channel)
    return _invoke(_loaded(model, [problem.values()]))


def _norm_model(problem: Norm) -> bytes:
    """TFLite has no operator for either norm, so a model spells it out."""
    graph = builder.ModelBuilder()
    whole, per_row = (TensorInfo((*problem.shape[:-1], width), "float32") for width in (problem.shape[-1], 1))
    last_axis = graph.constant(np.array([len(problem.shape) - 1], np.int32))
    epsilon = graph.constant(np.array([NORM_EPSILON], np.float32))

    def mean(tensor: int) -> int:
        return graph.node(builder.MEAN, [tensor, last_axis], per_row, [True])

    x = graph.input(whole)
    if not problem.rms:
        x = graph.node(builder.SUB, [x, mean(x)], whole)
    variance = graph.node(builder.ADD, [mean(graph.node(builder.MUL, [x, x], whole)), epsilon], per_row)
    y = graph.node(builder.MUL, [x, graph.node(builder.RSQRT, [variance], per_row)], whole)
    for operator, parameter in zip((builder.MUL, builder.ADD), problem.parameters().values()):
        y = graph.node(operator, [y, graph.constant(parameter)], whole)
    return graph.serialize([y])


def _invoke(interpreter: Any) -> Call:
    return Call(interpreter.invoke, lambda _: interpreter.get_tensor(_ends(interpreter)[1]))


def _interpreter(problem: Dense, delegates: Sequence[Any] = (), in_float32: bool = False) -> Any:
    data, quantization = unlabel(problem.values())
    graph, result = builder.ModelBuilder(), problem.result_info()
    tensor = graph.input(TensorInfo(data.shape, data.dtype, *quantization or ()))
    computed = TensorInfo(data.shape, "float32") if in_float32 else result
    if quantization and computed.scale is None:
        tensor = graph.node(builder.DEQUANTIZE, [tensor], computed)
    tensor = graph.softmax(tensor, computed, log=problem.log)
    model = graph.serialize([graph.node(builder.QUANTIZE, [tensor], result) if in_float32 else tensor])
    return _loaded(model, [data], delegates)


def _loaded(model: bytes, inputs: Sequence[HostArray], delegates: Sequence[Any] = ()) -> Any:
    with stderr_discarded():
        interpreter = import_interpreter().Interpreter(
            model_content=model, num_threads=1, experimental_delegates=list(delegates)
        )
        interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], np.ascontiguousarray(array))
    return interpreter


def _ends(interpreter: Any) -> tuple[int, int]:
    return interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
