"""Where `-o` writes, in what format, and what a signal leaves behind."""

import io
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.cli import main
from tests.cli.terminal import OLD_NPY, OLD_ONNX, spawn
from tests.graph.networks import F32, chain
from tests.support.contract import assert_contract

READERS = {
    "y.csv": lambda name: np.loadtxt(name, np.float32, delimiter=","),
    "Y.TSV": lambda name: np.loadtxt(name, np.float32, delimiter="\t"),
    "y.txt": lambda name: np.loadtxt(name, np.float32),
    "y.json": lambda name: np.float32(json.loads(Path(name).read_text())),
    "y.npz": lambda name: np.load(io.BytesIO(Path(name).read_bytes()))["result"],
    "y": np.load,
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("flags", ["", "--op logsumexp", "--op logsumexp --axis all"])
def test_the_name_says_the_format(terminal, logits, name, flags):
    terminal.succeeds(f"run x.npy {flags} -o expected.npy")
    terminal.succeeds(f"run x.npy {flags} -o {name}")
    np.testing.assert_array_equal(READERS[name](name), np.load("expected.npy"), strict=True)
    terminal.succeeds(f"run {name} --axis all")


@pytest.mark.parametrize("name", ["y.csv", "y.json"])
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float16"])
def test_text_holds_real_numbers(terminal, name, dtype):
    np.save("q.npy", np.full((1, 2, 4), 7, np.uint8))
    terminal.succeeds(f"run q.npy --scale 1 --op softmax --dtype {dtype} -o {name}")
    assert READERS[name](name).reshape(2, 4).tolist() == [[0.25] * 4] * 2


def test_a_name_of_another_format_gets_npy_and_a_warning(logits, capsys):
    assert main(["run", "x.npy", "-o", "y.bin"]) == 0
    assert "warning: y.bin is in the .npy format" in capsys.readouterr().err
    assert_contract(np.load("y.bin"), logits, "log_softmax")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("y.csv", "(2, 2, 2); save it as .npy"),
        ("y.json", "JSON lacks"),
        ("new/", "folder"),
        ("new/.", "folder"),
        (".", "folder"),
    ],
)
def test_a_name_that_cannot_take_the_result(terminal, target, cause):
    np.save("x.npy", np.full((2, 2, 2), [0, -np.inf]))
    assert cause in terminal.refuses(f"run x.npy -o {target}")
    assert os.listdir() == ["x.npy"]


def test_the_library_writes_no_file_for_a_folder(terminal):
    with pytest.raises(IsADirectoryError):
        es.export_onnx(chain(F32, ("softmax",)), "new/")
    assert os.listdir() == []


@pytest.mark.parametrize("name", ["y.csv", "y.json", "y.npz"])
def test_running_out_of_room_in_any_format(terminal, name):
    import resource

    np.save("x.npy", np.zeros((100, 1000), np.float32))
    done = spawn("run", "x.npy", "-o", name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000,) * 2))
    assert (done.returncode, done.stderr) == (2, f"edgesoftmax: {name}: File too large\n")
    assert os.listdir() == ["x.npy"]


@pytest.mark.parametrize("target", ["-", "/dev/stdout"])
@pytest.mark.parametrize("command", ["run x.npy --top 1", "run m.onnx x.npy --top 1", "export m.onnx --to onnx"])
def test_standard_output_gets_the_file_and_nothing_else(terminal, logits, command, target):
    es.export_onnx(chain(es.TensorInfo((3, 4), "float32"), ("softmax",)), "m.onnx")
    printed = terminal.succeeds(f"{command} -o expected").replace("expected", "/dev/stdout")
    done = spawn(*command.split(), "-o", target, text=False)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, Path("expected").read_bytes(), printed)
    assert sorted(os.listdir()) == ["expected", "m.onnx", "x.npy"]


def test_standard_output_may_be_appended_to_a_file(logits):
    Path("log").write_bytes(b"old")
    with open("log", "ab") as log:
        assert spawn("run", "x.npy", "-o", "/dev/stdout", stdout=log).returncode == 0
    assert Path("log").read_bytes().startswith(b"old\x93NUMPY")


def test_a_closed_standard_output_takes_no_file(logits):
    done = spawn("run", "x.npy", "-o", "-", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (2, "edgesoftmax: /dev/stdout: it is closed\n")


def test_a_file_can_be_named_like_standard_output(terminal, logits):
    terminal.succeeds("run x.npy -o ./-")
    assert_contract(np.load("-"), logits, "log_softmax")


SIGNAL_WHILE_WRITING = """
import os, sys
from edgesoftmax.cli import main
os.fsync = lambda _: os.kill(os.getpid(), int(sys.argv[1]))
sys.exit(main(sys.argv[2:]))
"""


def signal_while_writing(number, command, disposition=signal.SIG_DFL):
    words = [sys.executable, "-c", SIGNAL_WHILE_WRITING, str(int(number)), *command.split()]
    return subprocess.run(words, preexec_fn=lambda: signal.signal(number, disposition), capture_output=True).returncode


@pytest.mark.parametrize(
    ("number", "command"),
    [
        (signal.SIGTERM, "run x.npy -o old"),
        (signal.SIGHUP, "run x.npy -o new.csv"),
        (signal.SIGTERM, "run m.onnx x.npy -o p=new -o q=old"),
        (signal.SIGTERM, "export m.onnx --to onnx -o old"),
    ],
)
def test_a_signal_while_writing_leaves_nothing(logits, number, command):
    net = es.Network()
    x = net.input("x", es.TensorInfo((3, 4), "float32"))
    net.output("p", net.softmax(x))
    net.output("q", net.log_softmax(x))
    es.export_onnx(net, "m.onnx")
    old = OLD_ONNX if command.startswith("export") else OLD_NPY
    Path("old").write_bytes(old)
    assert signal_while_writing(number, command) == -number
    assert sorted(os.listdir()) == ["m.onnx", "old", "x.npy"]
    assert Path("old").read_bytes() == old


def test_a_signal_that_nohup_ignores_stays_ignored(logits):
    assert signal_while_writing(signal.SIGHUP, "run x.npy -o y.npy", signal.SIG_IGN) == 0
    assert_contract(np.load("y.npy"), logits, "log_softmax")


def test_a_command_in_any_thread_leaves_the_handlers_as_they_were(terminal, logits):
    before = signal.getsignal(signal.SIGTERM)
    terminal.succeeds("run x.npy -o y.npy")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(terminal.succeeds, "run x.npy -o y.npy").result()
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("command", ["bench --json", "bench --plot", "check-delegate absent.so --html"])
def test_no_report_takes_the_name_of_a_folder(terminal, command):
    assert "is a folder" in terminal.refuses(f"{command} new/")


def test_a_report_on_standard_output(terminal):
    done = spawn("bench", "small", "--quick", "--json", "-")
    assert done.returncode == 0 and json.loads(done.stdout)
