"""Small models for checking layers, and the means to check them."""

import importlib.util
from pathlib import Path

import numpy as np

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.checker.judging import Tolerance
from edgesoftmax.tflite.checker.layers.checking import check_layers
from edgesoftmax.tflite.checker.layers.graph import Graph
from edgesoftmax.tflite.checker.subjects import choose_subject
from tests.support.skips import skip_unavailable

CONV_2D = builder.Operator(3, 1)
NONE, RELU = np.int8(0), np.int8(1)


def schema():
    if not importlib.util.find_spec("ai_edge_litert"):
        skip_unavailable("LiteRT's schema classes, which tflite-runtime lacks")
    return importlib.import_module("ai_edge_litert.schema_py_generated")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def floats(*shape):
    return es.TensorInfo(shape, "float32")


def residual_model(dtype="float32", name=None):
    """CONV_2D, CONV_2D, ADD, CONV_2D at a stride of 2, FULLY_CONNECTED and SOFTMAX. `name` is for the sum."""
    graph, seeds, scale = builder.ModelBuilder(), iter(range(1, 99)), 1 / 32

    def info(*shape):
        return floats(*shape) if dtype == "float32" else es.TensorInfo(shape, dtype, scale, 0)

    def weights(*shape):
        w, bias = normal(*shape, seed=next(seeds)) / np.prod(shape[1:]) ** 0.5, normal(shape[0], seed=next(seeds)) / 4
        if dtype == "float32":
            return graph.constant(w.astype(dtype)), graph.constant(bias)
        step = float(np.float32(abs(w).max() / 127))
        stored = es.QTensor(np.rint(w / step).astype(dtype), step, 0)
        return graph.constant(stored), graph.constant(np.rint(bias / step / scale).astype("int32"))

    def conv(x, size, stride=1):
        return graph.node(CONV_2D, [x, *weights(4, 3, 3, 4)], info(1, size, size, 4), [NONE, stride, stride, NONE])

    first = conv(graph.input(info(1, 6, 6, 4), "image"), 6)
    total = graph.node(builder.ADD, [first, conv(first, 6)], info(1, 6, 6, 4), [RELU], name)
    logits = graph.node(builder.FULLY_CONNECTED, [conv(total, 3, 2), *weights(5, 36)], info(1, 5), [NONE])
    result = floats(1, 5) if dtype == "float32" else es.TensorInfo((1, 5), dtype, 1 / 256, -128)
    content = graph.serialize([graph.softmax(logits, result)])
    return content if dtype == "float32" else edited(content, _quantize_biases), normal(1, 6, 6, 4)


def _quantize_biases(model):
    (graph,) = model.subgraphs
    for x, w, bias in ([graph.tensors[i] for i in node.inputs] for node in graph.operators if len(node.inputs) == 3):
        bias.quantization = schema().QuantizationParametersT()
        bias.quantization.scale, bias.quantization.zeroPoint = x.quantization.scale * w.quantization.scale, [0]


def edited(content, edit):
    import flatbuffers

    model, writer = schema().ModelT.InitFromPackedBuf(content, 0), flatbuffers.Builder()
    edit(model)
    writer.Finish(model.Pack(writer), b"TFL3")
    return bytes(writer.Output())


def check(library, model, sample, *, command=None, tolerance=None, timeout=30, only=(), require=(), **options):
    """`model` is a path, or bytes to write into the current folder."""
    if isinstance(model, bytes):
        Path("m.tflite").write_bytes(model)
        model = "m.tflite"
    subject = choose_subject(library and str(library), options, command)
    return check_layers(subject, Graph(model), sample, tolerance or Tolerance(), timeout, only, require)


def labels(report):
    return [layer.label for layer in report.layers]


def failures(report):
    return {failure.name: failure.cause.label for failure in report.failures}
