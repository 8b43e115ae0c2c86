"""The linear layer and the norms, to ONNX and back."""

import gc
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_ir.serde import TensorProtoTensor
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import edgesoftmax as es
from edgesoftmax.backends.cpu import packing
from edgesoftmax.cli import main
from edgesoftmax.descriptors.linear import ACTIVATIONS
from edgesoftmax.onnx.heads import importer, own_domain, registry  # noqa: F401 - the importer fills the registry
from tests.formats.onnx_models import load, make_model, node, run_in_onnxruntime
from tests.graph.networks import assert_close, chain, kinds
from tests.graph.transformers import WIDTH, encoder, matrix, normal, parameters, relative_error
from tests.support.tensors import assert_same_bits

W, X = parameters(), normal(2, 9, WIDTH)


@pytest.fixture
def save(tmp_path):
    def save(net):
        es.export_onnx(net, tmp_path / "saved.onnx")
        return tmp_path / "saved.onnx"

    return save


def exactly():
    """The networks' own tests hold this to PyTorch, which the oldest Python goes without."""
    return es.load(encoder(W), ["reference"]).run(X)["y"]


def rows(length):
    return es.TensorInfo((None, length), "float32")


def packed_tensors(model):
    return [each for each in model.graph.initializer if each.raw_data.startswith(b"ESWEIGHT")]


def test_an_encoder_loads_back_to_the_same_bits_without_packing(save, backend, monkeypatch):
    path, original = save(encoder(W)), es.load(encoder(W), [backend])
    monkeypatch.delattr(packing, "pack")
    loaded = es.load(path, [backend])
    assert sorted(kinds(loaded)) == sorted(kinds(original))
    assert loaded.explain().count(", int8)") == 2
    assert_same_bits(loaded.run(X)["y"], original.run(X)["y"])


@pytest.mark.parametrize("optimize", [False, True])
def test_onnxruntime_runs_an_encoder(save, optimize):
    path = save(encoder(W))
    onnx.checker.check_model(path, full_check=True)
    assert relative_error(run_in_onnxruntime(path, {"x": X}, optimize)["y"], exactly()) < 1e-5


def test_shared_weights_are_stored_once_and_shared_again(save):
    expected = sorted(bytes(w.packed) for w in W.values())
    path = save(encoder(W, 3))
    for _ in range(2):
        assert sorted(each.raw_data for each in packed_tensors(onnx.load(path))) == expected
        path = save(es.import_onnx(path))


def test_loading_keeps_one_copy_of_the_weights_and_none_of_the_file(save):
    def tensors_of_files():
        return sum(type(each) is TensorProtoTensor for each in gc.get_objects())

    packed = es.Weights(matrix(1024, 1024)).packed
    path = save(chain(rows(1024), *[("linear", es.Weights.from_packed(packed)) for _ in range(10)]))
    es.load(path)  # the imports must not count
    gc.collect()
    before = tensors_of_files()
    gc.disable()
    tracemalloc.start()  # it does not see protobuf's memory
    try:
        model = es.load(path)
        held, peak = tracemalloc.get_traced_memory()
        assert tensors_of_files() == before
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kinds(model) == ["linear"] * 10
    assert held < 1.1 * path.stat().st_size and peak < 1.4 * path.stat().st_size


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("shape", [(1, 1), (17, 33), (65, 470), (3, 800), (16, 512)], ids=str)
def test_the_definition_of_linear_unpacks_every_size_of_block(save, shape, activation):
    (outputs, inputs), w = shape, es.Weights(matrix(*shape))
    x, bias, options = (
        normal(3, inputs) * 3,
        normal(outputs),
        {"activation": activation, "residual": normal(3, outputs)},
    )
    path = save(chain(rows(inputs), ("linear", w, bias, options)))
    assert_same_bits(es.load(path).run(x)["y"], es.linear(x, w, bias, **options))
    expected = es.linear(x, w, bias, **options, backend="reference")
    np.testing.assert_allclose(run_in_onnxruntime(path, {"x": x})["y"], expected, 1e-5, 2e-5)


@pytest.mark.parametrize(("method", "count"), [("layer_norm", 0), ("layer_norm", 2), ("rms_norm", 0), ("rms_norm", 1)])
@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_the_definitions_of_the_norms(save, method, count, epsilon):
    x, operands = normal(4, 10) + np.float32([[0], [1e4], [0], [0]]), [normal(10, seed=seed) for seed in range(count)]
    x[2], x[3] = 0, 7
    path = save(chain(rows(None), (method, *operands, {"epsilon": epsilon})))
    assert f"epsilon={epsilon})" in es.load(path).explain()
    expected = getattr(es, method)(x, *operands, epsilon=epsilon, backend="reference")
    assert_close(run_in_onnxruntime(path, {"x": x})["y"], expected)


def test_no_operator_that_we_write_has_the_name_of_a_runtimes():
    ours = {name for domain, name in registry.CONVERTERS if domain == own_domain.DOMAIN}
    theirs = {schema.name for schema in (*onnx.defs.get_all_schemas(), *get_all_operator_schema())}
    assert ours & theirs == {"Attention", "TopK"}  # we only read these two


