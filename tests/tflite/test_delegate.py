"""The delegate inside the real interpreter."""

import ctypes
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.delegate import counters
from edgesoftmax.tflite.interpreter import import_interpreter
from tests.support.contract import assert_contract
from tests.tflite import files
from tests.tflite.support import KERNELS, info_of, interpreter, invoke, labelled, logits, result_info

FLOAT_KERNELS = [
    ("softmax", "float32", "float32"),
    ("softmax", "float16", "float16"),
    ("log_softmax", "float32", "float32"),
]


@contextmanager
def counting(run, taken=None):
    before = counters()
    yield
    after = counters()
    assert after.run - before.run == run
    assert taken is None or after.taken - before.taken == taken


def one_node(op, x, result=None, beta=1.0):
    return builder.softmax_model(info_of(x), result_info(op, x, result), log=op == "log_softmax", beta=beta)


@pytest.mark.parametrize("op, source, result", KERNELS + FLOAT_KERNELS)
def test_every_pair_of_types_keeps_the_contract_through_resizing(op, source, result):
    beta = 0.75 if op == "softmax" else 1.0
    with counting(run=0, taken=1):
        loaded = interpreter(one_node(op, logits(source, (3, 10)), result, beta), {})
    for shape in (3, 10), (40, 10), (1001,), (2, 3, 1, 2, 33), (0, 5), (5, 0), (1, 40000), (3, 10):
        x = logits(source, shape)
        with counting(run=1):
            (y,) = invoke(loaded, x)
        assert_contract(labelled(y, result_info(op, x, result)), x, op, beta=beta)


@pytest.mark.parametrize("beta", [0.0, -2.0])
def test_a_beta_on_which_tflite_aborts(beta):
    x = logits("int8", (4, 600))
    (y,) = invoke(interpreter(one_node("softmax", x, beta=beta), {}), x)
    assert_contract(labelled(y, result_info("softmax", x)), x, "softmax", beta=beta)


def test_the_accurate_mode_follows_the_models_output_quantization():
    x, info = logits("uint8", (50, 4)), es.TensorInfo((50, 4), "uint8", 1 / 128, 20)
    (y,) = invoke(interpreter(builder.softmax_model(info_of(x), info), {}), x)
    assert_contract(labelled(y, info), x, "softmax")


def test_adjacent_nodes_and_branches_in_the_middle_of_a_graph():
    graph, info = builder.ModelBuilder(), es.TensorInfo((None, 37), "float32")
    start = graph.node(builder.RELU, [graph.input(info)], info)
    inner = graph.softmax(graph.softmax(start, info, log=True), info, beta=3)
    shared = graph.softmax(inner, info, beta=20)
    summed = graph.node(builder.ADD, [graph.softmax(shared, info, log=True), graph.softmax(start, info)], info)
    graph.softmax(shared, info)  # nothing reads this one
    model = graph.serialize([graph.softmax(summed, info), shared])
    ours, alone = interpreter(model, {}), interpreter(model)
    for rows in 1, 300, 2:
        x = logits("float32", (rows, 37))
        with counting(run=7):
            results = invoke(ours, x)
        np.testing.assert_allclose(results, invoke(alone, x), rtol=1e-4)


def test_a_dynamic_input_changes_shape_at_each_invoke():
    graph, x = builder.ModelBuilder(), logits("int8", (60,))
    flat, shape = graph.input(info_of(x)), graph.input(es.TensorInfo((2,), "int32"))
    tensor = graph.node(builder.RESHAPE, [flat, shape], es.TensorInfo((), "int8", x.scale, x.zero_point))
    tensor = graph.softmax(tensor, result_info("log_softmax", x), log=True)
    model = graph.serialize([graph.softmax(tensor, result_info("softmax", x))])
    ours, alone = interpreter(model, {"mode": "tflite"}), interpreter(model, resolver="BUILTIN_REF")
    for sizes in (6, 10), (1, 60), (30, 2), (6, 10):
        with counting(run=2):
            (y,) = invoke(ours, x, np.array(sizes, np.int32))
        assert y.shape == sizes
        np.testing.assert_array_equal(y, invoke(alone, x, np.array(sizes, np.int32))[0])


def test_nodes_in_the_branches_of_an_if():
    x = logits("float32", (3, 8))
    main, *branches = graphs = files.subgraphs(3)
    inputs = [main.input(es.TensorInfo((1,), "bool")), main.input(info_of(x))]
    outputs = [main.node(files.IF, inputs, info_of(x), options=[1, 2])]
    for branch, log in zip(branches, (False, True)):
        outputs.append(branch.softmax(branch.input(info_of(x)), info_of(x), log=log))
    with counting(run=2):
        loaded = interpreter(files.serialize(graphs, [[y] for y in outputs]), {})
        assert_contract(invoke(loaded, np.array([True]), x)[0], x, "softmax")
        assert_contract(invoke(loaded, np.array([False]), x)[0], x, "log_softmax")


def test_a_constant_input():
    graph, x = builder.ModelBuilder(), logits("float32", (2, 9))
    with counting(run=1):
        (y,) = invoke(interpreter(graph.serialize([graph.softmax(graph.constant(x), info_of(x))]), {}))
    assert_contract(y, x, "softmax")


