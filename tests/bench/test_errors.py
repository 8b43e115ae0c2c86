"""The classes that hold each side to float64 maths: the linear layer, the norms, and rounded and padded attention."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import edgesoftmax as es
from edgesoftmax.bench import contests, logits, ours, peers, report
from edgesoftmax.bench.classes import CLASSES
from edgesoftmax.bench.contests import Case, Contest, run_case
from edgesoftmax.bench.machine import describe_machine
from edgesoftmax.bench.peers import litert, onnx_runtime
from edgesoftmax.bench.problems import NORM_EPSILON, Attention, Call, Linear, Norm
from edgesoftmax.tflite.interpreter import list_nodes
from tests.bench.test_contests import ONCE

LINEAR = Linear((5, 96, 40))


def judged(contest):
    return run_case(Case("linear", LINEAR, lambda: contest), ONCE)


def saved(result):
    text = json.dumps(report.document(describe_machine(), [result], []), allow_nan=False)
    return json.loads(text)["cases"][0]


def doubles(*arrays):
    return [torch.tensor(array, dtype=torch.float64) for array in arrays]


def test_the_exact_results_are_pytorch_s_in_float64():
    functions, layer, rms = torch.nn.functional, Norm((3, 20), rms=False), Norm((3, 20), rms=True)
    padded = Attention((2, 10, 8), logits.normal, padding=-1e4)
    (x, weight, bias), (q, k, v) = doubles(layer.values(), *layer.parameters().values()), doubles(*padded.floats())
    expected = {
        LINEAR: functions.linear(*doubles(LINEAR.values(), LINEAR.weights(), LINEAR.bias())),
        layer: functions.layer_norm(x, (20,), weight, bias, NORM_EPSILON),
        rms: functions.rms_norm(x, (20,), weight, NORM_EPSILON),
        padded: functions.scaled_dot_product_attention(q, k[:, :, :6], v[:, :, :6])[0],
    }
    for problem, result in expected.items():
        np.testing.assert_allclose(problem.exact(), result, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "others", "limit"),
    [
        ("linear", [peers.LITERT, peers.ONNX_RUNTIME], 0.025),
        ("layer-norm", [peers.LITERT, peers.ONNX_RUNTIME, peers.PYTORCH], 1e-6),
        ("rms-norm", [peers.LITERT, peers.ONNX_RUNTIME, peers.PYTORCH], 1e-6),
        ("attention-rounded", ["our float32"], 0.04),
        ("attention-padded", ["unpadded"], 1e-5),
    ],
)
def test_every_side_has_the_error_of_its_own_rounding(name, others, limit):
    for case in CLASSES[name].cases([(3, 70, 64), (40, 33)], logits.normal):
        errors = run_case(case, ONCE).errors
        assert list(errors) == ["edgesoftmax", *others]
        assert all(0 < error < limit for error in errors.values()), errors


def test_an_error_is_printed_beside_its_time_and_saved():
    exact = LINEAR.exact()
    result = judged(Contest(Call(lambda: exact * 1.02), "", {"Peer": Call(lambda: exact * 0.95)}).held_to(exact))
    header, row = report.tables([result], []).splitlines()[1:3]
    assert header.split()[-5:] == ["ours", "error", "Peer", "error", "ratio"]
    assert row.split()[-4::2] == ["0.020", "0.050"] and "*" not in row
    assert saved(result)["errors"] == pytest.approx({"edgesoftmax": 0.02, "Peer": 0.05})


@pytest.mark.parametrize("side", ["edgesoftmax", "Peer"])
@pytest.mark.parametrize("offset", [-LINEAR.bias(), np.nan], ids=["no bias", "NaN"])
def test_a_wrong_side_is_caught_even_if_it_is_ours(side, offset):
    right = ours.solve(LINEAR)[0]
    sides = {"edgesoftmax": right, "Peer": right, side: Call(lambda: right.run() + offset)}
    result = judged(Contest(sides.pop("edgesoftmax"), "", sides).held_to(LINEAR.exact()))
    assert result.wrong_sides == [side]
    assert f"* {side} is wrong on linear 5x96x40" in report.tables([result], [])
    assert saved(result)["disagreeing_peers"] == ([] if side == "edgesoftmax" else [side])


@pytest.mark.parametrize(
    ("name", "mistake"),
    [("layer-norm", {"rms": True}), ("rms-norm", {"rms": False}), ("attention-padded", {"padding": None})],
)
def test_solving_the_neighbouring_problem_is_caught(name, mistake, monkeypatch):
    solve = ours.solve
    monkeypatch.setattr(ours, "solve", lambda problem: solve(replace(problem, **mistake)))
    case = CLASSES[name].cases([(2, 20, 16)], logits.normal)[0]
    assert run_case(case, ONCE).wrong_sides == ["edgesoftmax"]


def test_only_our_side_of_rounded_attention_may_round(monkeypatch):
    flags = []

    def plan(*arguments, **options):
        flags.append(options["int8"])
        return es.plan(*arguments, **options)

    monkeypatch.setattr(ours, "plan", plan)
    CLASSES["attention-rounded"].cases([(1, 4, 8)], logits.normal)[0].enter()
    assert flags == [False, True]


@pytest.mark.parametrize("problem", [LINEAR, Norm((3, 20), rms=False), Norm((3, 20), rms=True)], ids=str)
def test_xnnpack_takes_the_whole_model(problem):
    interpreter = peers.solve(peers.LITERT, problem).run.__self__
    *_, last = nodes = list_nodes(interpreter)
    assert [node for node in nodes if node.operator == "DELEGATE"] == [last]
    assert interpreter.get_input_details()[0]["index"] in last.inputs
    assert last.outputs == [interpreter.get_output_details()[0]["index"]]


@pytest.mark.parametrize(("loads", "scales"), [(True, 40), (False, 1)])
def test_litert_gets_a_scale_for_each_output_where_it_loads_them(loads, scales, monkeypatch):
    monkeypatch.setattr(litert, "loads_with_each_resolver", lambda model: loads)
    contest = contests.against_peers(LINEAR)
    tensors = contest.peers[peers.LITERT].run.__self__.get_tensor_details()
    assert len(set(tensors[1]["quantization_parameters"]["scales"])) == scales  # XNNPACK repeats a single one
    assert judged(contest).errors[peers.LITERT] < 0.02


def test_onnx_runtime_does_not_saturate(monkeypatch):
    monkeypatch.setattr(Linear, "values", lambda self: np.ones((5, 96), np.float32))
    monkeypatch.setattr(Linear, "weights", lambda self: np.ones((40, 96), np.float32))
    call = onnx_runtime.solve(LINEAR)
    np.testing.assert_allclose(call.read(call.run()), LINEAR.exact(), rtol=1e-5)
