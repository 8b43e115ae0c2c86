"""Each pass changes the layers, and not the result."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.graph import passes
from tests.graph.networks import F32, Q8, assert_close, assert_same, chain, kinds, random_network, sample
from tests.support.contract import assert_contract

F16, F64 = (es.TensorInfo(F32.shape, dtype) for dtype in ("float16", "float64"))
PER_CHANNEL = es.TensorInfo((None, 2, 10), "int8", scale=[0.1, 0.2], zero_point=[1, -2], channel_axis=1)
SWAP, TO_Q8 = ("transpose", (0, 2, 1)), ("quantize", "int8", 1 / 256, -128)
INDEX = np.arange(10) % 3


@pytest.fixture
def load_with(monkeypatch):
    def load(net, *chosen):
        with monkeypatch.context() as patch:
            patch.setattr(passes.optimize, "__defaults__", (chosen,))
            return es.load(net)

    return load


@pytest.mark.parametrize(
    ("name", "info", "steps", "remaining"),
    [
        ("drop_identity", F32, [("scale", 1), ("cast", "float32"), ("reshape", (None, 6, 10)), ("exp",)], "exp"),
        ("merge_layouts", F32, [("reshape", (-1,)), ("reshape", (-1, 5))], "reshape"),
        ("merge_layouts", F32, [("transpose", (1, 2, 0)), SWAP], "transpose"),
        ("merge_conversions", Q8, [("dequantize",), ("cast", "float16")], "dequantize"),
        ("merge_conversions", Q8, [("dequantize",), SWAP, ("quantize", "int8", 0.1, -3)], "transpose quantize"),
        ("fold_scale", F32, [("scale", 0.5), ("scale", 3), ("softmax", {"beta": -0.2})], "softmax"),
        ("fold_scale", F32, [("scale", 0.5), SWAP, ("log_softmax",)], "transpose log_softmax"),
        ("fold_scale", F32, [("scale", 0.5), ("scatter_softmax", INDEX)], "scatter_softmax"),
        ("fold_scale", Q8, [("dequantize",), ("scale", -0.5), ("softmax",)], "dequantize softmax"),
        ("fold_scale", Q8, [("dequantize",), ("scale", 0), ("softmax",)], "dequantize softmax"),
        ("fold_decoder", Q8, [("dequantize",), ("softmax",)], "softmax"),
        ("fold_decoder", Q8, [("dequantize",), ("reshape", (-1, 5)), ("softmax",)], "reshape softmax"),
        ("fold_decoder", PER_CHANNEL, [("dequantize",), SWAP, ("softmax",)], "transpose softmax"),
        ("fold_decoder", F16, [("cast", "float32"), ("scatter_log_softmax", INDEX)], "scatter_log_softmax"),
        ("fold_logarithm", F32, [("softmax", 1), ("log",)], "log_softmax"),
        ("fold_logarithm", F32, [("log_softmax",), SWAP, ("exp",)], "softmax transpose"),
        ("fold_logarithm", F32, [("scatter_softmax", INDEX), ("log",)], "scatter_log_softmax"),
        ("fold_encoder", F32, [("softmax",), TO_Q8], "softmax"),
        ("fold_encoder", F32, [("log_softmax",), ("reshape", (-1,)), ("cast", "float16")], "log_softmax reshape"),
        ("absorb_layouts", F32, [SWAP, ("softmax",), SWAP], "softmax"),
        ("absorb_layouts", F32, [("transpose", (1, 2, 0)), ("softmax", (1, 2)), SWAP], "softmax transpose"),
        ("absorb_layouts", F32, [("reshape", (-1, 60)), ("softmax",), ("reshape", (-1, 6, 10))], "softmax"),
        ("absorb_layouts", F32, [("reshape", (-1, 10)), ("softmax", 0), ("reshape", (-1,))], "softmax reshape"),
    ],
)
def test_a_pass_alone(load_with, name, info, steps, remaining):
    net, x = chain(info, *steps), sample(info)
    plain, optimised = load_with(net), load_with(net, getattr(passes, name))
    assert len(kinds(plain)) == len(steps)
    assert kinds(optimised) == remaining.split()
    assert_close(optimised.run(x)["y"], plain.run(x)["y"])


@pytest.mark.parametrize(
    ("info", "steps"),
    [
        (F32, [("scale", -1), ("softmax",)]),
        (F32, [("scale", 0), ("log_softmax",)]),
        (F32, [("scale", 1e-20), ("softmax", {"beta": 1e-20})]),
        (F16, [("scale", 0.3), ("softmax",)]),
        (F16, [("softmax",), ("log",)]),
        (F16, [("softmax",), TO_Q8]),
        (F32, [("softmax", {"dtype": "int8"}), ("dequantize",), ("log",)]),
        (F32, [("cast", "float16"), ("softmax",)]),
        (F32, [("quantize", "int8", 0.5), ("dequantize",)]),
        (F32, [("softmax",), ("quantize", "int8", [0.01] * 6, 0, 1)]),
        (F32, [("scatter_softmax", INDEX, -1, None, 0.5), ("log",)]),
        (F32, [("reshape", (-1, 4)), ("softmax",), ("reshape", (-1, 6, 10))]),
        (F64, [("cast", "float32"), ("softmax",)]),
        (F64, [("softmax", {"dtype": "float32"}), ("cast", "float64")]),
        (Q8, [("dequantize", "float16"), ("softmax",)]),
        (Q8, [("dequantize",), ("quantize", "int8", 0.2)]),
        (PER_CHANNEL, [("dequantize",), ("reshape", (-1, 4)), ("softmax",)]),
    ],
)
def test_what_would_change_the_result_is_left_alone(info, steps):
    net, x = chain(info, *steps), sample(info)
    if info.scale is None:
        x[0, 0, 0], x[1, 0, 0], x[2, 0, 0] = -np.inf, np.inf, 200
    optimised = es.load(net)
    assert len(kinds(optimised)) == len(steps)
    assert_same(optimised.run(x)["y"], es.load(net, optimize=False).run(x)["y"])


def test_a_qdq_head_is_one_int8_workload():
    steps = [("dequantize",), ("scale", 0.5), SWAP, ("softmax",), ("log",), SWAP, ("quantize", "int8", 1 / 16, 127)]
    model, q = es.load(chain(Q8, *steps)), sample(Q8)
    assert kinds(model) == ["log_softmax"]
    assert es.plan(es.log_softmax, Q8, 1, beta=0.5).kernel in model.explain()
    assert "fused with scale_1, dequantize_1, log_1, transpose_1, transpose_2, quantize_1" in model.explain()
    assert_contract(model.run(q)["y"], q, "log_softmax", 1, 0.5)


def test_tensors_that_are_also_outputs_keep_their_values():
    net = es.Network()
    reals = net.dequantize(net.input("x", Q8))
    scaled = net.scale(reals, 2)
    moved = net.transpose(scaled)
    p = net.softmax(moved)
    results = [reals, scaled, moved, p, net.log(p), net.transpose(p), net.quantize(p, "uint8", 1 / 256)]
    for number, tensor in enumerate(results):
        net.output(f"y{number}", tensor)
    q = sample(Q8)
    plain, optimised = es.load(net, optimize=False).run(q), es.load(net).run(q)
    for name, expected in plain.items():
        assert_close(optimised[name], expected)


def test_softmax_then_log_no_longer_underflows():
    x = np.float32([200, 0])
    assert es.load(chain(es.TensorInfo((2,), "float32"), ("softmax",), ("log",))).run(x)["y"][1] == -200


@pytest.mark.parametrize("count", [150, pytest.param(10_000, marks=pytest.mark.full)])
def test_random_networks(count):
    for seed in range(count):
        net = random_network(seed)
        x = sample(net.inputs["x"], seed)
        plain, optimised = (es.load(net, optimize=optimize).run(x) for optimize in (False, True))
        for name, expected in plain.items():
            assert_close(optimised[name], expected, 1e-4)