def test_other_nodes_stay_with_the_interpreter():
    graph, x = builder.ModelBuilder(), logits("float32", (2, 9))
    model = graph.serialize([graph.node(builder.RELU, [graph.input(info_of(x))], info_of(x))])
    with counting(run=0, taken=0):
        np.testing.assert_array_equal(invoke(interpreter(model, {}), x)[0], np.maximum(x, 0))
        (y,) = invoke(interpreter(one_node("softmax", x, beta=1e-35), {}), x)  # a beta that we do not take
        np.testing.assert_allclose(y, 1 / 9, rtol=1e-6)
        with pytest.raises(RuntimeError):
            interpreter(one_node("log_softmax", logits("int8", (2, 9)), "int16"), {})


def test_a_scalar_is_an_error_that_says_so():
    with pytest.raises(RuntimeError, match="node 0: its input is a scalar"):
        interpreter(one_node("softmax", np.float32(1)), {})


@pytest.mark.parametrize(
    "options, dtype, taken",
    [
        ({"skip_float": True}, "float32", 0),
        ({"skip_float": 1}, "int8", 1),
        ({"skip_float": "false"}, "float32", 1),
        ({"mode": "tflite"}, "float32", 1),
    ],
)
def test_which_nodes_the_options_leave(options, dtype, taken):
    x = logits(dtype, (2, 9))
    with counting(run=taken, taken=taken):
        (y,) = invoke(interpreter(one_node("softmax", x), options), x)
    assert_contract(labelled(y, result_info("softmax", x)), x, "softmax")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"speed": 1}, "unknown option 'speed'; use mode, threads, skip_float or verbose"),
        ({"%s%n": 1}, "unknown option '%s%n'"),
        ({"mode": "fast"}, "mode must be accurate or tflite, not 'fast'"),
        ({"mode": "é" * 2000}, "mode must be"),
        ({"mode": "xé" + "é" * 2000}, "mode must be"),
        ({"verbose": "maybe"}, "verbose must be true, false, 1 or 0"),
        *[({"threads": count}, "from 1 to 256") for count in (0, -1, 257, 1.5, "", 10**30)],
    ],
)
def test_a_bad_option_is_an_error_with_a_message(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        import_interpreter().load_delegate(es.delegate_path(), options)


def test_a_c_program_which_has_no_error_callback_sees_the_message(capfd):
    create = ctypes.CDLL(es.delegate_path()).tflite_plugin_create_delegate
    create.restype, texts = ctypes.c_void_p, ctypes.c_char_p * 1
    assert create(texts(b"mode"), texts(b"fast"), ctypes.c_size_t(1), None) is None
    assert "mode must be accurate or tflite" in capfd.readouterr().err


def test_verbose_tells_what_happens_and_the_default_is_silent(capfd):
    x = logits("int8", (2, 9))
    invoke(interpreter(one_node("softmax", x), {}), x)
    assert "edgesoftmax" not in capfd.readouterr().err
    invoke(interpreter(one_node("softmax", x), {"verbose": True, "mode": "tflite"}, num_threads=3), x)
    interpreter(one_node("log_softmax", x.dequantize()), {"verbose": True, "skip_float": True})
    assert re.findall("edgesoftmax: node 0 (.*)", capfd.readouterr().err) == [
        "SOFTMAX: taken",
        "SOFTMAX: 2 x 9 on softmax_q8_tflite_scalar, threads: 3",
        "SOFTMAX: released; runs: 1",
        "LOG_SOFTMAX: declined: skip_float is set",
    ]


def test_the_log_and_the_decisions_go_to_their_files(tmp_path):
    log, decisions = tmp_path / "log", tmp_path / "decisions"
    options = {"log": str(log), "decisions": str(decisions), "skip_float": True}
    interpreter(one_node("log_softmax", logits("float32", (2, 9))), options)
    assert "edgesoftmax: node 0 LOG_SOFTMAX: declined: skip_float is set\n" in log.read_text()
    assert json.loads(decisions.read_text()) == {
        "subgraph": 0,
        "node": 0,
        "operator": "LOG_SOFTMAX",
        "fused": [],
        "not_fused": "",
        "declined": "skip_float is set",
    }


def test_threads_do_not_change_the_result_and_interpreters_run_side_by_side():
    x = logits("float32", (300, 1000))
    model = one_node("log_softmax", x)
    (expected,) = invoke(interpreter(model, {}), x)
    with counting(run=8), ThreadPoolExecutor(4) as pool:
        for (y,) in pool.map(lambda threads: invoke(interpreter(model, {"threads": threads}), x), [1, 2, 3, 4] * 2):
            np.testing.assert_array_equal(y, expected)


def test_the_library_exports_its_four_functions_and_needs_only_the_c_library():
    listing = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", es.delegate_path()], text=True)
    assert set(re.findall(r"GLOBAL +DEFAULT +\d+ (\w+)", listing)) == {
        "tflite_plugin_create_delegate",
        "tflite_plugin_destroy_delegate",
        "es_delegate_nodes_taken",
        "es_delegate_nodes_run",
    }
    needed = set(re.findall(r"NEEDED.*\[(\w+)", listing))
    assert "libc" in needed and needed <= {"libc", "libm", "libpthread", "ld"}
