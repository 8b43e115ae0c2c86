"""Whole models through `es.load`."""

import importlib.metadata
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.delegate import counters
from edgesoftmax.tflite.interpreter import describe_interpreter
from tests.support.contract import assert_contract
from tests.support.shared import shared_path
from tests.tflite import files
from tests.tflite.support import interpreter, invoke, logits, result_info

DIGITS = {f"digit{digit}": digit for digit in range(10)}
CLASSES = {
    "micro_speech_int8": {"yes": 2, "no": 3},
    "mnist_lstm_f32": DIGITS,
    "mnist_lstm_int8": DIGITS,
    "kws_int8": {"sample0": 5},
    "vww_f32": {"sunflower": 0},
    "vww_int8": {"sunflower": 0},
    "resnet_f32": {"cat": 3, "bird": 2},
    "resnet_int8": {"cat": 3, "bird": 2},
    "mobilenet_v1_050_uint8": {"cat": 286, "hot_dog": 935, "parrot": 89},
}
SOURCE = es.TensorInfo((None, 12), "int8", 5 / 64, -3)
RESULT = result_info("softmax", SOURCE)
SOFTMAX = builder.softmax_model(SOURCE, RESULT)


@pytest.mark.parametrize("mode", ["accurate", "tflite"])
@pytest.mark.parametrize("name", CLASSES)
def test_each_public_sample_gives_its_class_within_a_step_of_the_interpreter(name, mode):
    path = shared_path(f"models/{name}.tflite")
    model = es.load(path, mode=mode)
    assert model.explain().count(": edgesoftmax") == 1
    for sample, expected_class in CLASSES[name].items():
        x, before = np.load(path.with_suffix(f".{sample}.npy")), counters().run
        (y,) = model.run(x).values()
        assert counters().run == before + 1
        (alone,) = invoke(interpreter(path.read_bytes()), x)
        assert isinstance(y, es.QTensor) == (alone.dtype.kind != "f")
        values, tolerance = (y.data, 1) if isinstance(y, es.QTensor) else (y, 1e-5)
        assert values.argmax() == expected_class
        np.testing.assert_allclose(values.astype(float), alone, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["mnist_lstm_f32", "mnist_lstm_int8"])
