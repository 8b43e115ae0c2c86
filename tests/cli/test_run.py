"""`edgesoftmax run` on tensors."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import edgesoftmax as es
from tests.cli.terminal import OLD_NPY
from tests.support.contract import assert_contract


def table(out):
    return [line.split() for line in out.splitlines()]


@pytest.mark.parametrize(
    ("flags", "op", "arguments"),
    [
        ("", "log_softmax", {}),
        ("--op softmax --axis 0 --beta -0.5", "softmax", {"axis": 0, "beta": -0.5}),
        ("--op log-softmax --axis all --threads 2", "log_softmax", {"axis": None}),
        ("--op softmax --axis=-2,-1 --beta 0", "softmax", {"axis": (0, 1), "beta": 0}),
        ("--op logsumexp --backend reference", "logsumexp", {}),
        ("--op logsumexp --axis all", "logsumexp", {"axis": None}),
    ],
)
def test_saves_the_result(terminal, logits, flags, op, arguments):
    terminal.succeeds(f"run x.npy {flags} -o 'my result.npy'")
    assert_contract(np.load("my result.npy"), logits, op, **arguments)


def test_a_quantized_result_comes_with_its_parameters(terminal, logits):
    q = es.quantize(logits, "int8", 0.1, -3)
    np.save("q.npy", q.data)
    out = terminal.succeeds("run q.npy --scale 0.1 --zero-point -3 -o y.npy")
    assert out == "wrote y.npy: int8 (3, 4), scale 0.0625, zero point 127\n"
    assert_contract(es.QTensor(np.load("y.npy"), 0.0625, 127), q, "log_softmax")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float16", "bfloat16", "float32"])
def test_raw_dumps(terminal, logits, dtype):
    import ml_dtypes  # noqa: F401 - gives NumPy the name bfloat16

    x = es.QTensor(abs(logits).astype(dtype), 0.5) if "int" in dtype else logits.astype(dtype)
    Path("dump.bin").write_bytes((x.data if "int" in dtype else x).tobytes())
    scale = "--scale 0.5" if "int" in dtype else ""
    terminal.succeeds(f"run dump.bin --shape 3x4 --input-dtype {dtype} {scale} --dtype float32 -o y.npy")
    assert_contract(np.load("y.npy"), x, "log_softmax")


def test_prints_real_numbers_without_a_destination(terminal):
    np.save("q.npy", np.array([5, 5], np.uint8))
    out = terminal.succeeds("run q.npy --op softmax --scale 1")
    assert out == "softmax: uint8 (2,), scale 0.00390625, zero point 0\n[0.5 0.5]\n"


def test_top_with_labels(terminal, logits):
    Path("labels.txt").write_text("ant\nbee\ncat\ndog\n")
    header, *rows = table(terminal.succeeds("run x.npy --op softmax --top 2 --labels labels.txt"))
    assert header == ["row", "class", "probability", "label"]
    assert [row[3] for row in rows] == ["bee", "cat", "dog", "ant", "ant", "bee"]
    for row, index, value, _ in rows:
        assert float(value) == pytest.approx(special.softmax(logits, -1)[int(row), int(index)], rel=1e-5)


def test_top_on_another_axis_gives_log_probabilities_and_still_saves(terminal, logits):
    _, header, *rows = table(terminal.succeeds("run x.npy --axis 0 --top 1 -o y.npy"))
    assert header == ["row", "class", "log-probability"]
    assert [row[1] for row in rows] == ["2", "0", "0", "1"]
    assert [float(row[2]) for row in rows] == pytest.approx(special.log_softmax(logits, 0).max(0), rel=1e-4)
    assert_contract(np.load("y.npy"), logits, "log_softmax", axis=0)


def test_top_stops_at_the_last_class_and_labels_stay_text(terminal):
    np.save("x.npy", np.array([[3.0, 2.0, 1.0]]))
    Path("labels.txt").write_text("{0}\xa0%s\n\x1b[2J\n \n", encoding="utf-8")
    lines = terminal.succeeds("run x.npy --top 5 --labels labels.txt").splitlines()[1:]
    assert [line.split(maxsplit=2)[2] for line in lines] == ["{0}\xa0%s", r"'\x1b[2J'", "' '"]


@pytest.mark.parametrize("flags", ["-o y.npy", "--top 1", ""])
def test_an_empty_tensor(terminal, flags):
    np.save("x.npy", np.zeros((0, 4), np.float32))
    assert len(terminal.succeeds(f"run x.npy {flags}").splitlines()) <= 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.npy", "absent.npy: No such file"),
        (".", "folder"),
        ("x.npy q.npy", "not a .tflite or .onnx model"),
        ("x.npy --axis 2", "axis 2 is out of range"),
        ("x.npy --axis last", "not an axis"),
        ("x.npy --beta nan", "beta"),
        ("x.npy --threads 0", "threads"),
        ("x.npy --backend npu", "npu"),
        ("x.npy --dtype bfloat16", "cannot hold bfloat16"),
        ("x.npy --scale 0.1", "but x.npy is float32"),
        ("x.npy --top 0", "not a count"),
        ("x.npy --top 1 --axis all", "one axis"),
        ("x.npy --top 1 --op logsumexp", "--top does not apply"),
        ("x.npy --labels three.txt", "3 labels, but there are 4 classes"),
        ("x.npy --shape 3x4", "both --shape and --input-dtype"),
        ("x.npy --shape 3x4 --input-dtype float32", "is a .npy file"),
        ("three.txt --shape 3x4 --input-dtype float32", "6 bytes"),
        ("three.txt --shape 3x-4 --input-dtype float32", "not a shape"),
        ("three.txt", "line 1, column 1: 'a' is not a number"),
        ("q.npy", "--scale"),
        ("q.npy --zero-point 1", "--zero-point needs --scale"),
        ("q.npy --scale 0", "scale must be positive"),
        ("q.npy --scale inf", "scale must be positive"),
        ("q.npy --scale 1 --zero-point 128", "-128 to 127"),
        ("x.npy --from logits", "cut an .onnx model"),
        ("x.npy -o z.npy", "-o once"),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(terminal, logits, arguments, cause):
    np.save("q.npy", logits.astype(np.int8))
    Path("three.txt").write_text("a\nb\nc\n")
    Path("y.npy").write_bytes(OLD_NPY)
    assert cause in terminal.refuses(f"run {arguments} -o y.npy")
    assert Path("y.npy").read_bytes() == OLD_NPY
    assert sorted(os.listdir()) == ["q.npy", "three.txt", "x.npy", "y.npy"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [("/dev/full", "/dev/full: No space left"), ("absent/y.npy", "absent/y.npy"), ("x.npy/y", "no folder x.npy")],
)
def test_a_destination_that_takes_nothing(terminal, logits, target, cause):
    assert cause in terminal.refuses(f"run x.npy -o {target}")
