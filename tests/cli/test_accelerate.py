"""`accelerate`, and `run` on a whole ONNX model."""

import fcntl
import os
import re
import shlex
import struct
import termios
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import edgesoftmax as es
from edgesoftmax.accelerating import checking
from edgesoftmax.models import timing
from edgesoftmax.models.timing import Times, time_in_turns
from edgesoftmax.support import progress
from edgesoftmax.support.quiet import stderr_discarded
from tests.onnxruntime.support import Builder, qkv, run
from tests.onnxruntime.test_proof import stack
from tests.support.contract import assert_contract
from tests.tflite import files
from tests.tflite.chains import block
from tests.tflite.layers import error, transformer


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(checking, "SECONDS", 0)


@pytest.fixture
def expected(terminal):
    """The output of model.onnx for sample.npz."""
    b = Builder()
    q, k, v = qkv(b)
    model = b.model(b.MatMul(b.Softmax(b.MatMul(q, k)), v))
    onnx.save(model, "model.onnx")
    np.savez("sample.npz", **b.feeds)
    return run(model, b.feeds)[0]


def test_it_reports_and_the_target_runs(terminal, expected):
    assert terminal.succeeds("accelerate model.onnx fast.onnx").splitlines()[:3] == [
        "Nothing was checked, since there is no sample for it.",
        "",
        "fused      1 × float32 attention",
    ]
    for name in "model.onnx", "fast.onnx":
        terminal.succeeds(f"run {name} sample.npz -o y.npy")
        np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("words", ["-i sample.npz", " ".join(f"-i input{i}=sample.npz:input{i}" for i in range(3))])
def test_with_a_sample_it_times_and_compares(terminal, expected, words):
    verdict, times, _, output, *_ = terminal.succeeds(
        f"accelerate model.onnx fast.onnx {words} --threads 2"
    ).splitlines()
    assert re.fullmatch(r"  threads=2: .* ms before, .* ms after; the rounds spread from \S+ to \S+", times)
    assert float(re.fullmatch(r".*, with an error of (\S+) on 1 sample \(the limit is 0.1\)\.", verdict)[1]) < 1e-5
    assert output.split()[::2] == ["MatMul2", "1.0000"] and output.endswith("100%")


def test_a_bad_sample_or_target_writes_nothing(terminal, expected):
    np.savez("few.npz", input0=np.ones(3))
    assert "few.npz holds" in terminal.refuses("accelerate model.onnx fast.onnx -i few.npz")
    assert "give a target" in terminal.refuses("accelerate model.onnx")
    assert "never changed" in terminal.refuses("accelerate model.onnx ./model.onnx")
    assert "absent/fast.onnx" in terminal.refuses("accelerate model.onnx absent/fast.onnx")
    assert "threads" in terminal.refuses("accelerate model.onnx fast.onnx --threads 0")
    assert set(os.listdir()) == {"model.onnx", "sample.npz", "few.npz"}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_tflite_model_is_only_reported_and_timed(terminal, dtype):
    m, y = block(dtype)
    Path("model.tflite").write_bytes(m.serialize(y))
    np.save("x.npy", np.ones((1, 128, 16), "f"))
    printed = terminal.succeeds("accelerate model.tflite --verbose")
    assert "fused node 9: one attention runs nodes 1, 2" in printed and "made-up input" in printed
    assert "with an error of" in terminal.succeeds("accelerate model.tflite -i x.npy")
    assert "no rewriting" in terminal.refuses("accelerate model.tflite fast.tflite")