def test_a_stateful_model_starts_each_run_afresh(name):
    path = shared_path(f"models/{name}.tflite")
    model, alone = es.load(path), interpreter(path.read_bytes())
    x = np.load(path.with_suffix(".digit8.npy"))
    first, second = (np.asarray(next(iter(model.run(x).values())).data) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert name.endswith("int8") or not np.array_equal(invoke(alone, x), invoke(alone, x))


def test_inputs_outputs_and_a_changing_batch(load):
    model = load(SOFTMAX)
    assert (dict(model.inputs), dict(model.outputs)) == ({"x": SOURCE}, {"y": RESULT})
    inputs = [logits("int8", (rows, 12), seed) for seed, rows in enumerate([1, 1, 7, 0, 3])]
    for x, y in zip(inputs, [model.run({"x": x})["y"] for x in inputs]):
        assert (y.scale, y.zero_point) == (1 / 256, -128)
        assert_contract(y, x, "softmax")


def test_every_form_of_one_input_gives_one_result(load):
    model, x = load(SOFTMAX), logits("int8", (5, 12))
    reals = x.dequantize()
    forms = [x.data, np.asfortranarray(x.data), reals + 0.02, reals.astype(">f8"), reals.astype("f2"), reals.tolist()]
    for form in forms:
        np.testing.assert_array_equal(model.run(form)["y"].data, model.run(x)["y"].data)


def test_a_scale_need_only_agree_as_float32(load):
    source = es.TensorInfo((1, 12), "int8", 0.1, 0)
    x = es.QTensor(logits("int8", (1, 12)).data, 0.1)
    assert_contract(load(builder.softmax_model(source, result_info("softmax", x))).run(x)["y"], x, "softmax")


@pytest.mark.parametrize(
    "value, message",
    [
        (np.zeros((1, 11)), r"shape \(1, 11\), but the model takes \(None, 12\)"),
        (np.zeros((1, 12), np.uint8), "is uint8, but the model takes int8, or floats"),
        (np.zeros((1, 12), np.int64), "is int64"),
        (es.QTensor(np.zeros((1, 12), np.int8), 0.5, -3), "pass its .dequantize"),
        (np.full((1, 12), np.nan), "holds a NaN"),
        ({"logits": np.zeros((1, 12))}, "'x' is missing"),
    ],
)
def test_a_bad_input_is_named(load, value, message):
    with pytest.raises(es.ArgumentError, match=message):
        load(SOFTMAX).run(value)


def test_an_enormous_input_is_refused(load):
    info = es.TensorInfo((None, 2), "float32")
    with pytest.raises(es.ArgumentError, match="limit of 2 GiB"):
        load(builder.softmax_model(info, info)).run(np.broadcast_to(np.float16(0), (2**28, 2)))


def test_integer_inputs_repeated_names_and_recovery_from_a_failed_run(load):
    graph, matrix = builder.ModelBuilder(), es.TensorInfo((None, None), "float32")
    inputs = [graph.input(es.TensorInfo((None,), "float32"), "x"), graph.input(es.TensorInfo((2,), "int32"), "x")]
    model = load(graph.serialize([graph.softmax(graph.node(builder.RESHAPE, inputs, matrix), matrix, name="y")]))
    x = logits("float32", (3, 4))
    with pytest.raises(es.BackendError, match="failed to run"):
        model.run({"x": x.ravel(), "x#1": [5, 5]})
    with pytest.raises(es.ArgumentError, match="is int64, but the model takes int32"):
        model.run({"x": x.ravel(), "x#1": [2**32 + 3, 4]})
    with pytest.raises(es.ArgumentError, match="is uint8, but the model takes float32"):
        model.run({"x": np.zeros(12, np.uint8), "x#1": [3, 4]})
    assert_contract(model.run({"x": x.ravel(), "x#1": [3, 4]})["y"], x, "softmax")


def test_a_shape_that_comes_from_an_inputs_values_is_followed_on_each_run(load):
    graph, x = builder.ModelBuilder(), logits("int8", (4, 8))
    source = es.TensorInfo(x.shape, "int8", x.scale, x.zero_point)
    copy = graph.node(builder.QUANTIZE, [graph.input(source, "x")], source)  # which RESHAPE may share
    reshaped = graph.node(builder.RESHAPE, [copy, graph.input(es.TensorInfo((2,), "int32"), "shape")], source)
    model = load(graph.serialize([graph.softmax(reshaped, result_info("softmax", x), name="y")]))
    for shape in (4, 8), (8, 4), (8, 4), (16, 2):
        y = model.run({"x": x, "shape": shape})["y"]
        assert_contract(y, es.QTensor(x.data.reshape(shape), x.scale, x.zero_point), "softmax")


def test_text_goes_in_as_utf_8(load, monkeypatch):
    monkeypatch.setitem(builder.TENSOR_TYPES, "bytes", 5)
    graph, words = builder.ModelBuilder(), ["yes", "modèle"]
    inputs = [graph.input(es.TensorInfo((2,), "S")), graph.constant(np.int32([1, 2]))]
    model = load(graph.serialize([graph.node(builder.RESHAPE, inputs, es.TensorInfo((1, 2), "S"), name="y")]))
    encoded = [word.encode() for word in words]
    assert model.run(words)["y"].tolist() == model.run(encoded)["y"].tolist() == [encoded]


def test_outputs_have_the_shapes_that_allocation_gives_them(load):
    model = load(files.detector(boxes=6, classes=2, detections=3))
    shapes = {"boxes": (1, 3, 4), "classes": (1, 3), "scores": (1, 3), "count": (1,)}
    assert {name: info.shape for name, info in model.outputs.items()} == shapes
    results = model.run({"offsets": np.zeros((1, 6, 4)), "logits": logits("float32", (1, 6, 3))})
    assert {name: result.shape for name, result in results.items()} == shapes


def test_results_are_the_callers_own(load):
    graph, x = builder.ModelBuilder(), logits("float32", (2, 9))
    source = graph.input(es.TensorInfo(x.shape, "float32"), "x")
    y = graph.softmax(source, es.TensorInfo(x.shape, "float32"), name="y")
    model = load(graph.serialize([y, y, source]))
    results = model.run(x)
    results["y#1"][...] = 0
    assert not np.shares_memory(results["x"], x)
    model.run(-x)
    del model
    np.testing.assert_array_equal(results["x"], x)
    assert_contract(results["y"], x, "softmax")


def test_explain_places_each_node(load):
    graph, info = builder.ModelBuilder(), es.TensorInfo((1, 5), "float32")
    declined = graph.softmax(graph.node(builder.RELU, [graph.input(info)], info), info, beta=1e-35)
    last = graph.softmax(graph.softmax(declined, info), info, log=True)
    graph.softmax(declined, info)
    model = load(graph.serialize([last]))
    assert model.explain().splitlines()[3:] == [
        "node 1 SOFTMAX: the interpreter; its beta is neither 0 nor from 1e-30 to 1e30 in size",
        "node 2 SOFTMAX, float32 to float32: edgesoftmax",
        "node 3 LOG_SOFTMAX, float32 to float32: edgesoftmax",
        "node 4 SOFTMAX: no output depends on it",
        "the interpreter runs 1 RELU",
    ]


def test_the_mode_reaches_the_delegate(load):
    x = logits("int8", (200, 12))
    x = es.QTensor(x.data, 1 / 16)  # a scale at which TFLite's log-softmax differs from exact maths
    x.data[:, :2] = 127, -122
    content = builder.softmax_model(es.TensorInfo(x.shape, "int8", 1 / 16), result_info("log_softmax", x), log=True)
    accurate, tflite = (load(content, mode=mode).run(x)["y"].data for mode in ("accurate", "tflite"))
    np.testing.assert_array_equal(tflite, invoke(interpreter(content, resolver="BUILTIN_REF"), x)[0])
    assert not np.array_equal(accurate, tflite)


def test_threads_share_a_model(load):
    model = load(SOFTMAX, threads=2)
    inputs = [logits("int8", (1 + seed % 5 * 40, 12), seed) for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(model.run, inputs)):
            assert_contract(outputs["y"], x, "softmax")


@pytest.mark.parametrize("arguments, message", [({"mode": "fast"}, "mode 'fast'"), ({"threads": 0}, "threads")])
def test_bad_arguments(load, arguments, message):
    with pytest.raises(es.ArgumentError, match=message):
        load(SOFTMAX, **arguments)


def test_an_interpreter_that_pip_did_not_install_serves(load, monkeypatch):
    monkeypatch.setattr(importlib.metadata.Distribution, "discover", lambda **_: iter(()))
    assert re.search(r" on (ai-edge-litert|tflite-runtime) \d+\.\d+", load(SOFTMAX).explain())


@pytest.mark.parametrize(
    "name, bits, remedy",
    [
        ("tflite-runtime 2.5.0.post1", 32, "tflite-runtime>=2.13"),
        ("tflite-runtime 2.12.0", 32, "tflite-runtime>=2.13"),
        ("tflite-runtime 2.12.0", 64, None),
        ("tflite-runtime 2.13.0", 32, None),
        ("ai-edge-litert 1.1.1", 64, "ai-edge-litert>=1.1.2"),
    ],
)
def test_an_interpreter_that_cannot_serve_is_refused_by_version(load, monkeypatch, name, bits, remedy):
    monkeypatch.setattr(f"{describe_interpreter.__module__}.describe_interpreter", lambda: name)
    monkeypatch.setattr(sys, "maxsize", 2 ** (bits - 1) - 1)
    with pytest.raises(es.BackendError, match=f"{name} .*{remedy}") if remedy else nullcontext():
        load(SOFTMAX)


def test_without_an_interpreter_the_error_names_the_extra(load, monkeypatch):
    for package in "ai_edge_litert", "tflite_runtime":
        monkeypatch.setitem(sys.modules, package, None)
        monkeypatch.delitem(sys.modules, f"{package}.interpreter", raising=False)
    with pytest.raises(es.Error, match=r'pip install "\.\[tflite\]"'):
        load(SOFTMAX)
