"""What each command may write over: its own earlier output, and nothing else."""

import os
import shutil
import socket
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgesoftmax as es
from edgesoftmax.bench import plots
from edgesoftmax.cli import main
from tests.graph.networks import chain
from tests.tflite.chains import block

NETWORK = chain(es.TensorInfo((3, 4), "float32"), ("softmax",))
BENCH = "bench small-mask --quick"
CHECK = "check-delegate xnnpack --only softmax-float32-2x9-*"
# Each output option, with the name of the file that it writes.
OUTPUTS = [
    *(("run x.npy -o", f"y.{suffix}") for suffix in ("npy", "npz", "csv", "tsv", "txt", "json")),
    ("run m.onnx x.npy -o", "y.npy"),
    ("accelerate m.onnx", "fast.onnx"),
    ("export m.onnx --to onnx -o", "head.onnx"),
    ("export m.onnx --to vespa -o", "head.sd"),
    (f"{BENCH} --json", "times.json"),
    *((f"{BENCH} --plot", f"chart.{suffix}") for suffix in ("png", "svg", "pdf")),
    *((f"{CHECK} --{form}", f"report.{form}") for form in ("json", "junit", "html")),
]
each_output = pytest.mark.parametrize(("command", "name"), OUTPUTS)


@pytest.fixture(autouse=True)
def model(logits):
    es.export_onnx(NETWORK, "m.onnx")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def strangers(name):
    """Files that a user might name by mistake, but for those of the kind that `name` stands for."""
    np.savez("sample.npz", x=np.ones(3))
    with zipfile.ZipFile("checkpoint.pt", "w") as archive:
        archive.writestr("archive/data.pkl", "")
    m, y = block("float32")
    files = {
        ".npy": Path("x.npy").read_bytes(),
        ".npz": Path("sample.npz").read_bytes(),
        ".onnx": Path("m.onnx").read_bytes(),
        "TFLite": m.serialize(y),
        "checkpoint": Path("checkpoint.pt").read_bytes(),
        "ONNX tensor": onnx.numpy_helper.from_array(np.ones((8, 3), "f")).SerializeToString(),
        "dump": np.ones(9, "f").tobytes(),
        "labels": b"1 cat\n0 dog\n",
        "settings": b'{"id2label": {"0": "cat"}}',
        "page": b"<!DOCTYPE html>\n<title>Home</title><svg></svg>",
        "schema": b"schema music {\n function f() {}\n}",
    }
    return [content for kind, content in files.items() if kind != Path(name).suffix]


@each_output
def test_a_file_of_another_kind_stays_whatever_its_name(terminal, command, name):
    for content in strangers(name):
        Path(name).write_bytes(content)
        before = contents()
        assert f"{name} exists and is not" in terminal.refuses(f"{command} {name}")
        assert contents() == before


@each_output
def test_an_empty_file_and_its_own_output_are_replaced_unless_read_only(terminal, monkeypatch, command, name):
    monkeypatch.setattr(plots, "class_chart", lambda *_: plots._figure(1, 1))  # drawing one is slow
    path = Path(name)
    path.touch()
    for _ in range(2):
        identity = path.stat().st_ino
        terminal.succeeds(f"{command} {name}")
        assert path.stat().st_size and path.stat().st_ino != identity
    path.chmod(0o444)
    assert f"{name} is read-only" in terminal.refuses(f"{command} {name}")


@pytest.mark.parametrize("row", ["-inf,nan,1e-05", "-inf,-inf", "inf"])
def test_a_long_table_is_known_wherever_its_start_ends(terminal, row):
    for padding in range(len(row) + 1):
        Path("y.csv").write_text(" " * padding + f"{row}\n" * 2000)
        terminal.succeeds("run x.npy -o y.csv")


@pytest.mark.parametrize("alias", ["itself", "another path", os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run x.npy -o", "x.npy"),
        ("run x.npz:logits -o", "x.npz"),
        ("run x.npy --labels numbers.txt -o", "numbers.txt"),
        ("run m.onnx x.npy -o", "x.npy"),
        ("run m.onnx x.npz:logits -o", "x.npz"),
        ("run m.onnx x.npy --labels numbers.txt -o", "numbers.txt"),
        ("run m.onnx x.npy -o", "m.onnx"),
        ("export m.onnx --to onnx -o", "m.onnx"),
        ("accelerate m.onnx", "m.onnx"),
        (f"{BENCH} --logits x.npy --json", "x.npy"),
        (f"{CHECK} --model x.npy --junit", "x.npy"),
    ],
)
def test_no_input_is_written_over_by_any_name(terminal, logits, command, name, alias):
    np.savez("x.npz", logits=logits)
    Path("numbers.txt").write_text("10\n20\n30\n40\n")
    Path("folder").mkdir()
    target = {"itself": name, "another path": f"folder/../{name}"}.get(alias, f"folder/{name}")
    if callable(alias):
        alias(Path(name).resolve(), target)
    before = contents()
    assert "is an input" in terminal.refuses(f"{command} {target}")
    assert contents() == before


def test_a_sample_under_any_name_is_not_the_target(terminal):
    shutil.copy("x.npy", "sample")
    before = contents()
    terminal.refuses("accelerate m.onnx sample -i sample")
    assert contents() == before


@pytest.mark.parametrize("command", [f"{BENCH} --plot out.png --json", f"{CHECK} --html out.png --junit"])
def test_two_reports_do_not_share_a_file(terminal, command):
    os.symlink("out.png", "link")
    assert "the same file" in terminal.refuses(f"{command} link")


def test_only_pipes_and_terminals_are_written_in_place(terminal):
    assert main(["run", "x.npy", "-o", os.devnull]) == 0
    with socket.socket(socket.AF_UNIX) as own:  # it stands for a disk, which a test cannot make
        own.bind("special")
        assert "special exists and is not" in terminal.refuses("run x.npy -o special")


@pytest.mark.parametrize("save", [lambda to: es.export_onnx(NETWORK, to), lambda to: es.accelerate("m.onnx", to)])
def test_the_functions_refuse_as_the_commands_do(save):
    save("kept.onnx")
    Path("kept.onnx").chmod(0o444)
    before = contents()
    for target, cause in ("x.npy", "not an ONNX model"), ("kept.onnx", "read-only"):
        with pytest.raises(es.ArgumentError, match=cause):
            save(target)
    assert contents() == before
