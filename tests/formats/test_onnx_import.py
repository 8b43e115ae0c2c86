"""Importing ONNX, judged by ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import edgesoftmax as es
from tests.formats.onnx_models import load, make_model, node, run_in_onnxruntime
from tests.graph.networks import F32, assert_close, assert_same, kinds, sample
from tests.support.contract import assert_contract

QDQ = {"xs": np.float32(0.1), "xz": np.int8(-3), "ys": np.float32(1 / 256), "yz": np.int8(-128)}
INTEGERS = sample(es.TensorInfo(F32.shape, "int8", 0.1)).data


def compare(model, x):
    loaded = load(model)
    assert_close(loaded.run(x)["y"], run_in_onnxruntime(model, {"x": x})["y"])
    return loaded


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [1, 7, 11, 12, 13, 21])
def test_each_opset_has_its_own_axis_rule(operator, opset):
    for axis in (None, 0, 1, 2, -1, -3):
        compare(make_model([node(operator, "x", "y", axis=axis)], opset=opset), sample(F32))
    x = np.float32([1, 2, 4])
    result = load(make_model([node(operator, "x", "y")], (3,), opset=opset)).run(x)["y"]
    assert_contract(result, x, "softmax" if operator == "Softmax" else "log_softmax")
    for axis in (3, -4):
        with pytest.raises(es.ArgumentError, match=rf"node 'y': axis {axis} is outside the range \[-3, 2\]"):
            load(make_model([node(operator, "x", "y", axis=axis)], opset=opset))


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("zero_point", ["xz", ""])
def test_qlinear_softmax(opset, axis, zero_point):
    softmax = node("QLinearSoftmax", f"x,xs,{zero_point},ys,yz", "y", domain="com.microsoft", opset=opset, axis=axis)
    model = make_model([softmax], dtype="uint8", **{**QDQ, "xz": np.uint8(3), "yz": np.uint8(0)})
    assert kinds(compare(model, INTEGERS.view(np.uint8))) == ["softmax"]


def test_a_qdq_head_gives_its_input_a_scale_and_becomes_one_layer():
    nodes = [
        node("Transpose", "x", "t", perm=[0, 2, 1]),
        node("DequantizeLinear", "t,xs,xz", "d"),
        node("DequantizeLinear", "two,xs", "factor"),
        node("Mul", "factor,d", "m"),
        node("Softmax", "m", "p"),
        node("QuantizeLinear", "p,ys,yz", "q"),
        node("DequantizeLinear", "q,ys,yz", "r"),
        node("Transpose", "r", "u", perm=[0, 2, 1]),
        node("QuantizeLinear", "u,ys,yz", "y"),
    ]
    model = compare(make_model(nodes, dtype="int8", two=np.int8(2), **QDQ), INTEGERS)
    assert model.inputs == {"x": es.TensorInfo(F32.shape, "int8", np.float32(0.1), -3)}
    assert kinds(model) == ["softmax"]


CONSTANTS = {
    **QDQ,
    "c": np.float32(8),
    "c4": np.full((1, 1, 1, 1), 0.5, np.float32),
    "scales": np.linspace(0.05, 0.1, 6, dtype=np.float32),
    "zeros": np.arange(6, dtype=np.int8),
    "zero": np.int64(0),
    "first": np.int64([0]),
    "two": np.int64([2]),
    "rest": np.int64([-1]),
    "keep": np.int64([0, -1, 5]),
}
GLUE = {
    "div": [node("Div", "x,c", "y")],
    "mul that adds an axis": [node("Mul", "x,c4", "y")],
    "neg exp log": [node("Neg", "x", "a"), node("Exp", "a", "b"), node("Log", "b", "y")],
    "identity dropout": [node("Identity", "x", "a"), node("Dropout", "a", "y")],
    "cast": [node("Cast", "x", "y", to=TensorProto.FLOAT16)],
    "reshape": [node("Reshape", "x,keep", "y")],
    "flatten": [node("Flatten", "x", "a", axis=-1), node("Flatten", "a", "y", axis=2)],
    "squeeze": [node("Unsqueeze", "x,rest", "a"), node("Transpose", "a", "b"), node("Squeeze", "b,first", "y")],
    "constant": [node("Constant", "", "k", value_float=0.25), node("Mul", "x,k", "y")],
    "default quantize": [node("QuantizeLinear", "x,xs", "y")],
    "per channel": [node("QuantizeLinear", "x,scales,zeros", "q"), node("DequantizeLinear", "q,scales,zeros", "y")],
    "another scale": [node("QuantizeLinear", "x,xs,xz", "q"), node("DequantizeLinear", "q,ys,yz", "y")],
    "cast integers": [node("QuantizeLinear", "x,xs,xz", "q"), node("Cast", "q", "y", to=TensorProto.FLOAT)],
    "view(x.size(0) * 2, -1)": [
        node("Shape", "x", "s"),
        node("Gather", "s,zero", "n"),
        node("Unsqueeze", "n,first", "n1"),
        node("Mul", "n1,two", "n2"),
        node("Concat", "n2,rest", "shape", axis=0),
        node("Reshape", "x,shape", "y"),
    ],
    "sliced shape": [
        node("Shape", "x", "s"),
        node("Slice", "s,first,two", "n"),
        node("Concat", "rest,n", "shape", axis=0),
        node("Reshape", "x,shape", "y"),
    ],
}
del GLUE["constant"][0].input[:]


@pytest.mark.parametrize("name", GLUE)
def test_glue(name):
    compare(make_model(GLUE[name], **CONSTANTS), sample(F32))


@pytest.mark.parametrize("scales", [np.float32(0.1), np.float32([0.1, 0.3, 0.007])], ids=["tensor", "channel"])
def test_quantize_linear_breaks_the_ties_of_a_requantization_as_onnx_does(scales):
    nodes = [node("DequantizeLinear", "x,s", "d"), node("QuantizeLinear", "d,twice,z", "y")]
    model = make_model(nodes, (256, 3), "int8", s=scales, twice=scales + scales, z=np.full(scales.shape, 3, np.int8))
    x = np.arange(-128, 128).astype(np.int8).repeat(3).reshape(256, 3)
    assert_same(load(model).run(x)["y"].data, run_in_onnxruntime(model, {"x": x})["y"])


@pytest.mark.parametrize(("precision", "expected"), [(None, 4), (TensorProto.FLOAT, 4), (TensorProto.DOUBLE, 3)])
def test_quantize_linear_divides_in_its_precision(precision, expected):
    model = make_model([node("QuantizeLinear", "x,s", "y", precision=precision)], (), opset=23, s=np.float32(0.1))
    assert load(model).run(np.float32(0.35))["y"].data == expected


def test_old_opsets_keep_axes_in_attributes():
    compare(
        make_model([node("Unsqueeze", "x", "a", axes=[4, 0]), node("Squeeze", "a", "y", axes=[0])], opset=11),
        sample(F32),
    )


def test_an_old_slice_keeps_its_bounds_in_attributes():
    nodes = [node("Slice", "s", "n", starts=[0], ends=[2], axes=[0]), *GLUE["sliced shape"][2:]]
    compare(make_model([node("Shape", "x", "s"), *nodes], opset=9, **CONSTANTS), sample(F32))


def test_a_backward_slice_clamps_its_start_to_the_first_entry():
    nodes = [node("Shape", "x", "s"), node("Slice", "s,far,far,first,rest", "n"), *GLUE["sliced shape"][2:]]
    assert compare(make_model(nodes, far=np.int64([-9]), **CONSTANTS), sample(F32)).outputs["y"].shape == (60, None)


def test_another_tools_list_of_one_scale_is_for_the_whole_tensor():
    model = make_model([node("DequantizeLinear", "x,s", "y", axis=1)], (2, 1), "int8", s=np.float32([0.5]))
    assert es.import_onnx(model).inputs["x"] == es.TensorInfo((2, 1), "int8", 0.5)


def test_onnxs_own_upgrade_of_an_old_softmax_is_one_layer_again():
    old = make_model([node("Softmax", "x", "y")], ("n", 6, 10), opset=11)
    old.graph.output[0].type.CopyFrom(old.graph.input[0].type)
    upgraded = onnx.version_converter.convert_version(old, 13)
    assert len(upgraded.graph.node) > 1
    assert kinds(compare(upgraded, sample(F32))) == ["softmax"]


def whole_model():
    nodes = [
        node("MatMul", "x,w", "scores"),
        node("Div", "scores,c", "logits"),
        node("Softmax", "logits", "p"),
        node("Relu", "p", "y"),
    ]
    return make_model(nodes, w=np.ones((10, 4000), np.float32), c=np.float32(8))


def test_a_head_is_cut_out_by_tensor_name():
    model, x = load(whole_model(), inputs=["scores"], outputs="p"), sample(es.TensorInfo((2, 6, 4000), "float32"))
    assert model.inputs == {"scores": es.TensorInfo((None, 6, 4000), "float32")}
    assert_contract(model.run(x)["p"], x, "softmax", beta=1 / 8)
    for given in [(1, 7), es.TensorInfo((1, 7), "float32")]:
        assert load(whole_model(), inputs={"scores": given}, outputs=["p"]).outputs["p"].shape == (1, 7)


def test_the_shape_at_a_cut_is_found_after_an_old_reshape_to_a_computed_shape():
    nodes = [node("Shape", "x", "shape"), node("Reshape", "x,shape", "scores"), node("Softmax", "scores", "y")]
    assert load(make_model(nodes, opset=11), inputs=["scores"]).inputs["scores"].shape == (None, 6, 10)


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({}, r"'Relu' of node 'y' is not supported.* inputs=\['logits'\], outputs=\['p'\]"),
        ({"outputs": ["p"]}, r"'MatMul' .* inputs=\['scores'\], outputs=\['p'\] leaves this node out"),
        ({"inputs": ["score"]}, r"no such tensor; the nearest are \['scores'\]"),
        ({"inputs": ["scores", "y"], "outputs": ["p"]}, "'y', but the outputs .* do not depend on it"),
        ({"outputs": []}, "outputs is empty"),
    ],
)
def test_a_wrong_cut_says_what_to_do(cut, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.import_onnx(whole_model(), **cut)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_model([node("Exp", "y", "a"), node("Log", "a", "y")]), "cycle"),
        (make_model([node("Exp", "y", "y")]), "cycle"),
        (make_model([node("Exp", "lost", "y")]), "'lost', but nothing gives it"),
        (make_model([node("Exp", "x", "y"), node("Log", "x", "y")]), "defines the tensor 'y' twice"),
        (make_model([node("Softmax", "x", "y")], None), "does not tell its type and rank"),
        (make_model([node("Softmax", "x", "y")], dtype="int32"), "takes floats"),
        (make_model([node("Softmax", "x", "y")], dtype="complex64"), "COMPLEX64 is not supported"),
        (make_model([node("Softmax", "x", "y", axis=1.0)]), "axis must be of type INT"),
        (make_model([node("Reshape", "x,x", "y")]), "must be a constant"),
        (make_model([node("Mul", "x,c", "y")], c=np.ones(9, np.float32)), "do not broadcast"),
        (make_model([node("Mul", "x,c", "y")], opset=6, c=np.float32(2)), "Mul in opset 6"),
        (make_model([node("Softmax", "x", "y")], opset=1000), "opset 1000 .* upgrade edgesoftmax"),
        (make_model([node("Cast", "x", "y", to=TensorProto.INT8)]), "cast from float32 to int8 is not supported"),
        (make_model([node("QuantizeLinear", "x,s", "y")], s=np.float32([1, 2])), "2 scales, but axis 1 .* has 6"),
        (make_model([node("Div", "c,x", "y")], c=np.float64(2)), "does not take float64, float32"),
        (make_model([node("Shape", "x", "y")]), "not computed from the inputs' values"),
        (make_model([node("QuantizeLinear", "x,s", "y", block_size=2)], opset=21, s=np.float32(1)), "blocked"),
        (make_model([node("QuantizeLinear", "x,s,z", "y")], s=np.float32(1), z=np.int32(0)), "not to int32"),
    ],
)
def test_a_model_that_we_cannot_run_gets_a_clear_error(model, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.import_onnx(model)


def test_a_callers_scale_must_be_the_models():
    model = make_model([node("DequantizeLinear", "x,xs,xz", "y")], dtype="int8", **QDQ)
    assert load(model, inputs={"x": es.TensorInfo((2,), "int8", 0.1, -3)}).inputs["x"].shape == (2,)
    with pytest.raises(es.ArgumentError, match="give the same scale"):
        load(model, inputs={"x": es.TensorInfo((2,), "int8", 0.2, -3)})


@pytest.mark.full
def test_an_attention_softmax_of_minilm():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    scores, weights = (f"/encoder/layer.3/attention/self/{name}_output_0" for name in ("Add", "Softmax"))
    whole = onnx.load(path)
    whole.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, (scores, weights)))
    tokens = np.int64([[101, 2735, 2006, 1996, 3829, 2422, 102, 0, 0]])
    feed = {"input_ids": tokens, "attention_mask": np.sign(tokens), "token_type_ids": 0 * tokens}
    expected = run_in_onnxruntime(whole, feed)

    result = es.load(path, inputs=[scores], outputs=[weights]).run(expected[scores])[weights]
    assert_close(result, expected[weights])
    assert_contract(result, expected[scores], "softmax")
    with pytest.raises(es.ArgumentError, match=r"the last softmax alone is inputs=\['/encoder/layer.5/attention"):
        es.load(path)
