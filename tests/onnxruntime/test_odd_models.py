"""Odd models that ONNX Runtime runs keep their meaning, in `accelerate` and in `load`."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import edgesoftmax as es

from .support import accelerated, normal, run

X = 3 * normal(4, 8, 2048)
WHOLE = "float[4,8,2048]"
OPSETS = '"":17, "L":1'
SOFTMAX = "sm (a) => (b) { t = Neg(a) b = Softmax(t) }"
BRANCHES = """
    c = Constant<value=bool{1}>()
    y = If(c)<then_branch = t() => (float[4,8,2048] r) {%s}, else_branch = e() => (float[4,8,2048] r) {r = Neg(x)}>
"""
TWO = "() => (float r) {r = Constant<value_float=2.>()}"


def parsed(nodes, *functions, opsets=OPSETS, inputs=f"{WHOLE} x", outputs=f"{WHOLE} y"):
    """A function is its text, or a pair of that and its opsets."""
    text = f"<ir_version: 9, opset_import: [{opsets}]> g ({inputs}) => ({outputs}) {{ {nodes} }}"
    for function in functions:
        body, own = function if isinstance(function, tuple) else (function, OPSETS)
        text += f' <domain: "L", opset_import: [{own}]> {body}'
    return onnx.parser.parse_model(text)


def with_unnamed_last_output(*functions):
    model = parsed("t = Softmax(x) y, z = L.two(t)", *functions)
    model.graph.node[1].output[1] = ""
    return model


def with_strings_that_are_not_text():
    model = parsed('y = Softmax(x) s = Constant<value_strings=["a"]>()')
    model.graph.node[1].attribute[0].strings[0] = b"\xff\xfe"
    return model


DEFAULT_AXIS = "f <ax:int=1> (a) => (b) { b = Softmax<axis:int=@ax>(a) }"
PASSES_ITS_AXIS_ON = "o <k> (a) => (b) { t = Neg(a) b = L.f<ax:int=@k>(t) }"
TAKES_A_GRAPH = """o <g> (a) => (b) {
    c = Constant<value=bool{1}>() u = If<then_branch:graph=@g, else_branch:graph=@g>(c) b = Mul(a, u)
}"""
# Each with the count of softmaxes that are replaced.
MODELS = {
    "a default through two calls": (parsed("y = L.o(x)", PASSES_ITS_AXIS_ON, DEFAULT_AXIS), 0),
    "a default through a kept function": (parsed("y = L.o(x)", (PASSES_ITS_AXIS_ON, '"":16, "L":1'), DEFAULT_AXIS), 0),
    "an unused function": (parsed("y = L.sm(x)", SOFTMAX, ("u (a) => (b) { b = L.sm(a) }", '"L":1')), 1),
    "a graph by reference": (parsed(f"t = L.sm(x) y = L.o<g = e{TWO}>(t)", SOFTMAX, TAKES_A_GRAPH), 1),
    "a graph that is not used": (parsed(f"y = L.sm<g = e{TWO}>(x)", SOFTMAX.replace("sm", "sm <g>")), 0),
    "a function's name in a later branch": (parsed("u = L.sm(x) " + BRANCHES % "t = Abs(u) r = Neg(t)", SOFTMAX), 1),
    "an unnamed output": (with_unnamed_last_output("two (a) => (b, c) { b = Neg(a) c = Relu(a) }"), 1),
    "an unnamed output, inlined": (with_unnamed_last_output("two (a) => (b, c) { c = Softmax(a) b = Neg(c) }"), 2),
    "ai.onnx and an old function": (
        parsed("t = Softmax(x) y = L.sm(t)", (SOFTMAX, '"":11'), opsets='"ai.onnx":17, "L":1'),
        1,
    ),
    "the older opset last": (parsed("y = Softmax(x)", opsets='"":17, "ai.onnx":11'), 0),
    "the newer opset last": (parsed("y = Softmax(x)", opsets='"":11, "ai.onnx":17'), 1),
    "an input that is an output": (
        parsed("y = Softmax(x)", inputs="float[N,8,2048] x", outputs=f"{WHOLE} y, float[1,8,2048] x"),
        1,
    ),
    "strings that are not text": (with_strings_that_are_not_text(), 1),
    "no axes to squeeze": (
        parsed(
            "one = Constant<value_ints=[0]>() none = Constant<value=int64[0]{}>() u = Unsqueeze(x, one) "
            "s = Squeeze(u, none) y = Softmax<axis=-1>(s)"
        ),
        1,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_keeps_its_meaning(name, tmp_path):
    model, replaced = MODELS[name]
    target, report = accelerated(model, tmp_path)
    assert len(report.replaced) == replaced
    expected = run(model, {"x": X})[0]
    for y in run(target, {"x": X})[0], es.load(tmp_path / "source.onnx").run(X)["y"]:
        assert y.shape == expected.shape
        np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-9)


def test_a_sparse_weight_follows_its_readers_out_of_a_function(tmp_path):
    model = parsed("y = L.f(x)", "f (x) => (y) { " + BRANCHES % "s = Add(x, w) r = Softmax(s)" + " }")
    values, places = numpy_helper.from_array(np.float32([3]), "w"), numpy_helper.from_array(np.int64([5]))
    sparse = helper.make_sparse_tensor(values, places, [2048])
    model.functions[0].node[1].attribute[0].g.sparse_initializer.append(sparse)
    branch = accelerated(model, tmp_path)[0].graph.node[1].attribute[0].g
    assert [each.values.name for each in branch.sparse_initializer] == branch.node[0].input[
        1:
    ] and not branch.initializer


def test_a_replaced_node_keeps_what_is_noted_of_its_output(tmp_path):
    model = parsed("y = Softmax(x)")
    model.graph.output[0].metadata_props.add(key="unit", value="probability")
    model.graph.quantization_annotation.add(tensor_name="y").quant_parameter_tensor_names.add(key="SCALE", value="x")
    target, report = accelerated(model, tmp_path)
    assert report.replaced and target.graph.output == model.graph.output
    assert target.graph.quantization_annotation == model.graph.quantization_annotation
