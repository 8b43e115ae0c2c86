"""The heads that exporters write: each imports, fuses, agrees with ONNX Runtime, and exports again."""

import ast
import io
import re

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import edgesoftmax as es
from edgesoftmax.graph.model import NetworkModel
from tests.formats.onnx_models import make_model, node, run_in_onnxruntime
from tests.graph.networks import F32, Q8, assert_close, assert_same, kinds, sample, stored

RNG = np.random.default_rng(0)
X = RNG.integers(-6, 6, (3, 6, 10)).astype(np.float32) / 2  # with many ties
KEEP = (RNG.random((3, 1, 10)) < 0.6) | (np.arange(10) == 4)
LOWEST = np.finfo(np.float32).min


def agree(model, feed, expected_kinds, tmp_path):
    """`expected_kinds` leaves out reshapes, which cost nothing."""
    expected, net = run_in_onnxruntime(model, feed), es.import_onnx(model)
    es.export_onnx(net, tmp_path / "again.onnx")
    fused = es.load(net)
    assert expected_kinds is None or [kind for kind in kinds(fused) if kind != "reshape"] == expected_kinds
    runs = [each.run(feed) for each in (fused, es.load(net, optimize=False), es.load(tmp_path / "again.onnx"))]
    for results in (*runs, run_in_onnxruntime(tmp_path / "again.onnx", feed)):
        for name, wanted in expected.items():
            if wanted.dtype == np.int64:
                assert_same(results[name], wanted)
            else:
                assert_close(results[name], wanted)


def written_out(x, log=False, keepdim=True, expand=False):
    def spread(rows):
        rows = rows if keepdim else rows.unsqueeze(1)
        return rows.expand_as(x) if expand else rows

    shifted = x - spread(x.amax(1, keepdim))
    terms = shifted.exp()
    return shifted - spread(terms.sum(1, keepdim)).log() if log else terms / spread(terms.sum(1, keepdim))


def by_hand_logsumexp(x):
    top = x.amax(-1, True)
    return top + (x - top).exp().sum(-1, True).log()


HEADS = {
    "written out": (lambda x: written_out(x), ["softmax"]),
    "written out, expanded": (lambda x: written_out(x / 2, expand=True), ["softmax"]),
    "written out, unsqueezed": (lambda x: written_out(x, keepdim=False, expand=True), ["softmax"]),
    "log form": (lambda x: written_out(x, log=True), ["log_softmax"]),
    "log form, expanded": (lambda x: written_out(x, log=True, expand=True), ["log_softmax"]),
    "less its logsumexp": (lambda x: x - x.logsumexp(-1, True), ["log_softmax"]),
    "logsumexp": (lambda x: (x * 3).logsumexp((1, 2)), ["logsumexp"]),
    "logsumexp by hand": (by_hand_logsumexp, ["logsumexp"]),
    "additive mask": (
        lambda x, keep: (x / 8 + (1 - keep.float()) * LOWEST).softmax(-1),
        ["cast", "sub", "mul", "softmax"],
    ),
    "constant bias, then a temperature": (lambda x: ((torch.arange(10.0) + x) / 2).log_softmax(-1), ["log_softmax"]),
    "masked_fill": (lambda x, keep: (x / 2).masked_fill(~keep, -np.inf).softmax(-1), ["softmax"]),
    "masked_fill where 0": (lambda x, keep: x.masked_fill(keep.long() == 0, -1e9).softmax(-1), ["softmax"]),
    "masked_fill, log": (lambda x, keep: x.masked_fill(keep, -1e4).log_softmax(-1), ["log_softmax"]),
    "where": (lambda x, keep: torch.where(keep.expand_as(x), x, LOWEST).softmax(-1), ["softmax"]),
    "top-k": (lambda x: x.softmax(-1).topk(4), ["top_k"]),
    "top-k of logs": (lambda x: x.log_softmax(1).topk(2, 1), ["log_top_k"]),
    "top-k past underflow": (lambda x, keep: (x - 1e4 * keep).softmax(-1).topk(9), ["cast", "scale", "sub", "top_k"]),
    "masked top-k": (lambda x, keep: written_out(x.masked_fill(keep, -1e9)).topk(6, 1), ["top_k"]),
    "argmax": (lambda x: x.softmax(1).argmax(1), ["top_k"]),
    "max and its index": (lambda x: x.softmax(-1).max(-1), ["top_k"]),
    "last token": (lambda x: (x / 2)[:, -1].softmax(-1), ["slice", "softmax"]),
    "last token, as a slice": (lambda x: x.log_softmax(-1)[:, -1:], ["slice", "log_softmax"]),
}


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(function, dynamo):
    feed = dict(zip(("x", "keep"), (X, KEEP)[: function.__code__.co_argcount]))
    examples, options = tuple(map(torch.tensor, feed.values())), {"input_names": list(feed), "dynamo": dynamo}
    if dynamo:
        batch = torch.export.Dim("batch")
        shapes = (tuple({0: batch} for _ in feed),)
        return torch.onnx.export(Module(function), examples, dynamic_shapes=shapes, **options).model_proto, feed
    file = io.BytesIO()
    axes = {"x": {0: "batch", 1: "tokens"}, "keep": {0: "batch"}}
    torch.onnx.export(Module(function), examples, file, dynamic_axes=axes, **options)
    return onnx.load_from_string(file.getvalue()), feed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", HEADS)
