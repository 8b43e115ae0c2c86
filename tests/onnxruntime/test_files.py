"""`accelerate`'s source and target, and whole models through `load`."""

import copy
import os
import pickle
import sys

import numpy as np
import onnx
import pytest

import edgesoftmax as es
from edgesoftmax.onnx import external_data
from edgesoftmax.onnx.rewrite import rewriting
from tests.cli.terminal import OLD_ONNX

from .support import Builder, accelerated, block, normal, operators, qkv, run


@pytest.fixture
def source(tmp_path):
    """With its weights in a file of their own."""
    model, feeds = block()
    (expected,) = run(model, feeds)
    (tmp_path / "source").mkdir()
    path = tmp_path / "source/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path, feeds, expected


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("limit, names", [(2**31 - 1, {"fast.onnx"}), (2000, {"fast.onnx", "fast.onnx.data"})])
def test_the_target_stands_without_the_source(source, tmp_path, monkeypatch, limit, names):
    path, feeds, expected = source
    monkeypatch.setattr(external_data, "MAX_MODEL_BYTES", limit)
    before = contents(path.parent)
    assert len(es.accelerate(path, tmp_path / "fast.onnx").fused) == 1
    assert contents(path.parent) == before and set(os.listdir(tmp_path)) == {"source", *names}
    path.with_name("weights.bin").unlink()
    np.testing.assert_allclose(run(str(tmp_path / "fast.onnx"), feeds)[0], expected, atol=1e-5)


@pytest.mark.parametrize("limit", [2**31 - 1, 2000])
def test_external_data_whose_length_is_given_as_0(source, tmp_path, monkeypatch, limit):
    path, feeds, expected = source
    monkeypatch.setattr(external_data, "MAX_MODEL_BYTES", limit)
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = "0" if entry.key == "length" else entry.value
    path.write_bytes(model.SerializeToString())
    es.accelerate(path, tmp_path / "fast.onnx")
    for each in path, tmp_path / "fast.onnx":
        np.testing.assert_allclose(run(str(each), feeds)[0], expected, atol=1e-5)