def test_int8_for_a_tflite_model_reports_its_layers_and_warns_over_the_limit(terminal):
    m, y = transformer()
    Path("model.tflite").write_bytes(content := m.serialize(y))
    np.save("x.npy", m.feeds[0])
    printed = terminal.succeeds("accelerate model.tflite --int8 -i x.npy")
    assert "6 × linear layer, in 8 bits" in printed and "2 × norm" in printed and "WARNING" not in printed
    assert 'delegate_path(), {"int8": "true"})' in printed
    assert "over the limit of 0.001" in terminal.succeeds("accelerate model.tflite --int8 -i x.npy --max-error 0.001")
    assert "linear layer" not in terminal.succeeds("accelerate model.tflite")
    terminal.succeeds("run model.tflite x.npy --int8 -o y.npy")
    assert 0.001 < error(np.load("y.npy"), y.value) < 0.05 and Path("model.tflite").read_bytes() == content


def test_a_sample_in_the_place_of_the_target_gets_the_right_command(terminal, expected):
    m, y = block("float32")
    Path("model.tflite").write_bytes(m.serialize(y))
    np.save("my x.npy", np.ones((1, 128, 16), "f"))
    for model, sample in ("model.onnx", "sample.npz"), ("model.tflite", "my x.npy"):
        content = Path(sample).read_bytes()
        advice = terminal.refuses(f"accelerate {model} {shlex.quote(sample)}").partition("run: edgesoftmax ")[2]
        assert "ms before" in terminal.succeeds(advice)
        assert Path(sample).read_bytes() == content


def test_a_model_in_which_nothing_is_taken_is_not_timed(terminal, monkeypatch):
    monkeypatch.delattr(checking, "time_in_turns")
    b = Builder()
    q, k, _ = qkv(b)
    onnx.save(b.model(b.MatMul(q, k)), "model.onnx")
    np.savez("sample.npz", **b.feeds)
    graphs = files.subgraphs(1)
    Path("model.tflite").write_bytes(files.serialize(graphs, [[graphs[0].input(es.TensorInfo((2,), "float32"))]], []))
    for words in "model.onnx fast.onnx", "model.onnx fast.onnx -i sample.npz", "model.tflite":
        assert terminal.succeeds(f"accelerate {words}").startswith("Nothing was taken, so there is no gain to time.\n")


def test_an_npz_may_hold_the_names_of_a_signature(terminal):
    (graph,) = graphs = files.subgraphs(1)
    info = es.TensorInfo((2, 3), "float32")
    a, b = (graph.input(info, f"serving_default_args_{number}:0") for number in range(2))
    p, q = graph.softmax(a, info), graph.softmax(b, info, log=True)
    signature = "serving_default", 0, {"args_0": a, "args_1": b}, {"p": p, "q": q}
    Path("m.tflite").write_bytes(files.serialize(graphs, [[p, q]], [signature]))
    x = np.float32([[1, 2, 3], [0, 0, 5]])
    np.savez("sample.npz", args_1=-x, args_0=x, expected=x)
    np.savez("other.npz", args_0=x, y=x)

    terminal.succeeds("run m.tflite sample.npz -o p=p.npy -o q=q.npy")
    assert_contract(np.load("p.npy"), x, "softmax")
    assert_contract(np.load("q.npy"), -x, "log_softmax")
    assert "\n  q  " in terminal.succeeds("accelerate m.tflite -i sample.npz")
    assert "holds the arrays 'args_0', 'y', but the model takes" in terminal.refuses("run m.tflite other.npz")


def compare_on_a_clock(monkeypatch, cost, seconds):
    """`cost` gives the seconds of a run, from its model (0 before, 1 after) and the count of runs so far."""
    clock = SimpleNamespace(now=0.0, runs=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)

    def run(model):
        clock.now += cost(model, clock.runs)
        clock.runs += 1

    return str(time_in_turns(lambda: run(0), lambda: run(1), seconds))


@pytest.mark.parametrize("seconds", [0, 60, 600])
def test_a_model_gains_nothing_on_itself_on_a_busy_machine(monkeypatch, seconds):
    random = np.random.default_rng(0)
    machines = {
        "the second of two runs finds the caches warm": lambda model, runs: 1.0 if runs % 2 else 1.3,
        "another job ends slowly": lambda model, runs: 1 + 5 * 0.9**runs,
        "noise": lambda model, runs: random.lognormal(0, 0.3),
        "another job takes turns": lambda model, runs: 1 + 3 * (random.random() < 0.4) + random.normal(0, 0.01),
    }
    for name, cost in machines.items():
        for _ in range(20):
            assert compare_on_a_clock(monkeypatch, cost, seconds).startswith("no gain"), name


