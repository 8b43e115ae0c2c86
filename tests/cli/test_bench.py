"""`edgesoftmax bench`: what it prints and saves. Nothing here depends on how fast anything is."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest

from edgesoftmax.bench import sweep
from tests.cli.terminal import spawn


def test_table_json_and_chart(terminal, logits):
    out = terminal.succeeds(
        "bench q8-softmax float64 --quick --shape 3x50 --shape 9 --logits x.npy --json t.json --plot c.png"
    )
    saved = json.loads(Path("t.json").read_text())
    assert [each["name"] for each in saved["classes"]] == ["q8-softmax", "float64"]
    assert {tuple(case["shape"]) for case in saved["cases"]} == {(3, 50), (1, 9)}
    for each in saved["classes"]:
        ratios = []
        for case in (case for case in saved["cases"] if case["class"] == each["name"]):
            ours, copy = case["seconds"].pop("edgesoftmax"), case["seconds"].pop("copy")
            assert copy > 0 and case["name"] in out
            ratios.append(min(case["seconds"].values()) / ours)
        assert each["ratio"] == pytest.approx(geometric_mean(ratios))
        assert f"{each['ratio']:.2f}x" in out
    assert saved["machine"]["cpu"] in out and f"NumPy {saved['machine']['peers']['NumPy']}" in out
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")


def test_classes_with_and_without_errors_in_one_run(terminal):
    out = terminal.succeeds("bench float64 linear --quick --shape 2x64x20 --json t.json")
    *plain, linear = json.loads(Path("t.json").read_text())["cases"]
    assert [case["errors"] for case in plain] == [{}, {}]
    assert set(linear["errors"]) == set(linear["seconds"]) - {"copy"}
    assert ["error" in line for line in out.splitlines() if "times in us" in line] == [False, True]


def test_a_chart_that_cannot_be_saved_leaves_the_old_times(terminal):
    Path("t.json").write_text('{"machine": "old"}')
    Path("full.png").symlink_to("/dev/full")
    assert "No space left" in terminal.refuses("bench float64 --quick --shape 9 --json t.json --plot full.png")
    assert Path("t.json").read_text() == '{"machine": "old"}'


def test_sweep(terminal, monkeypatch):
    monkeypatch.setattr(sweep, "ELEMENTS", 64)
    monkeypatch.setattr(sweep, "QUICK_LENGTHS", (1, 1000))
    *_, header, first, last = terminal.succeeds("bench --sweep float32-softmax --quick --plot s.svg").splitlines()
    assert header.split()[-3:] == ["ours", "negative", "denormal"]
    assert (first.split()[0], last.split()[0]) == ("1", "1,000")
    assert "fastest peer" in Path("s.svg").read_text(encoding="utf-8")


def test_with_the_runtime_alone(terminal):
    script = """if True:
        import sys
        from edgesoftmax.cli import main
        extras = "torch onnx onnxruntime ai_edge_litert tflite_runtime flatbuffers tqdm matplotlib scipy"
        sys.modules.update(dict.fromkeys(extras.split()))
        sys.exit(main("bench q8 scatter sparse small linear norm --quick --shape 30x4".split()))
    """
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "\nq8-softmax NumPy " in "\n".join(" ".join(line.split()) for line in out.splitlines())
    assert "not installed: recipe-q8-log-softmax, recipe-q8-softmax, delegate-q8-log-softmax" in out


def test_a_broken_peer_is_not_left_out_in_silence(terminal):
    Path("onnxruntime.py").write_text("raise ImportError('built for another NumPy')")
    done = spawn("bench", "float64", "--quick")
    assert done.returncode == 2
    assert "ONNX Runtime is installed but" in done.stderr and "another NumPy" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("int4", "choose from q8-log-softmax"),
        ("--shape 0x4", "not a shape"),
        ("--shape 99999999999x99999999999", "more bytes"),
        ("--shape 1x1x1x1x1x1x2", "7 dimensions"),
        ("--sweep --shape 4x4", "drop --shape"),
        ("--logits loud", "neither a file nor"),
        ("--plot chart.doc", ".png"),
        ("memory --plot chart.png", "besides memory"),
        ("--json absent/t.json", "no folder"),
        ("--json .", "is a folder"),
        ("--json c.png --plot c.png", "the same file"),
        ("--logits q.npy", "scale is unknown"),
    ],
)
def test_misuse_is_refused_before_any_timing(terminal, arguments, cause):
    np.save("q.npy", np.ones(4, np.int8))
    assert cause in terminal.refuses(f"bench {arguments}")
