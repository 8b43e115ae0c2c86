"""The files that each release stored give the results that it gave."""

import numpy as np
import onnxruntime
import pytest

import edgesoftmax as es

from . import FOLDER


def each_release(name):
    return pytest.mark.parametrize("path", sorted(FOLDER.glob(f"*/{name}")), ids=lambda path: path.parent.name)


def stored(path, inputs, outputs):
    """The inputs that were recorded with a file, and all its arrays."""
    with np.load(path.with_suffix(".npz")) as file:
        arrays = dict(file)
    assert {*inputs, *outputs} == {name.removesuffix(".real") for name in arrays}
    return {name: arrays[name] for name in inputs}, arrays


def assert_close(name, result, expected, tolerance):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype), name
    relative = {"float16": 1e-3, "float32": 1e-5}.get(expected.dtype.name, 0)
    np.testing.assert_allclose(result.astype(float), expected.astype(float), relative, tolerance, err_msg=name)


@each_release("network.onnx")
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_saved_network(path, backend):
    model = es.load(path, [backend])
    inputs, arrays = stored(path, model.inputs, model.outputs)
    results = model.run(inputs)
    for name in model.outputs:
        result, real = results[name], arrays.get(f"{name}.real")
        quantized = isinstance(result, es.QTensor)
        assert_close(name, result.data if quantized else result, arrays[name], 1 if quantized else 1e-5)
        if real is not None:
            steps = es.QTensor(arrays[name], result.scale, result.zero_point, result.channel_axis)
            assert_close(name, steps.dequantize(), real, 0)


def assert_accelerated_results(results, arrays):
    for name, result in results.items():
        # In 8-bit attention, instruction sets differ by up to 0.3 of a step of v.
        tolerance = 0.01 if name == "quantized" else 1e-5 if result.dtype.kind == "f" else 1
        assert_close(name, result, arrays[name], tolerance)


@each_release("accelerated.onnx")
def test_an_accelerated_model_in_onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(es.onnxruntime_path())
    session = onnxruntime.InferenceSession(path, options)
    outputs = [output.name for output in session.get_outputs()]
    inputs, arrays = stored(path, [given.name for given in session.get_inputs()], outputs)
    assert_accelerated_results(dict(zip(outputs, session.run(None, inputs))), arrays)


@each_release("accelerated.onnx")
def test_an_accelerated_model_through_load(path):
    model = es.load(path)
    inputs, arrays = stored(path, model.inputs, model.outputs)
    results = model.run(inputs)
    assert_accelerated_results({name: results[name] for name in model.outputs}, arrays)
