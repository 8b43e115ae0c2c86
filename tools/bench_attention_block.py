"""Times a whole int8 self-attention block on the installed TFLite interpreter, with and without our delegate."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import edgesoftmax as es
from edgesoftmax.bench.timing import Effort, best_times
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.delegate import counters
from edgesoftmax.tflite.interpreter import describe_interpreter, import_interpreter

# Name: (tokens, width, heads).
BLOCKS = {
    "BERT-base": (128, 768, 12),
    "DeiT-tiny": (197, 192, 3),
    "BERT-tiny": (512, 128, 2),
}
ACTIVATION_SCALE = 1 / 32  # for values of unit variance
LOGIT_RANGE = 8


def activations(*shape: int, scale: float = ACTIVATION_SCALE, zero_point: int = 0) -> es.TensorInfo:
    return es.TensorInfo(shape, "int8", scale, zero_point)


def attention_block(tokens: int, width: int, heads: int) -> bytes:
    """Three projections, scores, softmax, the weighted sum and the output projection, with random weights."""
    rng, graph, depth = np.random.default_rng(0), builder.Graph(), width // heads

    def project(x: int) -> int:
        weights = es.quantize(rng.normal(0, width**-0.5, (width, width)), "int8", zero_point=0)
        weights = es.QTensor(np.maximum(weights.data, -127), weights.scale)  # as TFLite asks of weights
        return graph.node(builder.FULLY_CONNECTED, [x, graph.constant(weights), -1], activations(tokens, width))

    def reshape(x: int, *shape: int) -> int:
        return graph.node(builder.RESHAPE, [x, graph.constant(np.array(shape, np.int32))], activations(*shape))

    def swap_leading_axes(x: int, *shape: int) -> int:
        return graph.node(builder.TRANSPOSE, [x, graph.constant(np.array([1, 0, 2], np.int32))], activations(*shape))

    x = graph.input(activations(tokens, width))
    queries, keys, values = (
        swap_leading_axes(reshape(project(x), tokens, heads, depth), heads, tokens, depth) for _ in range(3)
    )
    scores_info = activations(heads, tokens, tokens, scale=depth**0.5 * LOGIT_RANGE / 128)
    scores = graph.node(builder.BATCH_MATMUL, [queries, keys], scores_info, options=[False, True])
    weights = graph.softmax(
        scores, activations(heads, tokens, tokens, scale=1 / 256, zero_point=-128), beta=depth**-0.5
    )
    mixed = graph.node(builder.BATCH_MATMUL, [weights, values], activations(heads, tokens, depth))
    return graph.serialize([project(reshape(swap_leading_axes(mixed, tokens, heads, depth), tokens, width))])


def loaded(model: bytes, x: np.ndarray, with_delegate: bool) -> Any:
    tflite = import_interpreter()
    delegates = [tflite.load_delegate(es.delegate_path())] if with_delegate else []
    interpreter = tflite.Interpreter(model_content=model, experimental_delegates=delegates, num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter


def output_of(interpreter: Any) -> np.ndarray:
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).astype(int)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="interleaved rounds, of which the best counts")
    effort = Effort(parser.parse_args().rounds, seconds_per_batch=0.01)

    print(f"{describe_interpreter()} with its default XNNPACK, one thread\n")
    print("| block | tokens, width, heads | alone, ms | with the delegate, ms | gain | largest difference, steps |")
    print("|---|---|---|---|---|---|")
    for name, (tokens, width, heads) in BLOCKS.items():
        model = attention_block(tokens, width, heads)
        x = es.quantize(np.random.default_rng(1).normal(size=(tokens, width)), "int8", ACTIVATION_SCALE).data
        before = counters().run
        alone, delegated = loaded(model, x, False), loaded(model, x, True)
        if counters().run != before + 1:
            raise SystemExit(f"the delegate did not run the softmax of {name}")
        difference = np.abs(output_of(alone) - output_of(delegated)).max()
        times = best_times({"alone": alone.invoke, "delegated": delegated.invoke}, effort)
        print(
            f"| {name} | {tokens}, {width}, {heads} | {times['alone'] * 1e3:.2f} | {times['delegated'] * 1e3:.2f} "
            f"| {times['alone'] / times['delegated']:.2f} | {difference} |"
        )


if __name__ == "__main__":
    main()
