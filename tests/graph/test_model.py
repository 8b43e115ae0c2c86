"""Running a loaded network: inputs, buffers, threads and profiles."""

import itertools
import json
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite.builder import softmax_model
from tests.graph.networks import F32, Q8, assert_close, assert_same, chain, sample

HEAD = [("softmax",)]
LONG = [("scale", -1), ("softmax",), ("transpose",), ("exp",), ("transpose",), ("softmax", 1), ("transpose",)]


@pytest.mark.parametrize("steps", [HEAD, LONG, [("reshape", (-1,)), ("exp",)], [("reshape", (-1,))], []])
def test_inputs_are_never_written_and_results_are_never_reused(steps):
    model, x = es.load(chain(F32, *steps)), sample(F32)
    original = x.copy()
    first = model.run(x)["y"]
    kept = first.copy()
    second = model.run({"x": x + 1})["y"]
    assert_same(x, original)
    assert_same(first, kept)
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(first, x)


def test_two_outputs_of_one_tensor_are_separate_arrays():
    net = es.Network()
    p = net.softmax(net.input("x", F32))
    for name, tensor in {"a": p, "b": p, "c": net.reshape(p, (-1,))}.items():
        net.output(name, tensor)
    a, b, c = es.load(net).run(sample(F32)).values()
    a[...] = 0
    assert_same(b.ravel(), c)
    assert b.min() > 0
    assert not np.shares_memory(b, c)


def test_a_layer_runs_in_place_only_after_its_inputs_last_reader():
    net = es.Network()
    doubled = net.scale(net.input("x", F32), -2)
    view = net.reshape(doubled, (-1,))
    net.output("first", net.softmax(doubled, name="first"))
    net.output("last", net.exp(view, name="last"))
    model, x = es.load(net), sample(F32)
    assert re.findall(r"(into|in place in) buffer (\d)", model.explain()) == [
        ("into", "0"),
        ("into", "1"),
        ("in place in", "0"),
    ]
    results = model.run(x)
    assert_same(results["first"], es.softmax(-2 * x))
    assert_same(results["last"], np.exp(-2 * x).ravel())


def test_a_run_allocates_only_its_results():
    steps = [*LONG, ("log_softmax", {"dtype": "int8"})]
    model, x = es.load(chain(F32, *steps)), sample(F32, varying=2000)
    assert set(re.findall(r"buffer (\d)", model.explain())) == {"0", "1", "2"}
    model.run(x)
    tracemalloc.start()
    model.run(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


@pytest.mark.parametrize("steps", [HEAD, LONG, [("reshape", (-1, 60)), ("log_softmax",)]])
def test_inputs_may_have_any_layout(steps):
    model, x = es.load(chain(F32, *steps)), sample(F32)
    frozen = x.copy()
    frozen.flags.writeable = False
    for same in (np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, -1)[..., ::2], frozen):
        assert_close(model.run(same)["y"], model.run(x)["y"])


@pytest.mark.parametrize("steps", [HEAD, [("dequantize",), ("exp",)]])
def test_a_quantized_input_may_be_bare_or_rounded_to_float32(steps):
    model, q = es.load(chain(Q8, *steps)), sample(Q8)
    for same in (q.data, es.QTensor(q.data, np.float32(0.1), -3)):
        assert_same(model.run(same)["y"], model.run(q)["y"])


@pytest.mark.parametrize("steps", [HEAD, [("dequantize",), ("exp",)]])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "'x' is missing"),
        ({"z": sample(Q8)}, "'z' is unknown"),
        ({"x": sample(Q8), "z": 1}, "'z' is unknown"),
        (sample(F32), r"input 'x': it is float32\[3, 6, 10\], but the model takes int8\[\?, 6, 10\] at scale 0.1"),
        (np.zeros((6, 10), np.int8), r"input 'x': it is int8\[6, 10\]"),
        (np.zeros((1, 6, 11), np.int8), r"input 'x': it is int8\[1, 6, 11\]"),
        (es.QTensor(sample(Q8).data, 0.1001, -3), "input 'x': .* scale 0.1001"),
        (es.QTensor(sample(Q8).data, 0.1, 0), "input 'x': .* zero point 0"),
        (None, "input 'x'"),
    ],
)
def test_a_wrong_input_is_named(steps, inputs, message):
    model = es.load(chain(Q8, *steps))
    for _ in range(2):  # after a good run too, since inputs like its own are checked less
        with pytest.raises(es.ArgumentError, match=message):
            model.run(inputs)
        model.run(sample(Q8))