def test_a_head_that_pytorch_exports(name, dynamo, tmp_path):
    function, expected_kinds = HEADS[name]
    agree(*exported(function, dynamo), expected_kinds, tmp_path)


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -1e4, -2, 0])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_a_fill_keeps_its_meaning(fill, operator, tmp_path):
    """In a row that is all filled, among logits as low as the fill, and over a NaN."""
    nodes = [node("Where", "keep,x,fill", "z"), node(operator, "z", "y")]
    whole_row = KEEP & (np.arange(3) != 1)[:, None, None]
    for x, keep in [(X, KEEP), (X, whole_row), (X - 1e4, KEEP), (np.where(KEEP, X, np.float32("nan")), KEEP)]:
        model = make_model(nodes, X.shape, keep=keep, fill=np.float32(fill))
        agree(model, {"x": x}, ["softmax" if operator == "Softmax" else "log_softmax"], tmp_path)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("ReduceSum", "e,last", "s", keepdims=0), node("Div", "e,s", "y")],  # each column by a row's sum
        [node("ReduceMax", "e,last", "s"), node("Div", "e,s", "y")],
        [node("ReduceSum", "x,last", "s"), node("Div", "e,s", "y")],
        [node("ReduceMax", "x,first", "m"), node("Sub", "x,m", "z"), node("Softmax", "z", "y")],
        [node("ReduceLogSumExp", "e,last", "s"), node("Sub", "x,s", "y")],
        [node("Softmax", "x", "p"), node("ArgMax", "p", "y", axis=0)],
        [node("Softmax", "x", "p"), node("ArgMax", "p", "y", axis=1, select_last_index=1)],
        [node("Softmax", "x", "p"), helper.make_node("TopK", ["p", "last"], ["v", "y"], largest=0)],
        [node("Softmax", "x", "p"), node("Slice", "p,first,last,last", "y")],
        [node("Softmax", "x", "p"), node("Gather", "p,pair", "y", axis=1)],
        [node("Add", "x,pairs", "z"), node("Softmax", "z", "y")],  # the logits would have to broadcast
    ],
)
def test_a_near_miss_is_computed_as_written(nodes, tmp_path):
    constants = {"first": [0], "last": [1], "pair": [-1, 2], "pairs": np.float32([1, 2]).reshape(2, 1, 1)}
    agree(make_model([node("Exp", "x", "e"), *nodes], (6, 6), **constants), {"x": X[0, :, :6] + 4}, None, tmp_path)


@pytest.mark.parametrize("ends", ["uint16", "float32"])
def test_uint16_qdq(ends, tmp_path):
    steps = {"s": np.float32(2**-12), "z": np.uint16(30000), "t": np.float32(2**-16), "zero": np.uint16(0)}
    head = [node("DequantizeLinear", "q,s,z", "r"), node("Softmax", "r", "p"), node("QuantizeLinear", "p,t,zero", "u")]
    if ends == "uint16":
        nodes, x = (
            [node("Identity", "x", "q"), *head, node("Identity", "u", "y")],
            RNG.integers(0, 65536, X.shape, ends),
        )
        expected_kinds = ["flipsign", "softmax", "flipsign"]
    else:
        nodes, x = [node("QuantizeLinear", "x,s,z", "q"), *head, node("DequantizeLinear", "u,t,zero", "y")], X * 4
        expected_kinds = ["quantize", "softmax", "dequantize"]
    agree(make_model(nodes, dtype=ends, opset=21, **steps), {"x": x}, expected_kinds, tmp_path)


