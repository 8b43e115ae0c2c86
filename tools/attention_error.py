"""Prints the error of int8 attention beside that of LiteRT's three operators, on the same input."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime

import edgesoftmax as es
from edgesoftmax.bench.logits import normal
from edgesoftmax.bench.problems import Attention
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.interpreter import import_interpreter

TOKENS = 256
SENTENCE = [2735, 2006, 1996, 3829, 2422, 1010, 1998, 10825, 2033, 2000, 2300, 1996, 14732, 4826, 2851, 1012]


def minilm_layers() -> list[tuple[Any, ...]]:
    """q, k, v and the result in each layer of all-MiniLM-L6-v2, for one sentence that repeats."""
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    products = [node for node in model.graph.node if node.name.endswith(("self/MatMul", "self/MatMul_1"))]
    names = [
        name
        for first, last in zip(products[::2], products[1::2])
        for name in (*first.input, last.input[1], *last.output)
    ]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    tokens = np.array([[101, *np.resize(SENTENCE, TOKENS - 2), 102]], np.int64)
    feed = {"input_ids": tokens, "attention_mask": np.sign(tokens), "token_type_ids": 0 * tokens}
    tensors = iter(onnxruntime.InferenceSession(model.SerializeToString()).run(names, feed))
    return [(q, k.swapaxes(-1, -2).copy(), v, y) for q, k, v, y in zip(*[tensors] * 4)]


def litert_chain(q: Any, k: Any, v: Any) -> Any:
    """Its scores are quantized over their own range, as a converter calibrated on this very input would."""
    scores = es.quantize(q.dequantize() @ k.dequantize().swapaxes(-1, -2), "int8")
    graph = builder.ModelBuilder()
    q_info, k_info, v_info, scores_info = (
        es.TensorInfo(x.shape, "int8", x.scale, x.zero_point) for x in (q, k, v, scores)
    )
    inputs = [graph.input(info) for info in (q_info, k_info, v_info)]
    tensor = graph.node(builder.BATCH_MATMUL, inputs[:2], scores_info, [False, True])
    tensor = graph.softmax(tensor, es.TensorInfo(scores.shape, "int8", 1 / 256, -128), beta=q.shape[-1] ** -0.5)
    result = graph.node(builder.BATCH_MATMUL, [tensor, inputs[2]], v_info)
    interpreter = import_interpreter().Interpreter(model_content=graph.serialize([result]))
    interpreter.allocate_tensors()
    for index, x in zip(inputs, (q, k, v)):
        interpreter.set_tensor(index, x.data)
    interpreter.invoke()
    return interpreter.get_tensor(result)


def inputs() -> Iterator[tuple[str, list[list[Any]]]]:
    for shape in ((12, 128, 64), (12, 512, 64), (6, 1500, 64)):
        yield f"normal, {'x'.join(map(str, shape))}", [Attention(shape, normal, "int8", "int8").operands()]
    yield (
        f"MiniLM, 6 layers of 12x{TOKENS}x32",
        [[es.quantize(x, "int8") for x in each[:3]] for each in minilm_layers()],
    )


def main() -> None:
    print("| input | our worst | our mean | LiteRT's worst | LiteRT's mean |\n|---|---|---|---|---|")
    for name, layers in inputs():
        errors = []
        for q, k, v in layers:
            exact = es.attention(q, k, v, dtype="float64", backend="reference") / v.scale + v.zero_point
            errors.append([abs(y - exact) for y in (es.attention(q, k, v).data, litert_chain(q, k, v))])
        print(f"| {name} |", *(f"{each.max():.2f} | {each.mean():.2f} |" for each in np.swapaxes(errors, 0, 1)))


if __name__ == "__main__":
    main()
