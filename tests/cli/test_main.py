"""What every subcommand shares: exit statuses, one-line errors, and a real process's streams."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.cli import main
from tests.cli.terminal import OLD_NPY, spawn
from tests.support.contract import assert_contract


def test_help_lists_every_command(capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["--help"])
    assert stopped.value.code == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()}
    assert listed >= {"run", "info", "bench", "check-delegate", "inspect", "export"}


@pytest.mark.parametrize("command", ["run", "info", "bench", "check-delegate", "inspect", "export"])
def test_each_command_has_its_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: edgesoftmax {command} ")


@pytest.mark.parametrize(
    "command", ["", "walk", "run", "run x.npy --colour", "info now", "run x.npy --back cpu", "--top 1 run"]
)
def test_misuse_points_to_the_help(terminal, command):
    assert "--help" in terminal.refuses(command)


def test_info_shows_backends_and_reasons(terminal):
    lines = {line.split()[0]: line for line in terminal.succeeds("info").splitlines()}
    assert es.__version__ in lines["edgesoftmax"]
    assert es.plan(es.softmax, np.zeros((4, 100), np.float32)).kernel.rpartition("_")[2] in lines["cpu"]
    assert ("unavailable: " in lines["cuda"]) == ("cuda" not in es.available_backends())


def test_info_explains_a_bad_instruction_set(terminal):
    done = spawn("info", environment={"EDGESOFTMAX_ISA": "mmx"})
    assert done.returncode == 0
    assert "unavailable: EDGESOFTMAX_ISA" in done.stdout


def test_run_imports_no_other_command_and_no_extra(logits):
    script = "import sys; from edgesoftmax.cli import main; main(['run', 'x.npy']); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "edgesoftmax.cli.run" in modules
    assert not modules & {"edgesoftmax.bench", "edgesoftmax.tflite", "torch", "onnx", "scipy", "matplotlib", "tqdm"}


def test_ctrl_c_while_saving_keeps_the_old_file(logits, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("y.npy").write_bytes(OLD_NPY)
    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", interrupt)
    assert main(["run", "x.npy", "-o", "y.npy"]) == 130
    assert capsys.readouterr().err == "edgesoftmax: interrupted\n"
    assert Path("y.npy").read_bytes() == OLD_NPY
    assert sorted(os.listdir()) == ["x.npy", "y.npy"]


def test_running_out_of_room_keeps_the_old_file(terminal):
    import resource

    np.save("x.npy", np.zeros((100, 1000), np.float32))
    Path("y.npy").write_bytes(OLD_NPY)
    done = spawn(
        "run", "x.npy", "-o", "y.npy", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000,) * 2)
    )
    assert (done.returncode, done.stderr) == (2, "edgesoftmax: y.npy: File too large\n")
    assert Path("y.npy").read_bytes() == OLD_NPY
    assert sorted(os.listdir()) == ["x.npy", "y.npy"]


@pytest.mark.parametrize(
    ("options", "name"), [("", "standard output"), ("--top 1000", "standard output"), ("-o -", "/dev/stdout")]
)
def test_a_full_disk_behind_standard_output(terminal, options, name):
    np.save("x.npy", np.zeros((3, 1000), np.float32))
    with open("/dev/full", "w") as full:
        done = spawn("run", "x.npy", *options.split(), stdout=full)
    assert (done.returncode, done.stderr) == (2, f"edgesoftmax: {name}: No space left on device\n")


def test_a_full_disk_under_the_checker_names_the_folder(terminal, tmp_path):
    import resource

    done = spawn(
        *["check-delegate", "xnnpack", "--only", "softmax-float32-*"],
        environment={"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100,) * 2),
    )
    assert done.returncode == 2 and done.stderr.startswith(f"edgesoftmax: {tmp_path}/edgesoftmax-")


INTERRUPT_AN_IMPORT = """
import runpy, signal, sys

class Finder:
    def find_spec(name, *_):
        if name == wanted:
            sys.meta_path.remove(Finder)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise error if name == "argparse" else ImportError("as NumPy's compiled modules answer it")

wanted, sys.argv[1:] = sys.argv[1], ["run", "x.npy"]
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder)
runpy.run_module("edgesoftmax", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["argparse", "numpy"])
def test_ctrl_c_while_starting_is_one_line(logits, module):
    done = subprocess.run([sys.executable, "-c", INTERRUPT_AN_IMPORT, module], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "edgesoftmax: interrupted\n")


def test_threads_may_be_the_first_to_use_the_package():
    script = """
import concurrent.futures, sys
import edgesoftmax as es
assert "numpy" not in sys.modules
names = ["available_backends", "backends", "plan", "QTensor", "softmax", "attention"]
list(concurrent.futures.ThreadPoolExecutor(6).map(lambda name: getattr(es, name), names))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_full_disk_behind_standard_error_keeps_the_status(terminal):
    with open("/dev/full", "w") as full:
        assert spawn("run", "absent.npy", stderr=full).returncode == 2


def test_a_service_without_standard_output_still_saves(logits):
    done = spawn("run", "x.npy", "-o", "y.npy", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")
    assert_contract(np.load("y.npy"), logits, "log_softmax")


def test_a_closed_pipe_is_quiet(logits):
    reader, writer = os.pipe()
    os.close(reader)
    done = spawn("run", "x.npy", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_accents_on_an_ascii_console(logits):
    Path("labels.txt").write_text("a\ncafé\nc\nd\n", encoding="utf-8")
    done = spawn("run", "x.npy", "--labels", "labels.txt", environment={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert "caf\\xe9" in done.stdout
