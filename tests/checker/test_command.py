"""`edgesoftmax check-delegate`, its reports and the pytest helper, as a user meets them."""

import ctypes.util
import json
import platform
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.cli import main
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.interpreter import import_interpreter

MARKUP = '<img src=x onerror="a&b">'


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check_delegate(*words):
    return main(["check-delegate", *map(str, words)])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_pass(faulty_delegate, tmp_path, capsys):
    shutil.copy(faulty_delegate, "my delegate.so")  # a bare name, which dlopen would not look for here
    assert check_delegate("my delegate.so", "--only", "softmax-float*-2x9-*") == 0
    assert capsys.readouterr().out.endswith("PASS: 1 passed, 1 declined\n")
    assert [path.name for path in tmp_path.iterdir()] == ["my delegate.so"]


def test_saving_a_finding_keeps_the_model_under_test(faulty_delegate, tmp_path):
    words = faulty_delegate, "--option", "fault=no_beta", "--only", "softmax-int8-*beta=2", "--save", "."
    for _ in range(2):  # the second replaces the first's files
        assert check_delegate(*words) == 1
    model = tmp_path / "beta-ignored.tflite"
    assert list(tmp_path.glob("*.tflite")) == [model]
    identity = model.stat().st_ino
    (tmp_path / "beta-ignored-2.got.npy").write_text("notes")
    assert check_delegate(*words, "--model", model) == 1
    assert model.stat().st_ino == identity and (tmp_path / "beta-ignored-2.got.npy").read_text() == "notes"
    assert (tmp_path / "beta-ignored-3.tflite").exists()


def test_the_saved_example_reproduces_the_fault(faulty_delegate, capsys):
    assert check_delegate(faulty_delegate, "--option", "fault=no_beta", "--only", "softmax-int8-*beta=2") == 1
    assert "Finding: beta ignored (1 case)" in capsys.readouterr().out
    x, expected, got = (np.load(f"delegate-findings/beta-ignored.{role}.npy") for role in ("input", "expected", "got"))
    tflite = import_interpreter()

    def run(*delegates):
        interpreter = tflite.Interpreter(
            "delegate-findings/beta-ignored.tflite", experimental_delegates=list(delegates)
        )
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        return interpreter.get_tensor(1).astype(int)

    assert (run(tflite.load_delegate(str(faulty_delegate), {"fault": "no_beta"})) == got).all()
    assert np.abs(run() - expected).max() <= 1 < np.abs(run() - got).max()


def test_reports_agree_and_keep_text_as_text(faulty_delegate, tmp_path, capsys):
    info = es.TensorInfo((2, 5), "float32")
    model = tmp_path / f"{MARKUP}\x01.tflite"
    model.write_bytes(builder.softmax_model(info, info))
    only = ["<img*-high", "<img*-flat", "softmax-float*-2x17-*"]
    words = ["--option", f"fault=no_maximum+abort+{MARKUP.replace('error', 'load')}", "--model", model]
    words += ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", *(f"--only={glob}" for glob in only)]
    assert check_delegate(faulty_delegate, *words) == 1
    assert not {"\x01", "\x1b"} & set(capsys.readouterr().out)

    document = json.loads((tmp_path / "r.json").read_bytes(), parse_constant=pytest.fail)
    assert document["counts"] == {"passed": 1, "matches TFLite": 0, "declined": 1, "failed": 2}
    assert [finding["cause"] for finding in document["findings"]] == ["crash", "no maximum subtracted"]
    assert document["cases"][-1]["delegate"]["error"] == "Infinity"
    assert document["cases"][-1]["tflite_reference"]["error"] < 1e-4

    suites = ElementTree.parse("r.xml").getroot()
    assert [suites.get(count) for count in ("tests", "failures", "skipped")] == ["5", "2", "1"]
    assert sum(test.get("name").startswith(MARKUP) for test in suites.iter("testcase")) == 2
    assert "<script>alert(1)</script> & ]]>" in suites.find(".//failure").text

    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert not {"img", "script"} & set(page.tags)
    assert page.tags.count("svg") == 2
    assert all(text in page.text for text in (MARKUP, "<script>alert(1)</script>", "no maximum subtracted"))


def test_examples_that_cannot_be_saved_do_not_cost_the_reports(faulty_delegate, tmp_path, capsys):
    (tmp_path / "file").touch()
    words = ["--option", "fault=idle", "--only", "softmax-int8-2x9-*", "--save", "file/folder", "--json", "r.json"]
    assert check_delegate(faulty_delegate, *words) == 2
    out, error = capsys.readouterr()
    assert out.endswith("FAIL: 1 failed\n") and "file/folder" in error
    assert json.loads((tmp_path / "r.json").read_bytes())["findings"][0]["files"] == []


