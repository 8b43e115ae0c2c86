"""`--layers` blames the layer that has a planted fault and no other, and passes sound runtimes."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.checker.judging import Tolerance
from edgesoftmax.tflite.checker.layers.errors import filler_for, ruler_for
from edgesoftmax.tflite.checker.layers.graph import Graph
from edgesoftmax.tflite.checker.trial import Tensor
from tests.support.shared import ROOT, SHARED, shared_path

from .layer_models import NONE, RELU, check, edited, failures, floats, labels, normal, residual_model, schema

pytestmark = pytest.mark.usefixtures("with_schema_in_an_empty_folder")

FULL = pytest.mark.full
TYPES = ["int8", pytest.param("float32", marks=FULL)]
SHARED_MODELS = sorted(path.stem for path in SHARED.glob("models/*.tflite"))


def _dynamic_range_model():
    graph, w = builder.ModelBuilder(), es.QTensor(np.rint(normal(64, 256, seed=1) * 25).astype("int8"), 0.04, 0)
    y = graph.node(builder.FULLY_CONNECTED, [graph.input(floats(8, 256)), graph.constant(w), -1], floats(8, 64), [NONE])
    return graph.serialize([y])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("fault", "layer"),
    [
        ("conv_pads_first", "node3-CONV_2D"),
        ("add_skips_relu", "node2-ADD"),
        ("fc_drops_tail", "node4-FULLY_CONNECTED"),
    ],
)
def test_only_the_faulty_layer_is_blamed(faulty_layers, dtype, fault, layer):
    assert failures(check(faulty_layers, *residual_model(dtype), fault=fault)) == {layer: "wrong result"}


@FULL
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_fusing_without_rounding_is_no_fault(faulty_layers, dtype):
    report = check(faulty_layers, *residual_model(dtype), fault="unrounded")
    assert (report.passed, labels(report), report.whole.label) == (True, ["passed"] * 5 + ["declined"], "passed")


def test_a_right_runtime_may_drift_further_than_a_layer_may_be_off(faulty_layers):
    graph = builder.ModelBuilder()
    fine, coarse = (es.TensorInfo((1, 256), "int8", scale, 0) for scale in (0.01, 0.13))
    x = graph.input(fine)
    model = graph.serialize(
        [graph.node(builder.ADD, [graph.node(builder.ADD, [x, x], coarse, [NONE]), x], fine, [NONE])]
    )
    report = check(faulty_layers, model, normal(1, 256) / 9, fault="unrounded")
    assert report.passed and report.whole.error.value >= 5


@pytest.mark.parametrize(
    ("dtype", "fault"), [pytest.param("float32", "fusion_skips_relu", marks=FULL), ("int8", "fusion_shifts")]
)
def test_a_fault_of_two_fused_nodes_is_traced_to_them(faulty_layers, dtype, fault):
    report = check(faulty_layers, *residual_model(dtype), fault=fault)
    assert "failed" not in labels(report)
    assert (report.passed, failures(report)["nodes1-2"]) == (False, "wrong together")


def test_a_fault_that_needs_a_longer_run_is_cut_down_to_it(faulty_layers):
    graph = builder.ModelBuilder()
    total = x = graph.input(floats(8))
    for _ in range(7):
        total = graph.node(builder.ADD, [total, x], floats(8), [NONE])
    report = check(faulty_layers, graph.serialize([total]), normal(8), fault="five_overflow")
    assert (report.whole.label, len(report.short_run.nodes)) == ("failed", 5)


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("add_crashes", {"node2-ADD": "crash", "whole-model": "crash"}),
        pytest.param("fusion_crashes", {"nodes1-2": "crash", "whole-model": "crash"}, marks=FULL),
        pytest.param("fc_hangs", {"node4-FULLY_CONNECTED": "hang", "whole-model": "hang"}, marks=FULL),
    ],
)
def test_a_breakdown_is_a_failure_and_the_rest_go_on(faulty_layers, fault, found):
    report = check(faulty_layers, *residual_model(), fault=fault, timeout=2 if "hangs" in fault else 30)
    assert (failures(report), report.layers[3].label) == (found, "passed")


@pytest.mark.parametrize(
    ("fault", "cause"), [("add_idles", "output not written"), ("once", "wrong after the first run")]
)
def test_an_unwritten_output_cannot_pass(faulty_layers, fault, cause):
    report = check(faulty_layers, *residual_model("int8"), fault=fault, only=["*-ADD"])
    assert (failures(report), report.whole.label) == ({"node2-ADD": cause}, "not checked")


@FULL
def test_a_delegate_that_dies_as_it_loads_ends_the_check(faulty_layers):
    report = check(faulty_layers, *residual_model(), fault="dies_loading")
    assert labels(report) == ["failed"] + ["not checked"] * 5


def test_declining_every_layer_or_a_required_one_fails(faulty_layers):
    report = check(faulty_layers, *residual_model(), fault="takes_nothing", only=["*-ADD"])
    assert (report.passed, labels(report)) == (False, ["declined"])
    report = check(faulty_layers, *residual_model(), only=["node[45]-*"], require=["*"])
    assert failures(report) == {"node5-SOFTMAX": "required but declined"}


@FULL
def test_a_required_layer_must_not_be_taken_only_when_alone(faulty_layers):
    report = check(faulty_layers, *residual_model(), fault="only_alone", require=["*-ADD"])
    assert failures(report) == {"whole-model": "required but declined"}


def test_fused_attention_passes_though_rounded_probabilities_are_far_off():
    graph, keys = builder.ModelBuilder(), 171  # each has a probability of 1.5 steps

    def info(*shape, scale=0.02, zero_point=0):
        return es.TensorInfo((1, 1, *shape), "int8", scale, zero_point)

    q, k, v = (graph.input(info(rows, 16), name) for name, rows in zip("qkv", (32, keys, keys)))
    scores = graph.node(builder.BATCH_MATMUL, [q, k], info(32, keys), [False, True])
    weights = graph.softmax(scores, info(32, keys, scale=1 / 256, zero_point=-128))
    model = graph.serialize([graph.node(builder.BATCH_MATMUL, [weights, v], info(32, 16), [False, False])])
    sample = {"q": np.zeros((1, 1, 32, 16)), "k": normal(1, 1, keys, 16), "v": normal(1, 1, keys, 16) / 9 + 2}
    report = check(es.delegate_path(), model, sample)
    assert report.passed and report.whole.error.value > 20


def test_a_mean_of_centred_data_passes():
    graph, x = builder.ModelBuilder(), normal(4, 999)
    axes = graph.constant(np.array([1], "int32"))
    model = graph.serialize([graph.node(builder.MEAN, [graph.input(floats(4, 999)), axes], floats(4, 1), [True])])
    assert labels(check("xnnpack", model, x - x.mean(axis=1, keepdims=True))) == ["passed"]


@pytest.mark.parametrize(
    ("truth", "got", "scales", "is_allowed"),
    [
        (np.float32([1, 0]), [1, 0.00099], (), True),  # the input's magnitude is 10
        (np.float32([1, 0]), [1, 0.00101], (), False),
        (np.float32([100, 0]), [100, 0.0099], (), True),
        (np.float32([np.nan, np.inf, 1]), [np.nan, np.inf, 1], (), True),
        (np.float32([np.inf, 1]), [np.inf, 2], (), False),
        (np.float32([1]), [np.nan], (), False),
        (np.int8([127]), [126], [0.1], True),
        (np.int8([127]), [125], [0.1], False),
        (np.int8([127]), [-128], [0.1], False),
        (np.int64([2**60]), [2**60 + 1], (), False),
        (np.array(True), False, (), False),
    ],
)
def test_the_default_tolerance(truth, got, scales, is_allowed):
    ruler = ruler_for(Tensor("y", truth, scales), [Tensor("x", np.float32([-10, -np.inf]))], Tolerance())
    assert ruler.error(np.array(got, truth.dtype), truth).is_allowed == is_allowed
    assert not ruler.error(filler_for(truth), truth).is_allowed


def test_a_layer_of_dynamic_range_may_round_its_input_but_no_more(faulty_layers):
    model = _dynamic_range_model()
    (layer,) = check(faulty_layers, model, normal(8, 256)).layers
    assert layer.label == "passed" and layer.error.value > 1e-3
    assert labels(check(faulty_layers, model, normal(8, 256), fault="fc_drops_tail")) == ["failed"]


def test_a_mask_does_not_excuse_a_wrong_softmax(faulty_delegate):
    model, x = builder.softmax_model(floats(2, 4), floats(2, 4)), np.float32([[1, 2, 3, -1e9], [-1e9] * 4])
    assert failures(check(faulty_delegate, model, x, fault="imprecise")) == {"node0-SOFTMAX": "wrong result"}


def test_a_mask_does_not_excuse_a_softmax_that_is_wrong_when_fused():
    graph = builder.ModelBuilder()
    masked = graph.node(builder.ADD, [graph.input(floats(2)), graph.constant(np.float32([0, -1e9]))], floats(2), [NONE])
    model = graph.serialize([graph.softmax(masked, floats(2))])
    Path("answers").write_bytes(np.float32([[0, -1e9], [1, 0], [0.5, 0.5]]).tobytes())
    Path("run.sh").write_text('head -c 8 answers > "$3"; tail -c +9 answers > rest; mv rest answers')
    report = check(None, model, np.zeros(2), command="sh run.sh {model} {input} {output}")
    assert failures(report) == {"whole-model": "wrong together"}


def test_a_softmax_is_judged_by_exact_maths():
    x, y = es.TensorInfo((1, 1024), "int8", 0.1, 0), es.TensorInfo((1, 1024), "int8", 1 / 256, -128)
    assert labels(check(es.delegate_path(), builder.softmax_model(x, y), np.zeros(x.shape, "int8"))) == ["passed"]
    x, y = es.TensorInfo((2, 1001), "int16", 0.0005, 0), es.TensorInfo((2, 1001), "int16", 1 / 32768, 0)
    arguments = es.delegate_path(), builder.softmax_model(x, y), normal(2, 1001) * 3
    assert labels(check(*arguments, mode="tflite")) == ["matches TFLite"]
    strictly = check(*arguments, mode="tflite", tolerance=Tolerance(strict=True))
    assert failures(strictly) == {"node0-SOFTMAX": "TFLite's own error"}


def test_weights_that_a_node_computes_stay_weights():
    graph = builder.ModelBuilder()
    w = graph.node(builder.DEQUANTIZE, [graph.constant(normal(3, 8).astype("float16"))], floats(3, 8))
    y = graph.node(builder.FULLY_CONNECTED, [graph.input(floats(None, 8)), w, -1], floats(None, 3), [RELU])
    report = check("xnnpack", graph.serialize([y]), normal(5, 8))  # which also resizes the input
    assert (labels(report), report.whole.label) == (["not checked", "passed"], "passed")
    assert "constant" in report.layers[0].reason


def test_a_scalar_and_an_empty_constant():
    graph = builder.ModelBuilder()
    scalar = graph.node(builder.RESHAPE, [graph.input(floats(1)), graph.constant(np.int32([]))], floats())
    model = graph.serialize([graph.node(builder.ADD, [scalar, graph.constant(normal(4))], floats(4), [NONE])])
    report = check("xnnpack", model, normal(1))
    assert report.passed and "not checked" not in labels(report)


def test_a_node_with_a_subgraph_is_not_checked_and_may_round_its_input():
    report = check("xnnpack", _model_with_branch(), normal(8, 256))
    assert (labels(report), report.whole.label) == (["passed", "not checked"], "passed")
    assert report.layers[1].reason == "it runs a subgraph" and report.whole.error.value > 1e-3


def test_a_fault_before_a_subgraph_is_not_also_blamed_on_fusing(faulty_layers):
    report = check(faulty_layers, _model_with_branch(), normal(8, 256), fault="add_skips_relu")
    assert (failures(report), report.whole.label) == ({"node0-ADD": "wrong result"}, "not checked")


@FULL
def test_a_fault_in_a_subgraph_fails_the_whole_model(faulty_layers):
    report = check(faulty_layers, _model_with_branch(), normal(8, 256), fault="fc_drops_tail")
    assert failures(report) == {"whole-model": "wrong together"} and "node1-IF" in report.whole.reason


def test_choosing_only_what_cannot_be_checked_is_misuse():
    with pytest.raises(es.ArgumentError, match="node1-IF: it runs a subgraph; choose other layers"):
        check("xnnpack", _model_with_branch(), normal(8, 256), only=["*-IF"])


def _model_with_branch():
    """ADD, and an IF that runs a FULLY_CONNECTED of dynamic range."""
    graph = builder.ModelBuilder()
    x = graph.input(floats(8, 256))
    total = graph.node(builder.ADD, [x, x], floats(8, 256), [RELU])
    chosen = graph.node(builder.Operator(118, 92), [graph.constant(np.array([True])), total], floats(8, 64), [1, 1])

    def add_branch(model):
        other = schema().ModelT.InitFromPackedBuf(_dynamic_range_model(), 0)
        (branch,) = other.subgraphs
        branch.operators[0].opcodeIndex, branch.tensors[1].buffer = len(model.operatorCodes), len(model.buffers)
        model.operatorCodes += other.operatorCodes
        model.buffers += other.buffers[1:]
        model.subgraphs.append(branch)

    return edited(graph.serialize([chosen]), add_branch)


@pytest.mark.parametrize("sample", [pytest.param([1, -1, 1], marks=FULL), [-1, -1, -1]])
def test_a_dynamic_tensor_may_be_declined_and_may_be_empty(faulty_layers, sample):
    graph = builder.ModelBuilder()
    x = graph.input(floats(3))
    positive = graph.node(builder.RELU, [x], floats(3))
    found = graph.node(builder.Operator(109), [positive], es.TensorInfo((None, 1), "int64"))  # WHERE
    report = check(faulty_layers, graph.serialize([found]), np.float32(sample))
    assert (labels(report), report.whole.label) == (["declined"] * 2, "declined")
    assert "fixed sizes" in report.layers[1].reason


def test_a_crash_on_the_chained_input_fails_the_layer():
    graph, info = builder.ModelBuilder(), es.TensorInfo((1,), "int8", 1.0, 0)
    model = graph.serialize([graph.node(builder.RELU, [graph.node(builder.RELU, [graph.input(info)], info)], info)])
    Path("run.sh").write_text('grep -q A "$2" && exit 139; printf A > "$3"')  # one step above its input
    report = check(None, model, np.int8([ord("A") - 1]), command="sh run.sh {model} {input} {output}")
    assert (failures(report), report.layers[1].example.inputs[0].tobytes()) == ({"node1-RELU": "crash"}, b"A")


def test_a_cut_keeps_the_scales_of_blocks_and_takes_any_name():
    graph, rows = builder.ModelBuilder(), es.TensorInfo((2,), "int32")
    weights = graph.constant(np.arange(64, dtype="int8").reshape(4, 16))  # two in each byte
    scales = graph.constant(np.float16([[1], [2], [3], [4]]))
    y = graph.node(builder.Operator(7), [graph.input(rows), weights], floats(2, 32))  # EMBEDDING_LOOKUP

    def edit(model):
        table, details = model.subgraphs[0].tensors[weights], schema().BlockwiseQuantizationT()
        details.scales, details.zeroPoints, details.blockSize = scales, -1, 32
        table.type, table.shape, table.quantization = (
            schema().TensorType.INT4,
            [4, 32],
            schema().QuantizationParametersT(),
        )
        table.quantization.detailsType = schema().QuantizationDetails.BlockwiseQuantization
        table.quantization.details = details
        model.subgraphs[0].tensors[y].name = b"not UTF-8: \xff"

    model = edited(graph.serialize([graph.node(builder.RELU, [y], floats(2, 32))]), edit)
    layer, *_ = check(None, model, np.int32([0, 3]), command="false {model} {input} {output}").layers
    assert layer.example.expected[0][:, 2].tolist() == [1 * 1, 1 * 4]


@FULL
def test_a_node_with_state_is_not_checked():
    report = check("xnnpack", shared_path("models/mnist_lstm_int8.tflite"), _sample("mnist_lstm_int8"))
    assert (report.layers[0].label, report.layers[0].reason) == ("not checked", "it has state")
    assert (report.passed, report.whole.label) == (True, "passed")


@FULL
def test_random_results_are_not_checked():
    graph = builder.ModelBuilder()
    noise = graph.node(builder.Operator(148, 114), [graph.constant(np.int32([4]))], floats(4))  # RANDOM_UNIFORM
    model = graph.serialize([graph.node(builder.ADD, [noise, graph.input(floats(4))], floats(4), [NONE])])
    report = check("xnnpack", model, normal(4))
    assert (labels(report), report.whole.label) == (["not checked", "passed"], "not checked")


def test_a_cut_holds_only_its_own_weights_and_aligns_them():
    Path("m.tflite").write_bytes(residual_model()[0])
    graph = Graph("m.tflite")
    content = graph.model(graph.piece(graph.nodes[4:5]), {})
    cut = schema().Model.GetRootAs(content, 0)
    weights = [cut.Buffers(index).DataAsNumpy() for index in range(1, cut.BuffersLength())]
    assert [each.size for each in weights] == [5 * 36 * 4, 5 * 4]
    assert [content.index(each.tobytes()) % 16 for each in weights] == [0, 0]


def test_a_command_gets_several_tensors_in_order_and_their_description():
    graph, info = builder.ModelBuilder(), es.TensorInfo((2, 3), "int8", 0.5, 1)
    a, b = graph.input(info, "a"), graph.input(info, "b")
    difference = graph.node(builder.SUB, [b, a], info, [NONE], "difference")
    model = graph.serialize([graph.node(builder.DEQUANTIZE, [difference], floats(2, 3), name="real"), difference])
    runner = shlex.join([sys.executable, str(ROOT / "examples/runners/run_litert.py")])
    Path("run.sh").write_text(f'cp "$2" "$4" . && {runner} "$1" "$2" "$3"')
    sample = {"a": np.full((2, 3), 3, "int8"), "b": np.full((2, 3), 9, "int8")}
    report = check(None, model, sample, command="sh run.sh {model} {input} {output} {description}")
    assert (labels(report), report.whole.label) == (["passed"] * 2, "passed")

    assert Path("input.bin").read_bytes() == bytes([3] * 6 + [9] * 6)  # the last run is of the whole model
    stored = {"dtype": "int8", "shape": [2, 3], "scale": 0.5, "zero_point": 1, "channel_axis": None, "bytes": 6}
    real = {**stored, "dtype": "float32", "scale": None, "zero_point": None, "bytes": 24}
    assert json.loads(Path("description.json").read_bytes()) == {
        "inputs": [{"name": "a", **stored, "offset": 0}, {"name": "b", **stored, "offset": 6}],
        "outputs": [{"name": "real", **real, "offset": 0}, {"name": "difference", **stored, "offset": 24}],
    }


def test_each_output_of_a_node_is_judged():
    graph = builder.ModelBuilder()
    inputs = [graph.input(floats(9)), graph.constant(np.array(2, "int32"))]
    values, indices = graph.node(builder.Operator(48), inputs, floats(2)), graph.input(es.TensorInfo((2,), "int32"))

    def add_indices(model):  # to TOPK_V2
        (main,) = model.subgraphs
        main.inputs, main.operators[0].outputs = inputs[:1], [values, indices]

    Path("run.sh").write_text('cp answer "$3"')
    Path("answer").write_bytes(np.float32([8, 7]).tobytes() + np.int32([8, 6]).tobytes())
    model = edited(graph.serialize([values, indices]), add_indices)
    (layer,) = check(None, model, np.arange(9.0), command="sh run.sh {model} {input} {output}").layers
    assert (layer.label, layer.error.output, layer.example.expected[1].tolist()) == ("failed", 1, [8, 7])


@FULL
@pytest.mark.parametrize("subject", ["xnnpack", "ours"])
@pytest.mark.parametrize("name", SHARED_MODELS)
def test_sound_delegates_pass_on_real_models(name, subject):
    library = es.delegate_path() if subject == "ours" else subject
    assert check(library, shared_path(f"models/{name}.tflite"), _sample(name)).passed


@FULL
@pytest.mark.parametrize(
    ("dtype", "fault", "blamed"),
    [
        ("int8", "unrounded", []),
        ("int8", "conv_pads_first", ["node4-CONV_2D", "node8-CONV_2D"]),
        ("int8", "fusion_shifts", ["nodes2-3"]),
        ("f32", "unrounded", []),
        ("f32", "fusion_skips_relu", ["nodes2-3"]),
        ("f32", "fc_drops_tail", ["node14-FULLY_CONNECTED"]),
    ],
)
def test_planted_faults_in_a_real_model(faulty_layers, dtype, fault, blamed):
    name = f"resnet_{dtype}"
    report = check(faulty_layers, shared_path(f"models/{name}.tflite"), _sample(name), fault=fault)
    assert ([each for each in failures(report) if each != "whole-model"], report.passed) == (blamed, not blamed)


def _sample(name):
    if path := min(shared_path("models").glob(f"{name}.*.npy"), default=None):
        return np.load(path)
    return normal(1, 256, 128) * 3 if name.startswith("keras") else np.abs(normal(1, 28, 28)) / 3
