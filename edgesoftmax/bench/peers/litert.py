"""LiteRT or tflite-runtime, with its default XNNPACK. Its input stays in the interpreter's own buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.arrays import HostArray
from ...core.errors import BackendError
from ...core.qtensor import unlabel
from ...core.quiet import stderr_discarded
from ...core.tensor_info import TensorInfo
from ...tflite import builder, delegate
from ...tflite.interpreter import import_interpreter
from ..problems import Call, Dense, Problem, stored

_SOFTMAX_TYPES = ("float32", "float16", "int8", "uint8", "int16")
_LOG_SOFTMAX_TYPES = ("float32", "int8", "uint8")


def solve(problem: Problem) -> Call | None:
    if not isinstance(problem, Dense) or problem.causal or problem.k or problem.axis != -1:
        return None
    if problem.dtype not in (_LOG_SOFTMAX_TYPES if problem.log else _SOFTMAX_TYPES):
        return None
    if problem.dtype == "float16" and import_interpreter().__package__ == "tflite_runtime":
        return None
    return _invoke(_interpreter(problem))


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


def _invoke(interpreter: Any) -> Call:
    return Call(interpreter.invoke, lambda _: interpreter.get_tensor(_ends(interpreter)[1]))


def _interpreter(problem: Dense, delegates: Sequence[Any] = ()) -> Any:
    data, quantization = unlabel(problem.values())
    graph, result = builder.Graph(), problem.result_info()
    tensor = graph.input(TensorInfo(data.shape, data.dtype, *quantization or ()))
    if quantization and result.scale is None:
        tensor = graph.node(builder.DEQUANTIZE, [tensor], result)
    model = graph.serialize([graph.softmax(tensor, result, log=problem.log)])
    with stderr_discarded():
        interpreter = import_interpreter().Interpreter(
            model_content=model, num_threads=1, experimental_delegates=list(delegates)
        )
        interpreter.allocate_tensors()
    interpreter.set_tensor(_ends(interpreter)[0], data)
    return interpreter


def _ends(interpreter: Any) -> tuple[int, int]:
    return interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