def test_taking_nothing_fails_in_every_report(faulty_delegate, tmp_path):
    words = ["--only", "softmax-int8-2x9-*", "--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    assert check_delegate(faulty_delegate, "--option", "fault=takes_nothing", *words) == 1
    assert json.loads((tmp_path / "r.json").read_bytes())["passed"] is False
    assert ElementTree.parse("r.xml").find(".//failure").get("type") == "takes nothing"
    assert "takes nothing" in Page((tmp_path / "r.html").read_text("utf-8")).text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.so"], "cannot load missing.so as a TFLite delegate: cannot open shared object file"),
        (["notes.txt"], "cannot load notes.txt as a TFLite delegate"),
        ([ctypes.util.find_library("m")], "is not a TFLite delegate: it does not export tflite_plugin_create_delegate"),
        ([None, "--option", "colour=red"], "as a TFLite delegate: the only option is fault"),
        ([None, "--option", "fault=no_device"], "as a TFLite delegate: no device found"),
        ([None, "--option", "colour"], "--option takes KEY=VALUE"),
        ([None, "--model", "notes.txt"], "notes.txt is not a TFLite model"),
        ([None, "--model", "missing.tflite"], "missing.tflite: No such file"),
        ([None, "--model", "relu.tflite"], "relu.tflite has no SOFTMAX or LOG_SOFTMAX node"),
        ([None, "--only", "int4"], "no case matches 'int4'"),
        ([None, "--tolerance", "nan"], "tolerance must be finite"),
        ([None, "--timeout", "0"], "timeout must be above 0"),
        ([None, "--html", "missing/r.html"], "there is no folder missing"),
        ([None, "--save", "notes.txt"], "--save must name a folder"),
    ],
)
def test_misuse_gets_one_line(faulty_delegate, tmp_path, capfd, words, message):
    (tmp_path / "notes.txt").write_text("no model, and no library either")
    graph, info = builder.ModelBuilder(), es.TensorInfo((1, 4), "float32")
    (tmp_path / "relu.tflite").write_bytes(graph.serialize([graph.node(builder.RELU, [graph.input(info)], info)]))
    assert check_delegate(*(word or faulty_delegate for word in words)) == 2
    out, error = capfd.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert message in error


@pytest.mark.parametrize(
    ("patches", "machine"),
    [
        ({4: b"\2", 18: b"\xb7\0"}, "aarch64"),
        ({4: b"\2", 18: b"\x3e\0"}, "x86-64"),
        ({4: b"\1", 18: b"\x28\0", 36: b"\0\4\0\5"}, "32-bit Arm"),
        ({4: b"\1", 18: b"\x28\0", 36: b"\0\2\0\5"}, "32-bit soft-float Arm"),
        ({4: b"\2\2", 18: b"\0\x16"}, "64-bit big-endian ELF machine 22"),
        ({0: b"\xcf\xfa\xed\xfe"}, "macOS"),
        ({0: b"MZ"}, "Windows"),
    ],
)
def test_a_library_for_another_machine_is_told_which(faulty_delegate, tmp_path, capfd, patches, machine):
    content = bytearray(faulty_delegate.read_bytes())
    for at, patch in patches.items():
        content[at : at + len(patch)] = patch
    (tmp_path / "other.so").write_bytes(content)
    ours = {"x86_64": "x86-64", "aarch64": "aarch64"}.get(platform.machine(), "32-bit Arm")
    status = check_delegate("other.so", "--only", "softmax-int8-1x4-flat-*")
    error = capfd.readouterr().err
    if machine == ours:
        assert status == 0
    else:
        assert (status, error.count("\n")) == (2, 1)
        assert f"other.so as a TFLite delegate: it is built for {machine}, and this Python for {ours};" in error


def test_without_an_interpreter_the_error_names_the_extra(faulty_delegate, monkeypatch, capsys):
    for package in ("ai_edge_litert", "tflite_runtime"):
        monkeypatch.setitem(sys.modules, f"{package}.interpreter", None)
    assert check_delegate(faulty_delegate) == 2
    assert 'pip install ".[tflite]"' in capsys.readouterr().err


def test_the_pytest_helper(faulty_delegate, tmp_path):
    (tmp_path / "test_vendor.py").write_text(
        "from edgesoftmax.tflite.checker.testing import delegate_tests\n"
        f"LIBRARY = {str(faulty_delegate)!r}\n"
        "TestTail = delegate_tests(LIBRARY, {'fault': 'tail_skipped'}, only=['softmax-float*-2x[89]-*'])\n"
        "TestIdle = delegate_tests(LIBRARY, {'fault': 'takes_nothing'}, only='softmax-int8-2x8-*')\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-Werror", "--basetemp=temporary", "test_vendor.py"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 failed, 2 passed, 3 skipped" in output
    assert "Finding: dropped tail" in output
    assert "Finding: takes nothing" in output
    assert list(tmp_path.glob("temporary/*/dropped-tail.tflite"))
