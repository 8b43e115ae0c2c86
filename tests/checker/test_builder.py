"""The real interpreter reads what the builder writes."""

import re
import sys

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.interpreter import describe_interpreter, import_interpreter
from edgesoftmax.tflite.model_file import parse_model_file, read_model_file


def run(model, x):
    interpreter = import_interpreter().Interpreter(model_content=model)
    interpreter.resize_tensor_input(0, x.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("beta", [1.0, 0.25, 0.0])
def test_beta_reaches_the_kernel(beta):
    info = es.TensorInfo((None, 3), "float32")
    x = np.float32([[0, 1, 2], [4, 0, -4]])
    exps = np.exp(beta * x)
    y = run(builder.softmax_model(info, info, beta=beta), x)
    np.testing.assert_allclose(y, exps / exps.sum(-1, keepdims=True), rtol=1e-5)


def test_quantization_reaches_the_kernel():
    x, y = es.TensorInfo((1, 2), "int8", 0.25, 3), es.TensorInfo((1, 2), "int8", 1 / 16, 127)
    # log(1 / (1 + e)) is -1.313, or -21 steps; its partner is -5 steps.
    assert run(builder.softmax_model(x, y, log=True), np.int8([[0, 4]])).tolist() == [[106, 122]]


@pytest.mark.parametrize(
    ("log", "dtype", "version"), [(False, "uint8", 1), (False, "int8", 2), (False, "int16", 3), (True, "int8", 2)]
)
def test_the_operator_has_the_converters_version(tmp_path, log, dtype, version):
    info = es.TensorInfo((1, 2), dtype, 0.25, 0)
    (tmp_path / "m.tflite").write_bytes(builder.softmax_model(info, info, log=log))
    assert read_model_file(tmp_path / "m.tflite").model["operator_codes"][0]["version"] == version


def float16_version():
    info = es.TensorInfo((1, 2), "float16")
    return parse_model_file(builder.softmax_model(info, info), "").model["operator_codes"][0]["version"]


def test_float16_has_version_4_where_the_interpreter_knows_it():
    package, release = describe_interpreter().split()
    knows = package == "ai-edge-litert" and tuple(map(int, re.findall(r"\d+", release))) >= (2, 4)
    assert float16_version() == (4 if knows else 1)


def test_without_an_interpreter_float16_has_the_version_that_all_load(monkeypatch):
    for package in "ai_edge_litert", "tflite_runtime":
        monkeypatch.setitem(sys.modules, package, None)
        monkeypatch.delitem(sys.modules, f"{package}.interpreter", raising=False)
    assert float16_version() == 1


def test_constants_and_options():
    weights = np.arange(8, dtype=np.float32).reshape(2, 4)
    graph = builder.ModelBuilder()
    x = graph.input(es.TensorInfo((3, 4), "float32"))
    info = es.TensorInfo((3, 2), "float32")
    product = graph.node(builder.BATCH_MATMUL, [x, graph.constant(weights.astype(">f4"))], info, [False, True])
    rectified = graph.node(builder.ADD, [product, graph.constant(np.float32([-20, 0]))], info, [np.int8(1)])
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert (run(graph.serialize([rectified]), values) == np.maximum(values @ weights.T + [-20, 0], 0)).all()


def test_what_tflite_cannot_hold_is_refused():
    info = es.TensorInfo((1, 2), "float32")
    with pytest.raises(es.ArgumentError, match="LOG_SOFTMAX has none"):
        builder.softmax_model(info, info, log=True, beta=2)
    with pytest.raises(es.ArgumentError, match="cannot be float64"):
        builder.softmax_model(es.TensorInfo((1, 2), "float64"), info)
