"""Running a model by the names of its signatures."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.delegate import counters
from edgesoftmax.tflite.interpreter import import_interpreter
from tests.support.contract import assert_contract
from tests.support.shared import shared_path
from tests.tflite import files
from tests.tflite.support import logits, result_info

FLOATS, BYTES = es.TensorInfo((None, 5), "float32"), es.TensorInfo((None, 12), "int8", 5 / 64, -3)


def two_signatures(second_input="steps"):
    first, second = graphs = files.subgraphs(2)
    x, steps = first.input(FLOATS, "first_x:0"), second.input(BYTES)
    y, log = first.softmax(x, FLOATS, name="call:0"), second.softmax(steps, result_info("log_softmax", BYTES), log=True)
    signatures = [("first", 0, {"x": x}, {"y": y}), ("second", 1, {second_input: steps}, {"log": log})]
    return files.serialize(graphs, [[y], [log]], signatures)


def test_a_public_model_takes_either_name():
    model = es.load(shared_path("models/lstm_signature.tflite"))
    x = np.random.default_rng(0).random((1, 28, 28))
    assert (list(model.inputs), list(model.outputs)) == (["serving_default_x:0"], ["StatefulPartitionedCall:0"])
    for by_tensor in model.run(x), model.run({"serving_default_x:0": x}):
        np.testing.assert_array_equal(model.run({"x": x})["output_0"].data, by_tensor["StatefulPartitionedCall:0"].data)


def test_the_names_choose_the_signature_and_each_keeps_its_own_size(load):
    model, before = load(two_signatures()), counters().run
    for rows in 3, 1, 1, 40:
        x, steps = logits("float32", (rows, 5)), logits("int8", (rows + 1, 12))
        assert_contract(model.run({"first_x:0": x[:1]})["call:0"], x[:1], "softmax")
        assert_contract(model.run({"steps": steps.dequantize()})["log"], steps, "log_softmax")
        assert_contract(model.run({"x": x})["y"], x, "softmax")
    assert counters().run == before + 12
    assert model.explain().splitlines()[3:] == [
        "signature 'first', subgraph 0: ['x'] to ['y']",
        "signature 'second', subgraph 1: ['steps'] to ['log']",
        "node 0 SOFTMAX, float32 to float32: edgesoftmax",
        "subgraph 1 node 0 LOG_SOFTMAX, int8 to int8: edgesoftmax",
    ]


def test_signatures_with_the_same_names_are_chosen_by_key(load):
    content, x = two_signatures(second_input="x"), logits("int8", (2, 12))
    with pytest.raises(es.ArgumentError, match=r"\['first', 'second'\] all take \['x'\]; .*signature="):
        load(content).run({"x": x})
    model = load(content, signature="second")
    assert (dict(model.inputs), dict(model.outputs)) == ({"x": BYTES}, {"log": result_info("log_softmax", BYTES)})
    for given in x, {"x": x}:
        assert_contract(model.run(given)["log"], x, "log_softmax")


def test_mistakes_list_the_choices(load):
    with pytest.raises(es.ArgumentError, match=r"'z' is unknown; .*\['first_x:0'\], or \['x'\] for the signature 'fi"):
        load(two_signatures()).run({"z": 0})
    with pytest.raises(es.ArgumentError, match=r"input 'steps' has the shape \(2,\)"):
        load(two_signatures()).run({"steps": [1.0, 2.0]})
    with pytest.raises(es.ArgumentError, match=r"signature 'third' is unknown; use one of \['first', 'second'\]"):
        load(two_signatures(), signature="third")
    with pytest.raises(es.ArgumentError, match="the model has none"):
        load(builder.softmax_model(FLOATS, FLOATS), signature="first")
    with pytest.raises(es.ArgumentError, match=r"signature applies only to a \.tflite file"):
        es.load(es.Network(), signature="first")


def test_tensor_names_win_and_a_signature_that_no_longer_fits_is_ignored(load):
    graph = builder.ModelBuilder()
    x, weights = graph.input(FLOATS, "x"), graph.constant(np.ones((1, 5), np.float32))
    y = graph.softmax(x, FLOATS, name="y")
    signatures = [("same", 0, {"x": x}, {"z": y}), ("a", 0, {"w": weights}, {"z": y}), ("b", 0, {"w": x}, {"z": 99})]
    model = load(files.serialize([graph], [[y]], signatures))
    assert list(model.run({"x": np.ones((1, 5))})) == ["y"]
    with pytest.raises(es.ArgumentError, match="'w' is unknown"):
        model.run({"w": np.ones((1, 5))})


def test_a_signature_that_cannot_run_does_not_stop_the_others(load):
    first, second = graphs = files.subgraphs(2)
    outputs = [first.softmax(first.input(FLOATS), FLOATS), second.node(files.CUSTOM, [second.input(FLOATS)], FLOATS)]
    signatures = [("infer", 0, {"x": 0}, {"y": 1}), ("train", 1, {"batch": 0}, {"loss": 1})]
    model = load(files.serialize(graphs, [[y] for y in outputs], signatures, custom_code="Absent"))
    x = logits("float32", (2, 5))
    with pytest.raises(es.ArgumentError, match=r"signature 'train'.*Absent"):
        model.run({"batch": x})
    assert_contract(model.run({"x": x})["y"], x, "softmax")


def test_an_interpreter_that_describes_only_the_main_graph_is_refused_the_others(load, monkeypatch):
    model = load(two_signatures())
    monkeypatch.setattr(import_interpreter().Interpreter, "_get_tensor_details", lambda self, index: {})  # as in 2.11
    with pytest.raises(es.ArgumentError, match=r"signature 'second'.*tflite-runtime>=2\.13"):
        model.run({"steps": np.zeros((1, 12))})


def test_each_signature_starts_with_its_variables_reset(load):
    graphs, info, one = files.subgraphs(2), es.TensorInfo((1, 1), "float32"), np.ones((1, 1), np.float32)
    outputs = []
    for graph in graphs:  # y = x + state, which becomes the next state
        inputs = [graph.input(info), *map(graph.constant, (one, one, np.float32([0]))), files.variable(graph, info)]
        outputs.append([graph.node(files.RNN, inputs, info, [np.int8(0)])])
    signatures = [(key, index, {key: 0}, {"y": outputs[index][0]}) for index, key in enumerate("ab")]
    model = load(files.serialize(graphs, outputs, signatures))
    assert [model.run({key: one})["y"].item() for key in "aabbab"] == [1] * 6
