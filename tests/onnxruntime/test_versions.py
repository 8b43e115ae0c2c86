"""The versions of the stored format.

Each folder's files come from the release that wrote that version. The results of version 1 are that release's too. The
later ones are ONNX Runtime's on the source.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.capi import _pybind_state

from .support import Builder, accelerated, normal, operators, qkv, run

FOLDER = Path(__file__).with_name("version_1")


def assert_stored_results(model, name):
    arrays = np.load(FOLDER / f"{name}.npz")
    results = run(model, {value.name: arrays[value.name] for value in model.graph.input})
    stored = [
        (arrays[value.name], result) for value, result in zip(model.graph.output, results) if value.name in arrays
    ]
    assert len(stored) == len(arrays) - len(model.graph.input)
    for expected, result in stored:
        # Instruction sets differ in their integer arithmetic, by up to 0.3 of a step of v.
        np.testing.assert_allclose(result, expected, 1e-5, 0.01 if name == "quantized" else 1e-5)


@pytest.mark.parametrize("name", ["masked", "quantized", "softmax"])
def test_a_file_of_version_1_gives_what_it_gave(name):
    """In "masked", one query has no keys and gives 0, and those with a NaN or a +inf score give NaN."""
    assert_stored_results(onnx.load(FOLDER / f"{name}.onnx"), name)


@pytest.mark.parametrize(
    "name, least, most",
    [
        ("version_2/masked", 0, 1e-5),
        ("version_2/quantized", 0, 3e-3),
        ("version_2/softmax", 0, 1e-5),
        ("version_3/excluding", 0, 1e-5),
        ("version_3/attention_in_int8", 1e-3, 0.02),
        ("version_3/linear_and_rotary", 1e-3, 0.02),
    ],
)
def test_a_file_of_a_later_version_gives_what_its_source_gave(name, least, most):
    model, arrays = onnx.load(FOLDER.parent / f"{name}.onnx"), np.load(FOLDER.parent / f"{name}.npz")
    results = run(model, {value.name: arrays[value.name] for value in model.graph.input})
    for value, result in zip(model.graph.output, results):
        assert least <= np.linalg.norm(result - arrays[value.name]) / np.linalg.norm(arrays[value.name]) <= most


def test_both_versions_run_in_one_model(tmp_path):
    model = onnx.load(FOLDER / "masked.onnx")
    b = Builder()
    b.nodes = list(model.graph.node)
    y = b.MatMul(b.Softmax(b.MatMul("input0", "input1")), "input2")
    model.graph.node.extend(b.nodes[-3:])
    model.graph.output.add(name=y)
    target, report = accelerated(model, tmp_path)
    assert report.fused and "accelerate the original again" in report.left[0].detail
    assert [each.version for each in target.opset_import if each.domain] == [3]
    assert_stored_results(target, "masked")


def test_no_runtime_has_the_names_that_we_write(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    x = b.input(normal(40, 1000))
    target, _ = accelerated(b.model(b.MatMul(b.Softmax(b.MatMul(q, k)), v), b.Softmax(x), b.LogSoftmax(x)), tmp_path)
    assert operators(target) == ["EdgeAttention", "EdgeSoftmax", "EdgeLogSoftmax"]
    theirs = {each.name for each in (*onnx.defs.get_all_schemas(), *_pybind_state.get_all_operator_schema())}
    assert "QAttention" in theirs and theirs.isdisjoint(operators(target))