def test_a_release_without_these_layers_refuses_them_or_runs_their_definitions(save, monkeypatch):
    path = save(encoder(W))
    operators = {each.op_type for each in onnx.load(path).graph.node if each.domain}
    assert operators == {"PackedLinear", "PackedLinearGelu", "EdgeLayerNorm", "EdgeRmsNorm", "Int8Attention"}
    for operator in operators:
        monkeypatch.delitem(registry.CONVERTERS, (own_domain.DOMAIN, operator))
    with pytest.raises(es.ArgumentError, match="is not supported"):
        es.import_onnx(path)
    assert relative_error(es.load(path).run(X)["y"], exactly()) < 1e-5


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], r"take \d+ bytes, not \d+"),
        (lambda data: data[:10], "not packed weights"),
        (lambda data: b"", "not packed weights"),
        (lambda data: data[:8] + b"\x02" + data[9:], "version 2 of the format; upgrade"),
        (lambda data: data[:24] + bytes(8) + data[32:], "header is damaged"),
        (lambda data: data[:67] + b"\x7f" + data[68:], "do not match their checksum"),
        (lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:], "do not match their checksum"),
    ],
)
def test_damaged_weights_are_an_error_and_no_other_runtime_gets_them(save, damage, message):
    path = save(chain(rows(WIDTH), ("linear", W["q"])))
    model = onnx.load(path)
    (tensor,) = packed_tensors(model)
    tensor.raw_data = damage(tensor.raw_data)
    tensor.dims[:] = [len(tensor.raw_data)]
    onnx.save(model, path)
    with pytest.raises(
        es.ArgumentError, match=f"^PackedLinear node 'linear_1': its weights cannot be read: .*{message}"
    ):
        es.load(path)


def test_weights_may_lie_in_external_data(save):
    path = save(encoder(W))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data")
    assert not packed_tensors(onnx.load(path, load_external_data=False))
    assert_same_bits(es.load(path).run(X)["y"], es.load(encoder(W)).run(X)["y"])


def test_a_network_past_the_size_of_a_file_is_refused(save, tmp_path, monkeypatch):
    monkeypatch.setattr("edgesoftmax.onnx.heads.writer._MAX_CONSTANT_BYTES", sum(w.nbytes for w in W.values()))
    with pytest.raises(es.ArgumentError, match=r"take \d+ bytes, but an ONNX file has room for \d+; split"):
        save(encoder(W))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_first_file_with_these_layers_still_gives_its_results(backend):
    """Never write these two files again: they pin the operators, and the packed format."""
    path = Path(__file__).with_name("saved_transformer_layers.onnx")
    with np.load(path.with_suffix(".npz")) as file:
        arrays = dict(file)
    results = es.load(path, [backend]).run(arrays.pop("x"))
    assert set(results) == set(arrays)
    for name, expected in arrays.items():
        is_rounded = backend == "cpu" and not name.endswith("norm")
        assert relative_error(results[name], expected) < (0.02 if is_rounded else 1e-6), name


STANDARD = [("LayerNormalization", "x,w,b", 17), ("LayerNormalization", "x,w", 18), ("RMSNormalization", "x,w", 23)]


@pytest.mark.parametrize(("operator", "inputs", "opset"), STANDARD)
@pytest.mark.parametrize("attributes", [{}, {"axis": 2, "epsilon": 0.5}])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_standard_norms_become_our_layers(operator, inputs, opset, attributes, dtype):
    x, w, b = (each.astype(dtype) for each in (normal(3, 6, 10) / 100, normal(10), normal(10, seed=1)))
    model = make_model([node(operator, inputs, "y", **attributes)], dtype=dtype, opset=opset, w=w, b=b)
    wide = make_model(model.graph.node, dtype="float64", opset=opset, w=w.astype(float), b=b.astype(float))
    (expected,) = ReferenceEvaluator(wide).run(None, {"x": x.astype(float)})
    assert kinds(load(model))[0] == ("rms_norm" if "RMS" in operator else "layer_norm")
    assert_close(load(model).run(x)["y"], expected.astype(dtype))


@pytest.mark.parametrize(
    ("outputs", "axis", "shape", "dtype", "message"),
    [
        (["y"], 1, (6, 10), "float32", "only the last is supported"),
        (["unused", "y"], -1, (10,), "float32", "only its first output"),
        (["y"], -1, (10,), "float64", "takes float32"),
    ],
)
def test_other_forms_of_the_standard_norm_go_to_onnxruntime(tmp_path, outputs, axis, shape, dtype, message):
    norm = onnx.helper.make_node("LayerNormalization", ["x", "w"], outputs, axis=axis)
    model, x = make_model([norm], dtype=dtype, w=normal(*shape).astype(dtype)), normal(3, 6, 10).astype(dtype)
    with pytest.raises(es.ArgumentError, match=message):
        es.import_onnx(model)
    onnx.save(model, tmp_path / "norm.onnx")
    assert_close(es.load(tmp_path / "norm.onnx").run(x)["y"], run_in_onnxruntime(model, {"x": x})["y"])


def test_the_commands_run_inspect_cut_and_refuse_vespa(save, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = save(encoder(W, 1)).name
    np.save("x.npy", X)
    assert main(["run", path, "x.npy", "-o", "y.npy"]) == 0
    assert_same_bits(np.load("y.npy"), es.load(encoder(W, 1)).run(X)["y"])
    assert main(["inspect", path]) == 0
    assert "weights=80x48, gelu" in capsys.readouterr().out
    assert main(["export", path, "--to", "onnx", "--from", "linear_4", "-o", "cut.onnx"]) == 0
    assert kinds(es.load("cut.onnx")) == ["rms_norm", "linear", "linear"]
    assert main(["export", path, "--to", "vespa"]) == 2
    assert "layer 'layer_norm_1': layer_norm has no Vespa form" in capsys.readouterr().err
