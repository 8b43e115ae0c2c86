"""Exported ONNX is valid, runs in ONNX Runtime, and loads back to the same bits."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import edgesoftmax as es
from tests.cli.terminal import OLD_ONNX
from tests.formats.onnx_models import run_in_onnxruntime
from tests.graph.networks import F32, Q8, assert_close, assert_same, chain, kinds, random_network, sample
from tests.support.contract import assert_contract

F16, BF16, F64 = (es.TensorInfo(F32.shape, dtype) for dtype in ("float16", "bfloat16", "float64"))
VARYING = es.TensorInfo((None, None, None), "float32")
Q16 = es.TensorInfo(F32.shape, "int16", 0.0003)
PER_CHANNEL = es.TensorInfo((None, 2, 10), "int8", scale=[0.1, 0.2], zero_point=[1, -2], channel_axis=1)
INDEX = np.arange(10) % 3


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a head.onnx"


def round_trip(net, path, inputs, in_onnxruntime=True, compare=assert_same):
    es.export_onnx(net, path)
    onnx.checker.check_model(path, full_check=True)
    original, loaded = es.load(net), es.load(path)
    assert (loaded.inputs, loaded.outputs) == (original.inputs, original.outputs)
    expected, results = original.run(inputs), loaded.run(inputs)
    for name in expected:
        compare(results[name], expected[name])
    for optimize in (False, True) if in_onnxruntime else ():
        for name, result in run_in_onnxruntime(path, inputs, optimize).items():
            assert_close(result, expected[name], 1e-4)
    return original, loaded


@pytest.mark.parametrize(
    ("info", "steps"),
    [
        (F32, [("softmax", 1, {"beta": 0.3})]),
        (F32, [("log_softmax", (1, 2), {"beta": -0.3, "dtype": "int8"})]),
        (VARYING, [("softmax", (0, 2))]),
        (VARYING, [("log_softmax", None)]),
        (VARYING, [("softmax", ())]),
        (VARYING, [("reshape", (-1, None)), ("transpose",)]),
        (F16, [("log_softmax", {"beta": 0.7})]),
        (F16, [("scale", 0.3), ("exp",), ("log",)]),
        (BF16, [("softmax", {"beta": 0.7})]),
        (F64, [("softmax", {"beta": 0.1, "dtype": "float32"})]),
        (Q8, [("softmax",)]),
        (Q8, [("log_softmax", 0, {"beta": -1.1, "dtype": "float64"})]),
        (Q8, [("softmax", {"dtype": "uint8", "scale": 0.003, "zero_point": 9})]),
        (Q8, [("dequantize", "float16")]),
        (Q8, [("reshape", (-1, 4))]),
        (Q16, [("log_softmax",)]),
        (PER_CHANNEL, [("transpose",), ("softmax", 1, {"dtype": "float32"})]),
        (F32, [("quantize", "uint8", np.linspace(0.02, 0.1, 10), 128, -1)]),
        (es.TensorInfo((None, 1, 10), "int8", [0.1], [3], 1), [("transpose",), ("softmax", 0)]),
        (es.TensorInfo((1, 10), "float32"), [("quantize", "int8", [0.1], [3], 0)]),
        (es.TensorInfo((), "float32"), [("softmax", None)]),
    ],
)
def test_round_trip(path, info, steps):
    inputs = {"x": sample(info)}
    original, loaded = round_trip(chain(info, *steps), path, inputs, in_onnxruntime=info is not BF16)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    if len(steps) == 1:
        assert kinds(loaded) == kinds(original)


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("beta", [2.0, 0.0, -0.5])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_minus_infinity_stays_excluded_for_any_beta(path, op, beta, dtype):
    info = es.TensorInfo(F32.shape, dtype)
    x = sample(info)
    x[:, :, 3] = x[0, 0, 1:] = -np.inf
    round_trip(chain(info, (op, {"beta": beta})), path, {"x": x})
    excluded = run_in_onnxruntime(path, {"x": x})["y"][np.isinf(x)]
    # ONNX Runtime 1.19 gives a denormal for exp(-inf) in float64.
    np.testing.assert_allclose(excluded, 0 if op == "softmax" else -np.inf, atol=np.finfo(np.float64).tiny)


@pytest.mark.parametrize("count", [40, pytest.param(3000, marks=pytest.mark.full)])
def test_random_networks(path, count):
    for seed in range(count):
        net = random_network(seed)
        # Its own transposes may merge with those that carry several axes, which changes the order of a sum.
        round_trip(net, path, {"x": sample(net.inputs["x"], seed)}, compare=assert_close)


@pytest.mark.parametrize("op", ["softmax_grad", "log_softmax_grad"])
@pytest.mark.parametrize("info", [F32, F16])
def test_gradients_carry_a_definition_that_onnxruntime_runs(path, op, info):
    net = es.Network()
    net.output("dx", getattr(net, op)(net.input("dy", info), net.input("x", info), (0, 2), beta=-0.3))
    inputs = {"dy": sample(info, 1), "x": sample(info, 2)}
    inputs["x"][0, 0, 0] = -np.inf
    round_trip(net, path, inputs)


def grouped_network():
    net = es.Network()
    q, x, index = net.input("q", Q8), net.input("x", F32), net.input("index", es.TensorInfo((10,), "int64"))
    net.output("p", net.scatter_softmax(q, INDEX, -1, 4, 0.25, beta=0.3))
    net.output("logp", net.scatter_log_softmax(x, index))
    net.output("dx", net.scatter_softmax_grad(net.exp(x), x, INDEX, beta=2))
    net.output("dlog", net.scatter_log_softmax_grad(net.exp(x), x, index))
    net.output("head", net.log_softmax(q, (0, 2), beta=-0.3))
    net.output("dense", net.softmax_grad(net.exp(x), x, 1))
    return net


GROUPED_INPUTS = {"q": sample(Q8), "x": sample(F32), "index": INDEX[::-1]}


def test_scatter_layers_use_our_domain(path):
    round_trip(grouped_network(), path, GROUPED_INPUTS, in_onnxruntime=False)
    model = onnx.load(path)
    assert {entry.domain: entry.version for entry in model.opset_import} == {"": 18, "edgesoftmax": 1}
    model.opset_import[1].version = 2
    with pytest.raises(es.ArgumentError, match="opset 2 of edgesoftmax is not supported"):
        es.import_onnx(model)


def test_an_index_may_be_big_endian(path):
    round_trip(chain(F32, ("scatter_softmax", INDEX.astype(">i4"))), path, {"x": sample(F32)}, in_onnxruntime=False)


def test_the_file_that_version_0_1_saved_still_opens():
    """Never write this file again: it stands for those that users keep."""
    results = es.load(Path(__file__).with_name("saved_by_0.1.0.onnx")).run(GROUPED_INPUTS)
    for name, expected in es.load(grouped_network()).run(GROUPED_INPUTS).items():
        assert_same(results[name], expected)
    assert_contract(results["head"], GROUPED_INPUTS["q"], "log_softmax", (0, 2), -0.3)


def dense_network():
    """The forms that `grouped_network` does not write: Where, Shape, casts, int16 and a scale for each channel."""
    net = es.Network()
    x, half, q = net.input("x", VARYING), net.input("half", F16), net.input("q", PER_CHANNEL)
    net.output("p", net.softmax(x, (0, 2), beta=-0.3))
    net.output("rows", net.reshape(x, (-1, 5)))
    net.output("glue", net.log(net.scale(net.exp(half), 0.3)))
    net.output("dlog", net.log_softmax_grad(half, half, 1, beta=0.7))
    net.output("q16", net.log_softmax(q, beta=0.3, dtype="int16"))
    return net


def test_the_dense_file_that_version_0_1_saved_still_opens():
    """Never write this one again either."""
    inputs = {"x": sample(F32), "half": sample(F16), "q": sample(PER_CHANNEL)}
    inputs["x"][0, 0, 0] = -np.inf
    results = es.load(Path(__file__).with_name("saved_by_0.1.0_dense.onnx")).run(inputs)
    for name, expected in es.load(dense_network()).run(inputs).items():
        assert_same(results[name], expected)
    assert_contract(results["p"], inputs["x"], "softmax", (0, 2), -0.3)
    assert_contract(results["q16"], inputs["q"], "log_softmax", -1, 0.3)


def test_a_file_too_long_to_load_is_not_written(path):
    with pytest.raises(es.ArgumentError, match="limit of 10000 inputs and nodes"):
        es.export_onnx(chain(Q8, *[("softmax", -1, {"beta": 0.5})] * 2500), path)
    assert not path.exists()


def test_names_never_clash(path):
    net = es.Network()
    x = net.input("é x", F32)
    net.output("é x", x)
    net.output("same", net.exp(net.softmax(x, name="same"), name="same"))
    net.output("same_2", net.exp(x, name="é x"))
    round_trip(net, path, {"é x": sample(F32)})


def test_a_scale_that_another_tool_changed_wins_over_our_note(path):
    es.export_onnx(chain(Q8, ("softmax",)), path)
    model = onnx.load(path)
    model.graph.initializer[0].raw_data = np.float32(0.25).tobytes()
    assert es.import_onnx(model).inputs["x"].scale == 0.25


def test_the_file_names_the_release_that_wrote_it(path):
    es.export_onnx(chain(F32), path)
    assert (onnx.load(path).producer_name, onnx.load(path).producer_version) == ("edgesoftmax", es.__version__)


def test_a_file_descriptor_is_no_path(path):
    with path.open("wb") as file, pytest.raises(es.ArgumentError, match="path must be"):
        es.export_onnx(chain(F32), file.fileno())


def test_a_failed_export_leaves_the_old_file(path):
    path.write_bytes(OLD_ONNX)
    with pytest.raises(es.ArgumentError, match=r"layer 'quantize_1': .* range"):
        es.export_onnx(chain(F32, ("quantize", "int8", 1e-60)), path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [OLD_ONNX]


def test_a_quantizer_leaves_our_nodes_alone_and_their_earlier_names_load(tmp_path):
    from onnxruntime import quantization

    net, path, x = es.Network(), tmp_path / "head.onnx", np.random.default_rng(0).random((2, 5, 8), np.float32)
    source = net.input("x", es.TensorInfo(x.shape, "float32"))
    net.output("y", net.top_k(net.attention(source, source, source), 2)[0])
    expected = es.load(net).run(x)["y"]
    es.export_onnx(net, path)
    quantization.quantize_dynamic(path, tmp_path / "quantized.onnx")
    np.testing.assert_allclose(run_in_onnxruntime(tmp_path / "quantized.onnx", {"x": x})["y"], expected, 1e-5)

    model = onnx.load(path)
    ours = [each for each in model.graph.node if each.domain]
    assert len(ours) == 2 and not any(onnx.defs.has(each.op_type) for each in ours)
    for each in ours:
        each.op_type = each.op_type.removeprefix("Edge")
    np.testing.assert_array_equal(es.load(es.import_onnx(model)).run(x)["y"], expected)
