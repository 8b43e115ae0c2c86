"""Attention as a layer, and through ONNX."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import edgesoftmax as es
from tests.support.attention import Case, reals
from tests.support.tensors import assert_same_bits

CASES = [
    Case(),
    Case(5, 9, 3, 7, heads=6, batch=(2,), causal=True, beta=-0.3),
    Case(9, 5, causal=True, mask="full", bias="padding"),
    Case(types=("float16",) * 3, mask="queries"),
    Case(types=("float64",) * 3, bias="heads"),
    Case(types=("int8", "uint8", "int8"), zero_points=(3, -4, 5), causal=True),
    Case(1, types=("float32", "int8", "int8"), mask="padding"),
    Case(types=("int8",) * 3, dtype="float32", bias="full"),
]


def info_of(x):
    """With any number of tokens."""
    shape = (*x.shape[:-2], None, x.shape[-1])
    return es.TensorInfo(shape, x.dtype, *((x.scale, x.zero_point) if isinstance(x, es.QTensor) else ()))


def network_of(case, as_inputs):
    operands, options = case.arguments()
    net, feeds = es.Network(), dict(zip("qkv", operands))
    tensors = [net.input(name, info_of(x)) for name, x in feeds.items()]
    for name in ("mask", "bias") if as_inputs else ():
        if options[name] is not None:
            feeds[name] = options[name]
            options[name] = net.input(name, es.TensorInfo(feeds[name].shape, feeds[name].dtype))
    net.output("y", net.attention(*tensors, **options, dtype=case.dtype))
    return net, feeds


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(CASES.index(case)))
@pytest.mark.parametrize("as_inputs", [False, True])
def test_the_layer_and_its_file_give_what_the_function_does(case, as_inputs, tmp_path):
    (net, feeds), (operands, options) = network_of(case, as_inputs), case.arguments()
    expected = es.attention(*operands, **options, dtype=case.dtype)
    assert_same_bits(es.load(net).run(feeds)["y"], expected)

    es.export_onnx(net, tmp_path / "attention.onnx")
    onnx.checker.check_model(tmp_path / "attention.onnx", full_check=True)
    assert_same_bits(es.load(tmp_path / "attention.onnx").run(feeds)["y"], expected)

    session = onnxruntime.InferenceSession(tmp_path / "attention.onnx")
    (y,) = session.run(None, {name: x.data if isinstance(x, es.QTensor) else x for name, x in feeds.items()})
    if isinstance(expected, es.QTensor):
        assert abs(y.astype(int) - expected.data).max() <= 1
    else:
        np.testing.assert_allclose(y, reals(expected), atol=1e-5 if case.types[0] == "float32" else 5e-3)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("int8", [False, True])
def test_int8_reaches_the_kernel_and_survives_the_file(dtype, int8, tmp_path):
    operands, options = Case(70, 90, 64, 64, types=(dtype,) * 3, mask="padding").arguments()
    net, feeds = es.Network(), dict(zip("qkv", operands))
    net.output("y", net.attention(*(net.input(name, info_of(x)) for name, x in feeds.items()), **options, int8=int8))
    es.export_onnx(net, tmp_path / "attention.onnx")
    for model in es.load(net), es.load(tmp_path / "attention.onnx"):
        assert (", int8)" in model.explain()) == int8
        assert_same_bits(model.run(feeds)["y"], es.attention(*operands, **options, int8=int8))


def test_one_model_takes_a_growing_cache_and_checks_it():
    case = Case(1, heads=4, types=("int8",) * 3)
    model = es.load(network_of(case, False)[0])
    for keys in (1, 2, 100):
        operands, _ = replace(case, keys=keys).arguments()
        assert_same_bits(model.run(dict(zip("qkv", operands)))["y"], es.attention(*operands))
    with pytest.raises(es.ArgumentError, match=r"attention_1.*v has shape"):
        model.run({"q": operands[0], "k": operands[1], "v": operands[2][:, 1:]})


@pytest.mark.parametrize(("dtype", "layers"), [("int8", 1), ("int16", 3)])
def test_the_optimiser_folds_only_what_attention_takes(dtype, layers):
    net = es.Network()
    x = net.dequantize(net.input("x", es.TensorInfo((2, 9, 4), dtype, 0.01)))
    net.output("y", net.quantize(net.attention(x, x, x), dtype, 0.01, 0))
    model = es.load(net, profile=True)
    model.run(np.ones((2, 9, 4), dtype))
    assert model.profile().to_json().count('"kernel"') == layers


def test_keys_must_be_real_tensors():
    net = es.Network()
    q, index = net.input("q", es.TensorInfo((3, 4), "float32")), net.input("i", es.TensorInfo((3, 4), "int32"))
    for k in (np.zeros((3, 4)), index, None):
        with pytest.raises(es.ArgumentError, match="attention"):
            net.attention(q, k, q)