@pytest.mark.parametrize(("after", "verdict"), [(0.8, "1.25 times as fast"), (1.5, "but 1.50 times as slow")])
def test_a_difference_beyond_the_spread_is_reported(monkeypatch, after, verdict):
    def cost(model, runs):
        return (1, after)[model] * (3 if runs % 23 == 0 else 1)

    assert verdict in compare_on_a_clock(monkeypatch, cost, 100)


def test_the_wording_of_a_comparison():
    spread = "; the rounds spread from 1.01 to 2.10"
    assert str(Times(0.2, 0.1, 2, (1.01, 2.1))) == f"2.00 times as fast; 200 ms before, 100 ms after{spread}"
    assert str(Times(0.1, 0.1, 1.01, (1.01, 2.1))).startswith("no gain; ")


def code_after(heading, printed):
    return textwrap.dedent(printed.partition(heading)[2].partition("\n")[2].partition("\n\n")[0])


def test_its_closing_lines_make_a_sample_and_load_the_target(terminal, expected):
    name, names = "it's \\new\".onnx", {"numpy": np}
    printed = terminal.succeeds(f"accelerate model.onnx {shlex.quote(name)}")
    exec(code_after("Load it with", printed), names)
    names["feeds"] = feeds = dict(np.load("sample.npz"))
    np.testing.assert_allclose(names["session"].run(None, feeds)[0], expected, atol=1e-5)
    os.rename("sample.npz", "old.npz")
    exec(re.sub(r"('\w+'): \.\.\.", r"\1: feeds[\1]", code_after("To check it", printed)), names)
    assert "on 2 samples" in terminal.succeeds("accelerate model.onnx fast.onnx -i sample.npz -i old.npz")


def test_int8_and_its_limit(terminal):
    names, (feeds, _) = stack(2, harmful=(1,))
    np.save("x.npy", feeds["input0"])
    assert f"first:\n    {names[1]}\n" in terminal.succeeds("accelerate model.onnx fast.onnx --int8 -i x.npy")
    assert "Kept" not in terminal.succeeds("accelerate model.onnx fast.onnx --int8 -i x.npy --max-error 9")
    terminal.succeeds("run model.onnx x.npy --int8 -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), run("fast.onnx", feeds)[0])
    assert "needs samples" in terminal.refuses("accelerate model.onnx fast.onnx --int8 --max-error 0.05")
    assert "--dtype int8" in terminal.refuses("run x.npy --int8")


def test_a_folder_ends_with_the_lines_for_optimum(terminal, expected):
    os.mkdir("export")
    os.rename("model.onnx", "export/model.onnx")
    stack(1)
    os.rename("model.onnx", "export/other.onnx")
    Path("export/config.json").write_text('{"architectures": ["GPT2LMHeadModel"]}')
    printed = terminal.succeeds("accelerate export fast/ --int8 -i sample.npz")
    assert "on 1 sample" in printed.splitlines()[0] and "To check other.onnx" in printed
    assert printed.endswith("ORTModelForCausalLM.from_pretrained('fast/', session_options=options)\n")


def test_progress_reaches_a_terminal_though_the_engines_are_quieted(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0)
    screen, device = os.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    saved = os.dup(2)
    try:
        os.dup2(device, 2)
        with stderr_discarded():
            os.write(2, b"a banner")
            assert list(progress.progress(range(3), "rewriting", "node")) == [0, 1, 2]
        os.write(device, b".")
        assert os.read(screen, 1000).startswith(b"\rrewriting")
    finally:
        os.dup2(saved, 2)
        for each in saved, screen, device:
            os.close(each)