def test_the_source_and_its_weights_are_never_the_target(source, tmp_path):
    path, *_ = source
    os.symlink(path, tmp_path / "link.onnx")
    os.link(path, tmp_path / "twin.onnx")
    before = contents(tmp_path)
    for target in path, tmp_path / "link.onnx", tmp_path / "twin.onnx", path.with_name("weights.bin"):
        with pytest.raises(es.ArgumentError, match=r"never changed|weights.bin exists and is not an ONNX model"):
            es.accelerate(path, target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("damage", ["short", "missing", "outside"])
def test_damaged_weights_leave_the_old_target(source, tmp_path, damage):
    path, *_ = source
    data, target = path.with_name("weights.bin"), tmp_path / "fast.onnx"
    target.write_bytes(OLD_ONNX)
    data.rename(tmp_path / "elsewhere.bin")
    if damage == "short":
        data.write_bytes(bytes(2000))
    elif damage == "outside":
        data.symlink_to(tmp_path / "elsewhere.bin")
    with pytest.raises(es.ArgumentError, match="cannot be read"):
        es.accelerate(path, target)
    assert target.read_bytes() == OLD_ONNX


def test_a_model_with_nothing_to_fuse_is_written_all_the_same(tmp_path):
    b = Builder()
    model = b.model(b.Relu(b.input(normal(3))))
    target, report = accelerated(model, tmp_path)
    assert (target, str(report)) == (model, "Nothing was taken, so there is no gain to time.")


def test_what_onnx_ir_cannot_hold_comes_through_unchanged(tmp_path):
    b, tensor = Builder(), onnx.numpy_helper.from_array
    sparse = onnx.helper.make_sparse_tensor(tensor(np.float32([3, 4]), "sparse"), tensor(np.int64([1, 5])), [8])
    q, k, v = qkv(b)
    y = b.Add(b.Add(b.MatMul(b.Softmax(b.MatMul(q, k)), v), "sparse"), b.Constant(sparse_value=sparse))
    model = b.model(b.ZipMap(b.Reshape(y, [-1, 8]), classlabels_int64s=range(8), domain="ai.onnx.ml"))
    model.graph.sparse_initializer.append(sparse)
    number = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    scores = onnx.helper.make_map_type_proto(onnx.TensorProto.INT64, number)
    model.graph.output[0].type.CopyFrom(onnx.helper.make_sequence_type_proto(scores))
    model.training_info.add().algorithm.name = "step"

    target, report = accelerated(model, tmp_path)
    assert report.fused and target.training_info == model.training_info
    assert (target.graph.sparse_initializer, target.graph.output) == (
        model.graph.sparse_initializer,
        model.graph.output,
    )
    assert [node for node in target.graph.node if node.op_type == "Constant"] == [b.nodes[4]]
    ours, theirs = ([list(row.values()) for row in run(each, b.feeds)[0]] for each in (target, model))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_no_weight_gains_a_declaration_that_a_quantizer_would_make_stale(tmp_path):
    target, _ = accelerated(block()[0], tmp_path)
    assert not {each.name for each in target.graph.initializer} & {each.name for each in target.graph.value_info}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("model.onnx",), "give a target"),
        (("model.pt", "fast.onnx"), "ends in .onnx or .tflite"),
        (("model.tflite", "fast.tflite"), "leave target out"),
        (("model.onnx", "fast.tflite"), "ONNX model too"),
        ((b"bytes", "fast.onnx"), "source must be"),
        (("model.onnx", 3), "target must be"),
        (("absent.onnx", "fast.onnx"), "cannot read"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.accelerate(*arguments)


def test_a_damaged_graph_is_rewritten_or_refused(tmp_path):
    from .test_chains import random_chain

    random, refused = np.random.default_rng(0), 0
    for seed in range(300):
        model, _ = random_chain(seed % 20, quantized=seed % 2)
        nodes = model.graph.node
        node, other = (nodes[random.integers(len(nodes))] for _ in range(2))
        damage = random.integers(5)
        if damage == 0:
            node.input[random.integers(len(node.input))] = other.output[0]  # perhaps a cycle
        elif damage == 1:
            del node.input[-1]
        elif damage == 2:
            node.op_type = other.op_type
        elif damage == 3:
            del node.attribute[:]
        else:
            node.attribute.extend(onnx.helper.make_attribute(name, "text") for name in ("perm", "axis", "to"))
        try:
            rewriting.rewrite(rewriting.ModelFile.open(model), rewriting.Choices())
        except es.ArgumentError:
            refused += 1
    assert 0 < refused < 300


def test_damaged_bytes_are_rewritten_or_refused(tmp_path):
    from .test_chains import random_chain

    random, refused = np.random.default_rng(0), 0
    for seed in range(400):
        content = bytearray(random_chain(seed % 20, quantized=seed % 2)[0].SerializeToString())
        content[random.integers(len(content))] = random.integers(256)
        (tmp_path / "damaged.onnx").write_bytes(content)
        try:
            str(es.accelerate(tmp_path / "damaged.onnx", os.devnull))
        except es.ArgumentError:
            refused += 1
    assert 0 < refused < 400


def test_load_runs_a_whole_model_with_our_operators(source):
    path, feeds, expected = source
    model = es.load(path, threads=2)
    assert dict(model.inputs) == {"input0": es.TensorInfo((None, None, 16), "float32")}
    assert "float32 attention" in model.explain() and "ONNX Runtime runs 3 MatMul" in model.explain()
    assert "attention" not in es.load(path, optimize=False).explain().partition("\n")[2]
    path.unlink()
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        (y,) = each.run(np.asfortranarray(feeds["input0"]).astype(">f8")).values()
        np.testing.assert_allclose(y, expected, atol=1e-5)
    with pytest.raises(es.ArgumentError, match="has the shape"):
        model.run(normal(3, 3))


def test_a_forked_child_runs_a_loaded_model(source):
    path, feeds, expected = source
    model = es.load(path, threads=2)
    model.run(feeds)
    if not (child := os.fork()):
        os._exit(not np.allclose(*model.run(feeds).values(), expected, atol=1e-5))
    assert os.waitpid(child, 0)[1] == 0


def test_without_the_runtime_the_error_says_how_to_cut_a_head_or_install_it(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(es.ArgumentError, match=r'Cut a head.*pip install "\.\[onnxruntime\]"'):
        es.load(source[0])
    assert "EdgeAttention" in operators(accelerated(block()[0], source[0].parent)[0])
