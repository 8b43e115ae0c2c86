"""ONNX's own test cases, through its backend interface, and its own record of each operator's versions."""

import importlib
import pkgutil
import re

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as onnx_cases
from onnx.backend.test.runner import Runner

from edgesoftmax.onnx.backend import Backend
from edgesoftmax.onnx.heads import importer, registry  # noqa: F401 - the importer fills the registry
from tests.formats.onnx_models import load, make_model, node
from tests.graph.networks import kinds

# By operator, in lower case. The spelling differs among ONNX's releases: "not" became "not_".
MODULES = {module.name.replace("_", ""): module.name for module in pkgutil.iter_modules(onnx_cases.__path__)}


def cases_of(*operators):
    for operator in operators:  # importing a module adds its cases; all of them would take a minute
        importlib.import_module(f"{onnx_cases.__name__}.{MODULES[operator.lower()]}")
    single = [case for case in onnx_cases._NodeTestCases if len(case.model.graph.node) == 1]
    return [case for case in single if case.model.graph.node[0].op_type in operators]


CASES = cases_of("Softmax", "LogSoftmax")
GLUE_CASES = [
    *cases_of("Flatten", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Exp", "Log", "Neg"),
    *(
        case
        for case in cases_of("QuantizeLinear", "DequantizeLinear")
        if case.name.endswith(("linear", "axis", "_int16", "_uint16"))
    ),
    *cases_of("Add", "Sub", "Mul", "Where", "Not", "And", "Or", "Expand", "Gather", "GatherElements", "Slice"),
    *cases_of("TopK", "ArgMax", "ReduceLogSumExp", "ReduceSum"),
    *(case for case in cases_of("ReduceMax", "Div") if case.data_sets[0][0][0].dtype.kind == "f"),
]

# From opset 29 on, ONNX expands LogSoftmax into other steps, with Log1p, which we do not take.
WRITTEN_OUT = [
    case
    for case in onnx_cases._NodeTestCases
    if re.search(r"_softmax_.*_expanded|softmax_.*_expanded(_ver18)?$", case.name)
]


def test_no_case_is_missing():
    """These are the counts of ONNX 1.19. Later releases have more."""
    assert len(CASES) >= 14
    assert len(GLUE_CASES) >= 169
    assert len(WRITTEN_OUT) >= 28


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_conformance(case, backend):
    prepared = Backend.prepare(case.model, "CPU", backends=[backend])
    for inputs, expected in case.data_sets:
        Runner.assert_similar_outputs(expected, prepared.run(inputs), rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("case", WRITTEN_OUT, ids=lambda case: case.name)
def test_onnxs_own_expansions_fuse(case):
    assert kinds(load(case.model)) == ["log_softmax" if "log" in case.name else "softmax"]
    test_conformance(case, "cpu")


@pytest.mark.parametrize("case", GLUE_CASES, ids=lambda case: case.name)
def test_glue_conformance(case):
    """Node by node, which makes constants of the shapes and scales that these models take as inputs."""
    for inputs, expected in case.data_sets:
        results = Backend.run_node(case.model.graph.node[0], inputs, opset_version=case.model.opset_import[0].version)
        Runner.assert_similar_outputs(expected, results, rtol=case.rtol, atol=case.atol)


def test_the_rest_of_the_interface():
    x = np.float32([[0, 0], [0, 0]])
    assert Backend.run_node(node("Softmax", "x", "y", axis=0), [x], opset_version=11).y.tolist() == [[0.25] * 2] * 2
    assert Backend.run_node(node("Reshape", "x,shape", "y"), [x, np.int64([4])])[0].shape == (4,)
    assert Backend.run_model(make_model([node("Softmax", "x", "y")], (2, 2)), {"x": x})["y"].tolist() == [[0.5] * 2] * 2
    assert not Backend.is_compatible(make_model([node("Relu", "x", "y")]))
    assert (Backend.supports_device("CPU"), Backend.supports_device("TPU")) == (True, False)


# Every attribute that ONNX has given our operators, and that the converters do not read, with the reason.
WITHOUT_EFFECT = {
    "consumed_inputs",  # a hint about memory
    "ratio",  # Dropout, in training
    "seed",
    "sorted",  # TopK: sorted results suit either value
    "stash_type",  # the norms: ours always keep float32's precision
    "saturate",  # 8-bit floats
    "round_mode",
    "sparse_value",  # Constant: refused for want of `value`
    "value_string",
    "value_strings",
}
READ = set(
    """allowzero axes axis block_size detect_negative detect_positive end ends epsilon k keepdims largest
    noop_with_empty_axes output_dtype perm precision select_last_index shape
    start starts to value value_float value_floats value_int value_ints""".split()  # noqa: SIM905
)


def test_no_version_of_an_operator_has_an_attribute_that_we_overlook():
    checked = set()
    for schema in onnx.defs.get_all_schemas_with_history():
        versions = registry.CONVERTERS.get((schema.domain, schema.name), {})
        if versions and min(versions) <= schema.since_version <= registry.NEWEST_OPSET:
            assert set(schema.attributes) <= READ | WITHOUT_EFFECT, (schema.name, schema.since_version)
            checked.add((schema.name, schema.since_version))
    registered = {
        (name, since) for (domain, name), known in registry.CONVERTERS.items() if not domain for since in known
    }
    assert registered <= checked


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_the_default_axes_are_onnxs(operator):
    schemas = [each for each in onnx.defs.get_all_schemas_with_history() if each.name == operator]
    defaults = {each.since_version: each.attributes["axis"].default_value.i for each in schemas}
    assert defaults == {1: 1, 11: 1, 13: -1}
