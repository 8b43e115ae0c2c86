"""`edgesoftmax run` on .tflite and .onnx models."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import edgesoftmax as es
from edgesoftmax.cli import main, run_model
from edgesoftmax.tflite.builder import TENSOR_TYPES, ModelBuilder, Operator, softmax_model
from tests.cli.terminal import OLD_NPY, spawn
from tests.support.contract import assert_contract
from tests.support.shared import shared_path


@pytest.fixture
def classifier(terminal):
    """An int8 model, and its input in q.npy."""
    q = es.QTensor(np.array([[10, 50, 40, -90]], np.int8), 0.125, 5)
    infos = es.TensorInfo(q.shape, "int8", q.scale, q.zero_point), es.TensorInfo(q.shape, "int8", 1 / 256, -128)
    Path("my model.tflite").write_bytes(softmax_model(*infos))
    np.save("q.npy", q.data)
    return q


@pytest.fixture
def two_heads(logits):
    net = es.Network()
    net.output("p", net.softmax(net.input("a", es.TensorInfo((None, 4), "float32"))))
    net.output("log/p", net.log_softmax(net.input("a=b", es.TensorInfo((None, 3), "float32"))))
    es.export_onnx(net, "heads.onnx")
    np.save("t=1.npy", logits.T)


@pytest.mark.parametrize(
    "source",
    [
        "q.npy",
        "x=q.npy",
        "reals.npy",
        "q.bin --shape 1x4 --input-dtype int8",
        "x=q.npz:q",
        "reals.csv",
        "reals.json",
        "q.csv --input-dtype int8",
    ],
)
def test_every_form_of_input_gives_the_same_output(terminal, classifier, source):
    np.save("reals.npy", classifier.dequantize())
    classifier.data.tofile("q.bin")
    np.savez("q.npz", q=classifier.data, other=[1])
    np.savetxt("reals.csv", classifier.dequantize()[0])
    Path("reals.json").write_text(str(classifier.dequantize()[None].tolist()))
    Path("q.csv").write_text("10,50,40,-90")
    out = terminal.succeeds(f"run 'my model.tflite' {source} -o y.npy")
    assert "scale 0.00390625, zero point -128" in out
    assert_contract(es.QTensor(np.load("y.npy"), 1 / 256, -128), classifier, "softmax")


def test_whole_numbers_in_text_could_be_stored_or_real(terminal, classifier):
    Path("q.csv").write_text("10,50,40,-90")
    assert "give --input-dtype int8 or float32" in terminal.refuses("run 'my model.tflite' q.csv")


def test_text_takes_the_type_of_its_input(terminal, logits, two_heads):
    np.savetxt("a.csv", logits, delimiter=",")
    Path("b.json").write_text("[1, 2, 3]")
    terminal.succeeds("run heads.onnx a=a.csv a=b=b.json -o p=p.npy -o log/p=l.csv")
    assert_contract(np.load("p.npy"), logits, "softmax")
    assert np.loadtxt("l.csv", delimiter=",") == pytest.approx(special.log_softmax([1, 2, 3]))


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ([0, 255, 3, 128], "from 0 to 255, but the model's input only from -1 to 0.9922, so 3 of 4 values were"),
        ([-1.1, 0, 0, 0], "from -1.1 to 0, but"),
        ([-1, 1, 0, 0], None),
    ],
)
def test_floats_beyond_a_quantized_input_get_a_warning(terminal, capsys, values, warning):
    infos = es.TensorInfo((1, 4), "uint8", 1 / 128, 128), es.TensorInfo((1, 4), "uint8", 1 / 256, 0)
    Path("m.tflite").write_bytes(softmax_model(*infos))
    np.save("x.npy", np.float32([values]))
    assert main(["run", "m.tflite", "x.npy", "-o", "y.npy"]) == 0
    err = capsys.readouterr().err
    assert err.startswith(f"edgesoftmax: warning: x.npy runs {warning}") if warning else err == ""


@pytest.fixture
def model_giving(logits, monkeypatch):
    """Stands in for a model that has these results, under whatever name it gets its input."""

    def install(**results):
        model = SimpleNamespace(inputs={"tensor:0": es.TensorInfo((3, 4), "float32")}, run=lambda given: results)
        monkeypatch.setattr(run_model, "load", lambda *_, **__: model)
        Path("labels.txt").write_text("ant\nbee\ncat\ndog\n")
        return model

    return install


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    ("ids", "table"),
    [
        (2, ["class position label", "2 cat"]),
        ([[3, 0, 255, -1]], ["class position label", "3 0,0 dog", "0 0,1 ant", "255 0,2", "-1 0,3"]),
        ([[[2] * 30 + [0] * 9 + [3]] * 40], ["class count label", "2 1200 cat", "0 360 ant", "3 40 dog"]),
    ],
    ids=["scalar", "list", "map"],
)
def test_class_ids_are_named_and_not_ranked(terminal, model_giving, dtype, ids, table):
    model_giving(ids=np.array(ids, dtype))
    lines = terminal.succeeds("run m.tflite x.npy --labels labels.txt").splitlines()[1:]
    assert [" ".join(line.split()) for line in lines] == table


def test_a_model_that_ends_in_an_argmax(terminal, logits):
    graph = ModelBuilder()
    operands = [graph.input(es.TensorInfo((3, 4), "float32")), graph.constant(np.int32([1]))]
    ids = graph.node(Operator(56, 40), operands, es.TensorInfo((3,), "int64"), [np.int8(TENSOR_TYPES["int64"])])
    Path("m.tflite").write_bytes(graph.serialize([ids]))
    Path("labels.txt").write_text("ant\nbee\ncat\ndog\n")
    rows = terminal.succeeds("run m.tflite x.npy --top 2 --labels labels.txt").splitlines()[2:]
    assert [row.split() for row in rows] == [["1", "0", "bee"], ["3", "1", "dog"], ["0", "2", "ant"]]


def test_ids_beside_scores(terminal, model_giving):
    model_giving(best=np.float32([[0.7, 0.2]]), ids=np.int64([[3, 1]]), scores=np.float32([[0, 0.2, 0.1, 0.7]]))
    out = terminal.succeeds("run m.tflite x.npy --labels labels.txt")
    assert [word for word in out.split() if word in ("ant", "bee", "cat", "dog")] == ["dog", "bee", "dog"]


@pytest.mark.parametrize(("word", "key"), [("image=x.npy", "image"), ("t=1.npy", "tensor:0")])
def test_the_model_judges_the_name_of_an_input(terminal, logits, model_giving, word, key):
    model_giving().run = lambda given: {"scores": given[key]}
    np.save("t=1.npy", logits)
    terminal.succeeds(f"run m.tflite {word} -o scores=y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), logits)


def test_options_may_stand_between_the_files(terminal, logits, two_heads):
    terminal.succeeds("run --threads 2 heads.onnx -o p=p.npy a=x.npy -o log/p=l.npy a=b=t=1.npy")
    assert_contract(np.load("l.npy"), logits.T, "log_softmax")


def test_top_ranks_the_output_as_it_is(terminal, classifier):
    Path("labels.txt").write_text("ant\nbee\ncat\ndog\n")
    out = terminal.succeeds("run 'my model.tflite' q.npy --top 2 --labels labels.txt")
    indices, scores, labels = zip(*(line.split() for line in out.splitlines()[2:]))
    assert (indices, labels) == (("1", "2"), ("bee", "cat"))
    assert list(map(float, scores)) == pytest.approx(special.softmax(classifier.dequantize())[0, 1:3], abs=1 / 256)


def test_several_inputs_and_outputs(terminal, logits, two_heads):
    terminal.succeeds("run heads.onnx a=b=t=1.npy a=x.npy -o p=p.npy -o log/p=l.npy")
    assert_contract(np.load("p.npy"), logits, "softmax")
    assert_contract(np.load("l.npy"), logits.T, "log_softmax")


@pytest.mark.parametrize("outputs", ["p=old.npy -o log/p=absent/y", "p=/dev/full -o log/p=old.npy"])
def test_one_failed_output_leaves_the_others_as_they_were(terminal, two_heads, outputs):
    Path("old.npy").write_bytes(OLD_NPY)
    terminal.refuses(f"run heads.onnx a=x.npy a=b=t=1.npy -o {outputs}")
    assert Path("old.npy").read_bytes() == OLD_NPY and not list(Path().glob(".*"))


def test_one_head_cut_out_of_the_model(terminal, logits, two_heads):
    terminal.succeeds("run heads.onnx x.npy --from a --until p -o y.npy")
    assert_contract(np.load("y.npy"), logits, "softmax")


def test_an_error_stays_one_line_beside_the_interpreter(classifier, logits):
    np.save("x.npy", logits.T)
    done = spawn("run", "my model.tflite", "x.npy")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and "(4, 3)" in done.stderr


def test_labels_name_only_the_output_that_they_fit(terminal, two_heads):
    Path("labels.txt").write_text("ant\nbee\ncat\n")
    first, second = terminal.succeeds("run heads.onnx a=x.npy a=b=t=1.npy --labels labels.txt").split("log/p:")
    assert "bee" in second and "bee" not in first


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("heads.onnx", "give a .npy file for each input"),
        ("heads.onnx x.npy", "NAME=FILE"),
        ("heads.onnx a=x.npy", "'a=b' is missing"),
        ("heads.onnx a=x.npy c=x.npy", "'c' is unknown"),
        ("heads.onnx a=x.npy a=b=t=1.npy -o p=new/", "is a folder"),
        ("heads.onnx a=x.npy a=b=t=1.npy -o p=- -o log/p=/dev/stdout", "two outputs"),
        ("heads.onnx a=x.npy a=x.npy", "two files"),
        ("heads.onnx a=x.npy a=b=x.npy", "a=b"),
        ("heads.onnx a=x.npy a=b=t=1.npy -o y.npy", "['p', 'log/p']"),
        ("heads.onnx a=x.npy a=b=t=1.npy -o p=y.npy -o log/p=./y.npy", "the same file"),
        ("heads.onnx a=x.npy a=b=t=1.npy --scale 1", "--scale does not apply"),
        ("heads.onnx a=x.npy a=b=t=1.npy --beta 2", "--beta does not apply"),
        ("heads.onnx a=x.npy a=b=t=1.npy --axis 0", "--axis does not change a model"),
        ("absent.tflite x.npy", "absent.tflite"),
    ],
)
def test_misuse(terminal, two_heads, arguments, cause):
    assert cause in terminal.refuses(f"run {arguments}")


def test_mobilenet_sees_a_cat(terminal):
    model, image, labels = (
        shlex.quote(str(shared_path(f"models/{name}")))
        for name in ("mobilenet_v1_050_uint8.tflite", "mobilenet_v1_050_uint8.cat.npy", "imagenet_labels.txt")
    )
    best = terminal.succeeds(f"run {model} {image} --top 3 --labels {labels}").splitlines()[2]
    assert best.split()[0] == "286" and "Egyptian cat" in best