def test_only_the_last_token_is_dequantized(tmp_path):
    nodes = [node("DequantizeLinear", "x,s", "r"), node("Gather", "r,last", "z", axis=1), node("Softmax", "z", "y")]
    model = make_model(nodes, (None, None, 10), "int8", s=np.float32(0.1), last=np.int64(-1))
    agree(model, {"x": (X * 20).astype(np.int8)}, ["slice", "softmax"], tmp_path)
    with pytest.raises(es.ArgumentError, match="too short for the slice"):
        es.load(es.import_onnx(model)).run(np.zeros((1, 0, 10), np.int8))


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("start, stop", [(0, 9), (-9, 2**62), (2, 4), (1, 2**62), (0, -1), (-7, -3), (-3, 4), (6, 7)])
def test_a_slice_stops_at_the_ends_of_an_axis_whose_size_varies(start, stop, step, tmp_path):
    nodes = [node("Softmax", "x", "p"), node("Slice", "p,start,stop,axis,step", "y")]
    model = make_model(nodes, (3, None, 10), start=[start], stop=[stop], axis=[1], step=[step])
    for length in 0, 5, 12:
        agree(model, {"x": np.tile(X, (1, 2, 1))[:, :length]}, ["slice", "softmax"], tmp_path)


@pytest.mark.parametrize("start", [2, -2])
@pytest.mark.parametrize("operands", ["one,x", "x,one"])
def test_a_slice_of_one_entry_broadcasts(start, operands, tmp_path):
    nodes = [node("Slice", "x,start,stop,axis", "one"), node("Sub", operands, "z"), node("Softmax", "z", "y")]
    agree(make_model(nodes, (3, None, 10), start=[start], stop=[start + 1], axis=[1]), {"x": X}, None, tmp_path)


def test_the_size_of_a_slice_serves_where_its_values_do_not(tmp_path):
    nodes = [
        node("Flatten", "x", "rows", axis=2),
        node("Slice", "rows,zero,nine", "first"),
        node("Slice", "first,one,nine", "unread"),
        node("Shape", "unread", "shape"),
        node("Gather", "rows,zero", "row"),
        node("Expand", "row,shape", "y"),
    ]
    model = make_model(nodes, (None, None, 10), zero=[0], one=[1], nine=[9])
    for x in X, X[:2, :2]:
        agree(model, {"x": x}, ["slice", "expand"], tmp_path)
    assert isinstance(es.load(tmp_path / "again.onnx"), NetworkModel)


def test_an_index_past_the_end_is_an_error_in_a_saved_network_too(tmp_path):
    net = es.import_onnx(make_model([node("Gather", "x,four", "y")], four=np.int64(4)))
    es.export_onnx(net, tmp_path / "again.onnx")
    for source in net, tmp_path / "again.onnx":
        with pytest.raises(es.ArgumentError, match="too short"):
            es.load(source).run(X)


P = node("Softmax", "x", "p")
BEYOND_A_HEAD = {
    "concat": make_model([P, node("Concat", "p,x", "y", axis=1)]),
    "concat of a large constant": make_model([P, node("Concat", "c,p", "y", axis=0)], c=np.ones((20, 6, 10), "f")),
    "a large product of constants": make_model(
        [node("Mul", "a,b", "c"), node("Add", "x,c", "z"), node("Softmax", "z", "y")],
        a=np.ones((20, 1, 1, 1), "f"),
        b=X,
    ),
    "a long concat of constants": make_model(
        [node("Concat", "a,a", "c", axis=0), node("Add", "x,c", "z"), node("Softmax", "z", "y")], a=np.stack([X] * 4)
    ),
    "cast": make_model([P, node("Mul", "p,c", "z"), node("Cast", "z", "y", to=6)], c=np.float32(100)),
    "blocks": make_model(
        [P, node("QuantizeLinear", "p,s", "y", axis=2, block_size=5)], opset=21, s=np.full((3, 6, 2), 0.01, "f")
    ),
    "4 bits": make_model(
        [P, node("QuantizeLinear", "p,s", "q", output_dtype=21), node("DequantizeLinear", "q,s", "y")],
        opset=21,
        s=np.float32(0.05),
    ),
    "no rank": make_model([node("Softmax", "x", "y")], None),
    "a shape": make_model([P, node("Shape", "p", "y")]),
    "backward": make_model([P, node("Slice", "p,last,end,zero,last", "y")], last=[-1], end=[-9], zero=[0]),
    "by zero": make_model([P, node("Div", "p,c", "y")], c=np.float32(0)),
}


@pytest.mark.parametrize("name", BEYOND_A_HEAD)
def test_onnx_runtime_runs_a_head_that_we_cannot(name, tmp_path):
    onnx.save(BEYOND_A_HEAD[name], tmp_path / "head.onnx")
    model = es.load(tmp_path / "head.onnx")
    assert "ONNX Runtime" in model.explain()
    assert_close(model.run(X)["y"], run_in_onnxruntime(BEYOND_A_HEAD[name], {"x": X})["y"])


@pytest.mark.parametrize("first", ["node", "initializer"])
def test_the_last_of_two_constants_with_one_name_holds(first, tmp_path):
    two, three = (helper.make_node("Constant", [], ["c"], value_float=value) for value in (2.0, 3.0))
    nodes = [node("Mul", "x,c", "z"), three, node("Softmax", "z", "y")]
    model = make_model([two, *nodes]) if first == "node" else make_model(nodes, c=np.float32(2))
    agree(model, {"x": X}, ["softmax"], tmp_path)


