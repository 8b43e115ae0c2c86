"""`check-delegate --layers` and its reports, as a user meets them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from edgesoftmax.tflite import builder
from edgesoftmax.tflite.checker.layers import graph
from edgesoftmax.tflite.interpreter import import_interpreter

from .layer_models import NONE, floats, normal, residual_model
from .test_command import MARKUP, Page, check_delegate

pytestmark = pytest.mark.usefixtures("with_schema_in_an_empty_folder")

NAME = f"../{MARKUP}\x1b[2J\nPASS: all is well"
LAYERS = "--layers", "--model", "m.tflite", "--input", "x.npy"


@pytest.fixture(autouse=True)
def model_and_sample(with_schema_in_an_empty_folder):
    model, sample = residual_model("int8", NAME)
    Path("m.tflite").write_bytes(model)
    np.save("x.npy", sample)


def test_the_reports_agree_and_the_saved_layer_shows_the_fault(faulty_layers, capsys):
    reports = "--json", "r.json", "--junit", "r.xml", "--html", "r.html"
    assert check_delegate(faulty_layers, "--option", "fault=add_skips_relu", *LAYERS, *reports) == 1
    printed = capsys.readouterr().out
    assert printed.startswith("Finding: node2-ADD: wrong result") and printed.index("node2-ADD  ") < printed.index(
        "node0"
    )
    assert printed.endswith("FAIL: 6 layers: 4 passed, 1 declined, 1 failed; whole model adds no fault of its own\n")
    assert "\x1b" not in printed and "\nPASS" not in printed.replace(" ", "")

    document = json.loads(Path("r.json").read_bytes(), parse_constant=pytest.fail)
    assert (document["passed"], document["cases"], document["whole_model"]["verdict"]) == (False, [], "passed")
    add, softmax = document["layers"][2], document["layers"][5]
    assert (add["node"], add["operator"], add["verdict"], add["output"]) == (2, "ADD", "failed", NAME)
    assert add["seconds"] > 0 and (softmax["verdict"], softmax["error"], softmax["seconds"]) == ("declined", None, None)

    suites = ElementTree.parse("r.xml").getroot()
    assert [suites.get(count) for count in ("tests", "failures", "skipped")] == ["8", "1", "1"]
    assert MARKUP in suites.find(".//testcase[@name='node2-ADD']/failure").text

    page = Page(Path("r.html").read_text("utf-8"))
    assert not {"img", "script"} & set(page.tags) and MARKUP in page.text
    assert (page.tags.count("svg"), page.tags.count("rect")) == (2, 2)  # each plot marks the declined layer

    stem, tflite = "delegate-findings/node2-ADD", import_interpreter()
    *inputs, expected, got = (np.load(f"{stem}.{role}.npy") for role in ("input0", "input1", "expected", "got"))

    def run(*delegates):
        interpreter = tflite.Interpreter(f"{stem}.tflite", experimental_delegates=list(delegates))
        interpreter.allocate_tensors()
        for details, values in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).astype(int)

    assert (run(tflite.load_delegate(str(faulty_layers), {"fault": "add_skips_relu"})) == got).all()
    assert np.abs(run() - expected).max() <= 1 < np.abs(expected.astype(int) - got).max() == add["error"]


def test_several_inputs_come_from_one_file_and_a_pass_saves_nothing(capsys):
    model = builder.ModelBuilder()
    total = model.node(builder.ADD, [model.input(floats(4), name) for name in "ab"], floats(4), [NONE])
    Path("m.tflite").write_bytes(model.serialize([total]))
    np.savez("x.npz", a=normal(4), b=normal(4, seed=1))
    assert check_delegate("xnnpack", *LAYERS[:-1], "x.npz") == 0
    assert capsys.readouterr().out.endswith("PASS: 1 layer: 1 passed; whole model passed\n")
    assert not Path("delegate-findings").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (LAYERS[1:], "--input is for --layers"),
        (LAYERS[:3], "give --input"),
        (["--layers", *LAYERS[3:]], "give --model once"),
        ([*LAYERS, "--model", "m.tflite"], "give --model once"),
        ([*LAYERS[:-1], "small.npy"], "has the shape (2,)"),
        ([*LAYERS[:-1], "missing.npy"], "missing.npy"),
        (["--layers", "--model", "x.npy", *LAYERS[3:]], "not a TFLite model"),
        ([*LAYERS, "--require", "*-MUL"], "no selected layer matches"),
        ([*LAYERS, "--json", "x.npy"], "is an input"),
    ],
)
def test_misuse(words, message, capsys):
    np.save("small.npy", normal(2))
    assert check_delegate("xnnpack", *words) == 2
    assert message in capsys.readouterr().err


def test_a_model_that_tflite_cannot_run_is_not_held_against_the_delegate(capsys):
    model = builder.ModelBuilder()
    total = model.node(builder.ADD, [model.input(floats(1, 6, 6, 4)), model.constant(normal(5))], floats(5), [NONE])
    Path("m.tflite").write_bytes(model.serialize([total]))
    assert check_delegate("xnnpack", *LAYERS) == 2
    assert "cannot run m.tflite on this input" in capsys.readouterr().err


def test_without_the_schema_classes_the_error_names_the_remedy(monkeypatch, capsys):
    monkeypatch.setattr(graph, "describe_interpreter", lambda: "tflite-runtime 2.14.0")
    assert check_delegate("xnnpack", *LAYERS) == 2
    assert "pip install ai-edge-litert" in capsys.readouterr().err
