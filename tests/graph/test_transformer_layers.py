"""The linear layer and the norms in a network."""

import copy
import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends import get_backend, registry
from tests.graph.networks import chain, kinds
from tests.graph.transformers import (
    TOKENS,
    WIDTH,
    block,
    encoder,
    functions,
    in_pytorch,
    matrix,
    normal,
    parameters,
    relative_error,
)
from tests.support.tensors import assert_same_bits, read_only

W = parameters()
ROWS = es.TensorInfo((None, WIDTH), "float32")


def test_an_encoder_is_near_pytorchs(backend):
    x = normal(2, 9, WIDTH)
    assert relative_error(es.load(encoder(W), [backend]).run(x)["y"], in_pytorch(x)) < 0.03


@pytest.mark.parametrize("optimize", [False, True])
def test_an_encoder_gives_the_bits_of_the_functions_at_any_size(backend, optimize):
    model, ops = es.load(encoder(W), [backend], optimize=optimize), functions(backend)
    for shape in (2, 9), (1, 1), (0, 3), (3, 70), (2, 9):
        x = read_only(normal(*shape, WIDTH))
        assert_same_bits(model.run(x)["y"], block(ops, block(ops, x, W), W), shape)


def test_threads_change_no_bit():
    inputs = [normal(2, 20 * count, WIDTH) for count in (1, 2, 3, 9)] * 5
    alone, shared = es.load(encoder(W)), es.load(encoder(W), threads=2)
    with ThreadPoolExecutor(3) as pool:
        for x, results in zip(inputs, pool.map(shared.run, inputs)):
            assert_same_bits(results["y"], alone.run(x)["y"])


OPERANDS = {
    "linear": {"bias": normal(80), "residual": normal(5, 80)},
    "layer_norm": {"weight": normal(WIDTH), "bias": normal(WIDTH, seed=1)},
    "rms_norm": {"weight": normal(WIDTH)},
}