def test_the_type_at_a_cut_is_found_among_nodes_out_of_order():
    model = make_model([node("Softmax", "b", "y"), node("Sin", "a", "b"), node("Relu", "x", "a")])
    assert es.import_onnx(model, inputs=["b"]).inputs["b"].shape == (None, 6, 10)


def test_following_the_hints_ends_in_a_head():
    nodes = [
        node("Relu", "x", "a"),
        node("Sin", "x", "b"),
        node("Add", "a,b", "c"),
        node("Slice", "c,one,end,one,end", "z"),  # refused, since it goes backward along a size that varies
        node("Tanh", "x", "d"),
        node("ReduceMax", "d,one", "e"),
        node("Sub", "z,e", "f"),
        node("Softmax", "f", "p"),
        node("Cos", "p", "y"),
    ]
    model, cuts = make_model(nodes, (2, None, 10), one=[1], end=[-(2**62)]), [{}]
    for _ in nodes:
        try:
            net = es.import_onnx(model, **cuts[-1])
            break
        except es.ArgumentError as error:
            hint = re.search(r"; ([^;]*) leaves this node out", str(error))[1]
            cuts.append({name: ast.literal_eval(names) for name, names in re.findall(r"(\w+)=(\[.*?\])", hint)})
    assert cuts[1:] == [{"inputs": ["a", "b", "d"], "outputs": ["p"]}, {"inputs": ["z", "d"], "outputs": ["p"]}]
    assert list(net.outputs) == ["p"]


BIAS = np.where(np.arange(10) == 7, -np.inf, np.linspace(-1, 1, 10)).astype(np.float32)
TARGETS = np.where(np.arange(6) == 2, -100, np.full((3, 6), 4))
LAYERS = {
    "softmax": lambda net, x, **more: net.softmax(x, (1, 2), beta=-0.3, dtype="int16", **more),
    "log_softmax": lambda net, x, **more: net.log_softmax(x, dtype="float32", **more),
    "logsumexp": lambda net, x, **more: net.logsumexp(x, (0, 2), beta=0.7, **more),
    "logsumexp, kept": lambda net, x, **more: net.logsumexp(x, keepdims=True, **more),
    "top_k": lambda net, x, **more: net.top_k(x, 9, beta=2, **more),
    "log top_k": lambda net, x, **more: net.top_k(x, 2, log=True, dtype="float16", index_dtype="int32", **more),
    "narrow top_k": lambda net, x, **more: net.top_k(x, 1, dtype="int16", index_dtype="uint8", **more),
    "narrow log top_k": lambda net, x, **more: net.top_k(x, 3, log=True, dtype="uint8", **more),
    "cross_entropy": lambda net, x, **more: net.cross_entropy(x, TARGETS, **more),
}


@pytest.mark.parametrize("info", [F32, Q8, es.TensorInfo(F32.shape, "float16")], ids=lambda info: info.dtype.name)
@pytest.mark.parametrize("operands", ["none", "constants", "inputs"])
@pytest.mark.parametrize("layer", LAYERS)
def test_every_layer_exports_and_loads_back(layer, operands, info, tmp_path):
    net, feed, more = es.Network(), {"x": sample(info)}, {} if operands == "none" else {"mask": KEEP, "bias": BIAS}
    x = net.input("x", info)
    if operands == "inputs":
        feed.update(mask=KEEP.astype(np.int32), bias=BIAS)
        more = {name: net.input(name, es.TensorInfo(feed[name].shape, feed[name].dtype)) for name in more}
    results = LAYERS[layer](net, x, **more)
    for place, result in enumerate(results if isinstance(results, tuple) else [results]):
        net.output(f"y{place}", result)
    es.export_onnx(net, tmp_path / "head.onnx")
    onnx.checker.check_model(tmp_path / "head.onnx", full_check=True)
    ours, loaded = es.load(net), es.load(tmp_path / "head.onnx")
    assert kinds(loaded) == kinds(ours)
    theirs, again = run_in_onnxruntime(tmp_path / "head.onnx", feed), loaded.run(feed)
    for name, result in ours.run(feed).items():
        assert_same(again[name], result)
        assert_close(theirs[name], stored(result))


def test_a_small_file_cannot_declare_a_huge_constant():
    nodes = [node("ConstantOfShape", "sizes", "bias"), node("Add", "x,bias", "y")]
    with pytest.raises(es.ArgumentError, match="past the limit"):
        es.import_onnx(make_model(nodes, (None, None), sizes=[2**17, 2**17]))
