"""Models that today's exporters would not write, under `int8` and through the search for harmful layers."""

import numpy as np
import onnx
import pytest
from onnx import helper

from edgesoftmax.accelerating import checking

from .support import Builder, accelerated, normal, operators, run

K = 128


@pytest.fixture(autouse=True)
def _short_timings(monkeypatch):
    monkeypatch.setattr(checking, "SECONDS", 0.001)


def matrix(seed=0):
    return normal(K, K, seed=seed) / np.float32(K**0.5)


def start(opset=17):
    b = Builder(opset)
    return b, b.input(normal(20, K))


def error(target, source, feeds):
    ours, theirs = run(target, feeds)[0], run(source, feeds, optimized=False)[0]
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def with_weights_as_inputs(model):
    model.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in model.graph.initializer
    )
    return model


def test_a_quantized_scalar_serves_as_a_bias_and_a_factor(tmp_path):
    b, x = start()
    number = b.DequantizeLinear(np.int8(7), 0.5, np.int8(3))
    model = b.model(b.Add(b.Mul(b.MatMul(x, matrix()), number), number))
    target, _ = accelerated(model, tmp_path, int8=True)
    assert operators(target) == ["EdgeLinear"] and error(target, model, b.feeds) < 0.02


def test_the_search_runs_in_an_opset_without_where(tmp_path):
    b, x = start(8)
    large = np.float32([3000, *[1] * (K - 1)])
    harmless, harmful = b.MatMul(x, matrix()), b.MatMul(b.Mul(x, large), matrix(1) * (large == 1)[:, None])
    model = b.model(b.Sub(harmless, harmful))
    target, report = accelerated(model, tmp_path, int8=True, samples=b.feeds)
    assert [each.node for each in report.taken] == [harmless] and error(target, model, b.feeds) < 0.02


def test_a_file_of_ir_version_3_stays_valid_and_loses_its_float_weights(tmp_path):
    b, x = start(8)
    model = with_weights_as_inputs(b.model(b.MatMul(x, matrix())))
    model.ir_version = 3
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    onnx.checker.check_model(model)
    target, _ = accelerated(model, tmp_path, int8=True)
    onnx.checker.check_model(target)
    assert target.ByteSize() < model.ByteSize() / 3 and error(target, model, b.feeds) < 0.02


def test_the_report_tells_of_weights_that_a_run_may_replace(tmp_path):
    b, x = start()
    _, report = accelerated(with_weights_as_inputs(b.model(b.MatMul(x, matrix()))), tmp_path, int8=True)
    assert not report.taken and "out of the model's inputs" in report.kept[0].detail


@pytest.mark.parametrize("shape", [None, [20, K]])
def test_a_scan_still_runs_whether_or_not_its_body_declares_shapes(tmp_path, shape):
    (b, x), inner = start(), Builder()
    y = inner.Add(inner.MatMul("state", b.constant(matrix())), "row")
    state, row, result = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)
        for name, sizes in [("state", [20, K]), ("row", [K]), (y, shape)]
    )
    body = helper.make_graph(inner.nodes, "body", [state, row], [result])
    model = b.model(b.Scan(x, normal(2, K), num_scan_inputs=1, body=body))
    target, report = accelerated(model, tmp_path, int8=True)
    assert error(target, model, b.feeds) < 0.03
    assert (len(report.taken), len(report.left)) == ((1, 0) if shape else (0, 1))


def test_a_check_on_samples_writes_no_weight_twice(tmp_path):
    b, x = start()
    model = b.model(b.MatMul(x, matrix()), b.Not(np.zeros(2**17, bool)))
    sizes = []
    for samples in None, b.feeds:
        accelerated(model, tmp_path, int8=True, samples=samples)
        sizes.append((tmp_path / "target.onnx").stat().st_size)
    assert sizes[0] == sizes[1]


def test_a_source_whose_4_bit_products_stay_is_its_own_reference(tmp_path):
    b, x = start()
    steps, scales = np.full((K, K // 32, 16), 0x7A, np.uint8), normal(K * K // 32)
    y = b.MatMulNBits(x, steps, scales, K=K, N=K, bits=4, block_size=32, domain="com.microsoft")
    assert accelerated(b.model(y), tmp_path, int8=True, samples=b.feeds)[1].check.source_error is None