@pytest.mark.parametrize("method", OPERANDS)
@pytest.mark.parametrize("first", [None, "constant", "input"])
@pytest.mark.parametrize("last", [None, "constant", "input"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_each_operand_is_absent_a_constant_or_a_tensor(method, first, last, dtype, tmp_path):
    forms = dict(zip(OPERANDS[method], (first, last)))
    given = {name: array.astype(dtype) for name, array in OPERANDS[method].items() if forms[name]}
    feeds = {"x": normal(5, WIDTH).astype(dtype), **{name: given[name] for name in given if forms[name] == "input"}}
    net, w = es.Network(), [W["up"]] * (method == "linear")
    tensors = {name: net.input(name, es.TensorInfo((None,) * array.ndim, dtype)) for name, array in feeds.items()}
    net.output("y", getattr(net, method)(tensors.pop("x"), *w, **{**given, **tensors}))
    es.export_onnx(net, tmp_path / "layer.onnx")
    for source in net, tmp_path / "layer.onnx":
        assert_same_bits(es.load(source).run(feeds)["y"], getattr(es, method)(feeds["x"], *w, **given))


@pytest.mark.parametrize("step", [("linear", W["q"]), ("layer_norm", None), ("rms_norm",)], ids=lambda step: step[0])
def test_a_constant_is_copied_whole_even_from_a_broadcast(step):
    number, x = np.float32([2]), normal(3, WIDTH)
    model = es.load(chain(ROWS, (*step, np.broadcast_to(number, WIDTH))))
    number[0] = 3
    assert_same_bits(model.run(x)["y"], getattr(es, step[0])(x, *step[1:], np.full(WIDTH, 2, np.float32)))


def test_a_layer_overwrites_only_what_nothing_else_reads(backend):
    def layers(ops, x):
        first = ops.linear(ops.rms_norm(x), W["q"])
        second = ops.linear(ops.layer_norm(first), W["k"], residual=first)
        return ops.linear(ops.linear(second, W["v"], residual=second), W["up"])

    net, x = es.Network(), normal(100, WIDTH)
    net.output("y", layers(net, net.input("x", ROWS)))
    model = es.load(net, [backend])
    assert_same_bits(model.run(x)["y"], layers(functions(backend), x))
    in_place = [text.split()[0] for text in model.explain().split("\nlayer ") if "in place" in text]
    assert in_place == ["linear_1", "linear_2"]


def test_the_buffers_do_not_grow_with_the_depth():
    def buffers(blocks):
        return {line.split()[-1] for line in es.load(encoder(W, blocks)).explain().splitlines() if "buffer" in line}

    assert buffers(8) == buffers(2)


def test_the_optimiser_keeps_layers_apart_and_folds_nothing_into_them():
    net, x = es.Network(), es.QTensor(np.int8(normal(3, WIDTH) * 30), 0.1)
    reals = net.scale(net.dequantize(net.input("x", es.TensorInfo(ROWS.shape, "int8", 0.1))), 0.5)
    for name in "qk":
        net.output(name, net.top_k(net.linear(reals, W[name]), 2)[0])
    net.output("turned", net.transpose(net.layer_norm(net.transpose(reals))))
    net.output("narrow", net.cast(net.rms_norm(reals), "float16"))
    optimized, as_written = es.load(net), es.load(net, optimize=False)
    assert kinds(optimized) == kinds(as_written)
    results = optimized.run(x)
    assert not np.allclose(results["q"], results["k"])
    for name, expected in as_written.run(x).items():
        assert_same_bits(results[name], expected, name)


def test_explain_gives_the_attributes_and_the_kernels():
    text = es.load(encoder(W, 1)).explain()
    assert "layer_norm(x, epsilon=0.001): float32[?, ?, 48]\n    backend cpu, kernel layer_norm" in text
    assert "linear(rms_norm_1, weights=80x48, gelu): float32[?, ?, 80]\n    backend cpu, kernel linear" in text
    assert "beta=0.1, int8)" in text


def test_a_backend_gets_only_the_layers_whose_capabilities_it_has(monkeypatch):
    class Plain:
        name, device = "plain", None
        why_unsupported = get_backend("reference").why_unsupported
        create_workload = get_backend("reference").create_workload

    monkeypatch.setattr(registry, "_backends", {})
    monkeypatch.setitem(registry._factories, "plain", Plain)
    model, x = es.load(encoder(W, 1), ["plain", "cpu"]), normal(1, 5, WIDTH)
    taken = [text.split()[0] for text in model.explain().split("\nlayer ") if "backend plain" in text]
    assert taken == ["linear_1", "linear_2", "linear_3"]
    assert relative_error(model.run(x)["y"], block(functions("reference"), x, W)) < 0.03


def test_a_pickle_holds_shared_weights_once():
    w, x = es.Weights(matrix(512, 512)), normal(2, 512)
    net = chain(es.TensorInfo((None, 512), "float32"), *[("linear", w), ("layer_norm",)] * 4)
    model = es.load(net)
    assert w.nbytes < len(pickle.dumps((w, net, model))) < 1.1 * w.nbytes
    for twin in pickle.loads(pickle.dumps(model)), es.load(pickle.loads(pickle.dumps(net))), copy.deepcopy(model):
        assert_same_bits(twin.run(x)["y"], model.run(x)["y"])


def test_a_model_copies_no_weights_and_frees_them_without_a_collection(backend):
    w = es.Weights(matrix(1024, 1024))
    memory, size = weakref.ref(w.packed.obj.base), w.nbytes
    gc.disable()
    tracemalloc.start()
    try:
        model = es.load(chain(es.TensorInfo((None, 1024), "float32"), *[("linear", w)] * 3), [backend])
        del w
        assert tracemalloc.get_traced_memory()[0] < size / 2
        model.run(normal(1, 1024))
        assert memory() is not None
        del model
        assert memory() is None
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize(
    ("info", "step", "message"),
    [
        (ROWS, ("linear", matrix(3, WIDTH)), r"w is a ndarray; pack it once with w = Weights\(matrix\)"),
        (ROWS, ("linear", W["down"]), "needs a last axis of 80; .* pack its transpose"),
        (ROWS, ("linear", W["up"], normal(WIDTH)), r"bias has shape \(48,\), .* calls for \(80,\)"),
        (ROWS, ("linear", W["up"], {"residual": normal(80)}), r"residual has shape \(80,\)"),
        (ROWS, ("linear", W["up"], {"activation": "tanh"}), "activation must be None or one of relu"),
        (ROWS, ("layer_norm", np.ones(WIDTH)), r"weight is float64, .* pass np.float32\(weight\)"),
        (ROWS, ("rms_norm", {"epsilon": -1}), "epsilon must be a number from 0"),
        (es.TensorInfo(ROWS.shape, "int8", 0.1), ("linear", W["q"]), "x is quantized, .* dequantize it first"),
        (es.TensorInfo((), "float32"), ("layer_norm",), "x is a scalar"),
    ],
)
def test_a_mistake_is_named_when_the_layer_is_added(info, step, message):
    with pytest.raises(es.ArgumentError, match=f"layer '{step[0]}_1': .*{message}"):
        chain(info, step)


def test_sizes_that_vary_are_checked_on_each_run():
    net = es.Network()
    x, residual = net.input("x", es.TensorInfo((None,) * 3, "float32")), net.input("residual", TOKENS)
    net.output("y", net.linear(x, W["down"], residual=residual))
    model = es.load(net)
    with pytest.raises(es.ArgumentError, match=r"linear_1.*residual has shape \(2, 3, 48\)"):
        model.run({"x": normal(3, 2, 80), "residual": normal(2, 3, WIDTH)})
    with pytest.raises(es.ArgumentError, match=r"linear_1.*needs a last axis of 80"):
        model.run({"x": normal(2, 3, 81), "residual": normal(2, 3, WIDTH)})
