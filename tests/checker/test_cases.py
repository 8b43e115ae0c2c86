"""The generated cases, those from real models, and their exact answers."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.checker.cases import generated_cases
from edgesoftmax.tflite.checker.judging import Problem
from edgesoftmax.tflite.checker.model_cases import model_cases
from tests.support.shared import shared_path


def case_named(name):
    return next(case for case in generated_cases() if case.name == name)


def save(tmp_path, content):
    path = tmp_path / "my model.tflite"
    path.unlink(missing_ok=True)  # some file systems flush when a file is truncated
    path.write_bytes(content)
    return path


def test_the_cases_are_distinct_and_cover_the_ground():
    cases = generated_cases()
    assert len({case.name for case in cases}) == len(cases)
    assert len({case.group for case in cases}) == 10
    assert {len(case.shape) for case in cases} == {1, 2, 3, 4, 5}
    assert {1, 15, 16, 17, 32000} <= {case.shape[-1] for case in cases}


def test_exact_answers():
    int8 = case_named("softmax-int8-1x4-winner-scale=0.1-zero_point=-3")
    assert Problem(int8).expected.max() == 127
    assert Problem(int8, np.int8([[5, 5], [90, -20]])).expected.tolist() == [[0, 0], [127, -128]]
    log = Problem(case_named("log_softmax-float32-1x4-winner"), np.float32([[20, 0]]))
    np.testing.assert_allclose(log.exact, [[-2.0611536e-9, -20]], rtol=1e-7)


def test_errors_are_steps_or_relative_and_nan_is_infinite():
    int8 = Problem(case_named("softmax-int8-1x4-flat-scale=0.1-zero_point=-3"))
    assert int8.errors(np.int8([[-64, -63, -128, 127]])).tolist() == [[0, 1, 64, 191]]
    floats = Problem(case_named("softmax-float32-1x4-flat"))
    assert floats.errors(np.float32([[0.25, 0.5, np.nan, np.inf]])).tolist() == [[0, 1, np.inf, np.inf]]


def test_every_node_of_a_model_is_copied(tmp_path):
    graph = builder.ModelBuilder()
    x = graph.input(es.TensorInfo((None, 3, 7), "int8", 0.25, -9))
    p = graph.softmax(x, es.TensorInfo((None, 3, 7), "int8", 1 / 256, -128), beta=0.5)
    floats = es.TensorInfo((None, 3, 7), "float32")
    y = graph.softmax(graph.node(builder.DEQUANTIZE, [p], floats), floats, log=True)
    names = [case.name for case in model_cases(save(tmp_path, graph.serialize([y]))) if case.pattern == "flat"]
    assert names == [
        "my model-node0-softmax-int8-1x3x7-flat-scale=0.25-zero_point=-9-beta=0.5",
        "my model-node2-log_softmax-float32-1x3x7-flat",
    ]


def test_a_dynamic_row_is_longer_than_the_files_1(tmp_path):
    info = es.TensorInfo((None, 4, None), "float32")
    assert {case.shape for case in model_cases(save(tmp_path, builder.softmax_model(info, info)))} == {(1, 4, 67)}


@pytest.mark.parametrize(
    ("name", "group", "shape"),
    [
        ("mobilenet_v1_050_uint8", "softmax-uint8", (1, 1001)),
        ("kws_int8", "softmax-int8", (1, 12)),
        ("mnist_lstm_f32", "softmax-float32", (1, 10)),
    ],
)
def test_public_models(name, group, shape):
    cases = model_cases(shared_path(f"models/{name}.tflite"))
    assert {(case.group, case.shape, case.beta) for case in cases} == {(group, shape, 1)}


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (es.TensorInfo((2**12 + 1, 2**12), "float32"), "the limit is"),
        (es.TensorInfo((0, 4), "float32"), "fixed sizes"),
        (es.TensorInfo((1, 4), "int8"), "exactly one scale"),
        (es.TensorInfo((1, 4), "int32"), "its type is int32"),
    ],
)
def test_a_node_that_cannot_be_checked_is_refused(tmp_path, info, message):
    with pytest.raises(es.ArgumentError, match=message):
        model_cases(save(tmp_path, builder.softmax_model(info, info)))


def test_a_damaged_model_gives_cases_or_one_clear_error(tmp_path):
    model = case_named("softmax-int8-1x4-flat-scale=0.1-zero_point=-3").model()
    damaged = [model[:size] for size in range(0, len(model), 4)]
    damaged += [model[:at] + b"\xff" + model[at + 1 :] for at in range(len(model))]
    refused = 0
    for content in damaged:
        try:
            model_cases(save(tmp_path, content))[0].model()
        except es.ArgumentError as error:
            assert "my model.tflite" in str(error)
            refused += 1
    assert refused > len(model) // 4