def test_a_run_follows_its_inputs_size_from_the_run_before():
    net, x = chain(F32, *LONG), sample(F32)
    model = es.load(net)
    for rows in (3, 3, 1, 1, 2, 3):
        assert_same(model.run({"x": x[:rows]})["y"], es.load(net).run(x[:rows])["y"])


@pytest.mark.parametrize("shape", [(2, 60), (-1, 7)])
def test_a_reshape_that_does_not_fit_this_run_names_its_layer(shape):
    with pytest.raises(es.ArgumentError, match="layer 'reshape_1'"):
        es.load(chain(F32, ("reshape", shape), ("softmax",))).run(sample(F32))


def test_an_interrupt_anywhere_in_a_run_leaves_the_model_sound():
    model, x = es.load(chain(F32, ("exp",))), sample(F32)
    model.run(x)  # so that each later run passes the same lines
    expected = model.run(x[:1])["y"]

    def interrupt(frame, event, argument):
        if frame.f_code.co_filename.endswith("model.py"):
            if next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

    tracer = sys.gettrace()
    for stop in itertools.count():  # noqa: B007 - `interrupt` reads it
        lines = itertools.count()
        sys.settrace(interrupt)
        try:
            model.run(x)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        assert_same(model.run(x[:1])["y"], expected)
    assert stop > 20


def test_later_changes_to_the_network_do_not_reach_the_model():
    net = chain(F32, *HEAD)
    model = es.load(net)
    net.output("more", net.input("other", F32))
    assert (model.inputs, model.outputs) == ({"x": F32}, {"y": F32})


@pytest.mark.parametrize("steps", [HEAD, LONG])
def test_threads_share_a_model(steps):
    model = es.load(chain(F32, *steps, ("cast", "float16")))
    inputs = [sample(F32, seed, varying=200 + seed % 2) for seed in range(8)]
    expected = [model.run(x)["y"] for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        for result, wanted in zip(pool.map(model.run, inputs * 10), expected * 10):
            assert_same(result["y"], wanted)


def test_profile():
    model = es.load(chain(F32, ("exp",), ("softmax", {"name": "head\nline"})), profile=True)
    for _ in range(3):
        model.run(sample(F32))
    layers = json.loads(model.profile().to_json())["layers"]
    assert [(each["layer"], each["backend"], each["runs"]) for each in layers] == [
        ("exp_1", "host", 3),
        ("head\nline", "cpu", 3),
    ]
    assert all(0 < each["best_us"] * 3 <= each["total_us"] * 1.001 for each in layers)
    table = str(model.profile()).splitlines()
    assert [line.split()[0] for line in table] == ["layer", "exp_1", r"'head\nline'"]
    assert es.plan(es.softmax, F32).kernel in table[2]
    with pytest.raises(es.ArgumentError, match="profile=True"):
        es.load(chain(F32, *HEAD)).profile()


def test_load_gives_a_tflite_file_the_same_interface(tmp_path):
    info = es.TensorInfo((2, 10), "int8", 0.125, 0)
    path = tmp_path / "a head.TFLITE"
    path.write_bytes(softmax_model(info, es.TensorInfo((2, 10), "int8", 1 / 256, -128)))
    model, q = es.load(path, ["cuda", "reference", "cpu"]), sample(info)
    assert (model.inputs, list(model.outputs)) == ({"x": info}, ["y"])
    assert re.findall(r"^skipped backend (\w+): ", model.explain(), re.MULTILINE) == ["cuda", "reference"]
    assert model.explain().endswith(es.load(path, ["cpu", "reference"]).explain())
    assert_same(model.run(q)["y"], es.load(chain(info, *HEAD)).run(q)["y"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (chain(F32), {"mode": "tflite"}, "mode applies only to a .tflite file"),
        (chain(F32), {"outputs": ["y"]}, "outputs applies only to an .onnx file"),
        (chain(F32), {"threads": 0}, "threads must be"),
        (chain(F32), {"backends": []}, "list of names"),
        (chain(F32), {"backends": ["gpu"]}, "'gpu' is unknown"),
        ("a.tflite", {"profile": True}, "profile applies only"),
        ("a.tflite", {"backends": ["reference"]}, 'add "cpu"'),
        ("a.tflite", {"backends": ["nope", "cpu"]}, "'nope' is unknown"),
        ("a.onnx", {}, "cannot read a.onnx"),
        ("a.pkl", {}, "ends in .onnx or .tflite"),
        (7, {}, "cannot load an object of type int"),
    ],
)
def test_load_refuses_what_does_not_apply(source, options, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.load(source, **options)
