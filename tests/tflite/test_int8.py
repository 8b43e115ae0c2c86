"""The option int8: linear layers, and whole blocks, in the real interpreter and against float64."""

import pickle

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite.interpreter import import_interpreter, list_nodes
from tests.tflite.layers import Layers, error, transformer
from tests.tflite.support import interpreter, invoke
from tests.tflite.test_delegate import counting

INT8 = {"int8": True, "all_nodes": True}
BOUND = 0.025  # a little over the contract of one layer


@pytest.mark.parametrize(
    "form",
    [
        "float32",
        "float16 dequantized",
        "int8",
        "int8 channels",
        "int8 channels dequantized",
        "int8 offset dequantized",
    ],
)
@pytest.mark.parametrize("has_factors", [False, True])
def test_each_form_of_weights(form, has_factors, in_8_bits):
    m = Layers()
    y = m.dense(m.input(m.normal(2, 7, 50)), 33, form=form, bias=has_factors)
    y = m.mul(y, m.row(y)) if has_factors else y
    (result,), left, _ = in_8_bits(m, y)
    assert not left and 0.001 < error(result, y.value) < BOUND


@pytest.mark.parametrize("name", ["relu", "gelu", "gelu_tanh", "silu"])
def test_it_gives_the_bits_of_es_linear(name, in_8_bits):
    m = Layers()
    x, residual, matrix = m.input(m.normal(5, 40)), m.input(m.normal(5, 24)), m.constant(m.normal(24, 40))
    (result,), left, _ = in_8_bits(m, m.add(m.apply(name, m.dense(x, weights=matrix, bias=False)), residual))
    weights = es.Weights(matrix.value.astype("f"))
    assert not left and (result == es.linear(m.feeds[0], weights, activation=name, residual=m.feeds[1])).all()


def _random_step(m, y):
    def pick(*choices):
        return choices[m.random.integers(len(choices))]

    shape = y.value.shape
    step = pick("apply", "reshape", "add", "add", "mul")
    if step == "apply":
        return m.apply(pick("relu", "gelu", "silu", "tanh"), y)
    if step == "reshape":
        return m.reshape(y, pick([-1, 12], [-1, 6, 12], [-1, 12, 6], [-1, 12, 12], [1, 1, -1, 4]))
    size = pick((), shape[-1:], (1, 1, shape[-1]), shape, shape[1:], (*shape[:-1], 1), (2, *shape[-3:]))
    other = pick(m.constant, m.input)(m.normal(*size) + 1) if size else m.constant(1.5)
    return m.arithmetic(step, *pick((y, other), (other, y)), activation=pick(0, 0, 0, 1, 3))


@pytest.mark.parametrize("seeds", [100, pytest.param(10000, marks=pytest.mark.full)])
def test_random_nodes_behind_a_layer_keep_their_meaning(seeds, in_8_bits):
    whole = 0
    for seed in range(seeds):
        m = Layers(seed)
        x = m.input(m.normal(2, 6, 16))
        y = m.dense(x, 12, bias=seed % 3, activation=int(seed % 7 == 0), keeps_axes=bool(seed % 2))
        outputs = [y]
        for _ in range(seed % 5):
            outputs.append(_random_step(m, outputs[-1]))
        outputs = [outputs[-1], *(each for each in outputs[:-1] if m.random.random() < 0.15)]
        results, left, _ = in_8_bits(m, *outputs)
        assert "FULLY_CONNECTED" not in left
        whole += not left
        for result, output in zip(results, outputs):
            assert result.shape == output.value.shape, seed
            assert np.mean((result - output.value) ** 2) < 0.05**2 * max(1, np.mean(output.value**2)), seed
    assert 0.3 < whole / seeds < 0.9


def test_layers_on_one_input_run_as_one_unless_one_has_a_residual(in_8_bits):
    m = Layers()
    x = m.input(m.normal(9, 40))
    outputs = [m.apply("relu", m.dense(x, 20 + i)) for i in range(5)]
    outputs.append(m.add(m.dense(x, 20), m.apply("tanh", outputs[0])))
    with counting(run=3):
        results, left, _ = in_8_bits(m, *outputs)
    assert left == ["TANH"] and all(error(result, y.value) < BOUND for result, y in zip(results, outputs))


def test_results_inside_a_partition_outlive_the_nodes_that_run_before_their_last_reader(in_8_bits):
    for seed in range(3):
        m = Layers(seed)
        results = [m.input(m.normal(5, 32))]
        for _ in range(12):
            x, residual = (results[i] for i in m.random.integers(len(results), size=2))
            results.append(m.add(m.dense(m.dense(x, int(m.random.integers(8, 200))), 32), residual))
        y = results[1]
        for each in results[2:]:
            y = m.add(m.dense(y, 32), each)
        (inside,), left, _ = in_8_bits(m, y)
        assert not left and (inside == in_8_bits(m, y, *results[1:])[0][0]).all() and error(inside, y.value) < 0.1


def test_a_residual_that_comes_to_broadcast_or_to_clash():
    m = Layers()
    x, residual = m.input(m.normal(1, 4, 32)), m.input(m.normal(1, 4, 16))
    content = m.serialize(m.add(m.dense(x, 16), residual))
    ours, alone = interpreter(content, INT8), interpreter(content, resolver="BUILTIN_REF")
    inputs = m.normal(3, 4, 32).astype("f"), m.feeds[1]
    assert error(invoke(ours, *inputs)[0], invoke(alone, *inputs)[0]) < BOUND
    with pytest.raises(RuntimeError, match=r"does not fit into that.*int8=false"):
        invoke(ours, m.feeds[0], np.ones((2, 4, 16), "f"))


LEFT = {
    "too small": lambda m, x: m.dense(x, 100),
    "too small to gain": lambda m, x: m.dense(x, 256, form="int8"),
    "not constant": lambda m, x: m.dense(x, weights=m.input(m.normal(256, 128))),
    "not RELU": lambda m, x: m.dense(x, 256, activation=2),
}


@pytest.mark.parametrize("reason", LEFT)
def test_a_layer_that_is_left_says_why(reason, in_8_bits):
    m = Layers()
    y = LEFT[reason](m, m.input(m.normal(1, 128)))
    (result,), left, reasons = in_8_bits(m, y, all_nodes=False)
    assert left == ["FULLY_CONNECTED"] and reason in reasons
    assert (result == invoke(interpreter(m.serialize(y)), *m.feeds)[0]).all()


def test_weights_that_are_not_finite_are_left(in_8_bits):
    m = Layers()
    y = m.dense(m.input(np.ones((2, 8))), weights=m.constant(np.diag([1, np.inf, 1, 1, 1, 1, 1, 1])))
    (result,), left, reasons = in_8_bits(m, y)
    assert left == ["FULLY_CONNECTED"] and "weight" in reasons and result[0, 1] > 1e38


def test_weights_that_two_layers_dequantize_serve_the_one_that_is_left_too(in_8_bits):
    m = Layers()
    x, weights = m.input(m.normal(3, 32)), m.weights(m.normal(32, 32) / 6, "float16 dequantized")
    y = m.dense(m.dense(x, weights=weights), weights=weights, activation=2)
    (result,), left, _ = in_8_bits(m, y)
    assert left == ["DEQUANTIZE", "FULLY_CONNECTED"] and error(result, y.value) < 2 * BOUND


def test_one_delegate_serves_models_that_differ_only_in_their_weights():
    tflite = import_interpreter()
    delegate = tflite.load_delegate(es.delegate_path(), INT8)
    for seed in 0, 1, 0:
        m = Layers(seed)
        y = m.dense(m.input(m.normal(3, 32)), 32)
        loaded = tflite.Interpreter(model_content=m.serialize(y), experimental_delegates=[delegate])
        loaded.allocate_tensors()
        assert error(invoke(loaded, *m.feeds)[0], y.value) < BOUND


def test_weights_that_differ_only_in_a_few_signs_are_told_apart(in_8_bits):
    m = Layers()
    x, matrix = m.input(np.eye(8)), np.ones((2, 8))
    signs = [np.where(pattern >> np.arange(8) & 1, -1, 1) for pattern in range(256)]
    outputs = [m.dense(x, weights=m.constant(matrix * [each, [1] * 8]), bias=False) for each in signs]
    results, left, _ = in_8_bits(m, *outputs)
    assert not left
    np.testing.assert_allclose(results, [y.value for y in outputs], atol=0.05)


def test_an_interpreter_that_preserves_all_tensors():
    """LiteRT then makes a partition of each node."""
    m, y = transformer(20)
    first, second = (m.dense(y, weights=m.constant(m.normal(64, 128) / 11), bias=False) for _ in range(2))
    loaded = interpreter(m.serialize(first, second), INT8, "BUILTIN_REF", experimental_preserve_all_tensors=True)
    for result, output in zip(invoke(loaded, *m.feeds), (first, second)):
        assert 0.001 < error(result, output.value) < 0.04


@pytest.mark.parametrize("form", ["float32", "float16 dequantized", "int8 channels"])
def test_a_whole_block_is_one_partition_at_any_size_and_on_any_threads(form):
    m, y = transformer(20, form)
    content = m.serialize(y)
    ours, threaded = interpreter(content, INT8), interpreter(content, INT8, num_threads=2)
    assert [node.operator for node in list_nodes(ours)].count("DELEGATE") == 1
    in_floats, same_y = transformer(20, form.replace("channels", "channels dequantized"))
    alone = interpreter(in_floats.serialize(same_y), resolver="BUILTIN_REF")
    assert error(invoke(ours, *m.feeds)[0], y.value) < 0.03
    for tokens in 1, 130, 7:
        x = m.normal(1, tokens, 128).astype("f")
        with counting(run=7):
            (result,) = invoke(ours, x)
        assert error(result, invoke(alone, x)[0]) < 0.03 and error(result, invoke(threaded, x)[0]) < 0.005


def test_resizing_adds_no_tensors():
    m = Layers()
    y = m.add(m.apply("tanh", m.dense(m.dense(m.input(m.normal(1, 32)), 32), 32)), 1.0)
    loaded, counts = interpreter(m.serialize(y), INT8), set()
    for rows in range(2, 6):
        invoke(loaded, np.ones((rows, 32), "f"))
        counts.add(len(loaded.get_tensor_details()))
    assert len(counts) == 1


def test_attention_is_rounded_only_with_the_option(decided):
    m = Layers()
    q, k, v = (m.input(m.normal(2, 200, 64)) for _ in range(3))
    y = m.matmul(m.softmax(m.mul(m.matmul(q, k, (False, True)), 1 / 8)), v)
    exact, rounded = (error(decided(m, y, int8=int8)[0][0], y.value) for int8 in (False, True))
    expected = error(es.attention(*m.feeds, int8=True), y.value)  # some CPUs have no quicker way than floats
    assert exact < 1e-5 and rounded == pytest.approx(expected, 0.1, 1e-5)


def test_load_and_its_copies(load):
    m, y = transformer()
    model = load(m.serialize(y), int8=True)
    (result,) = model.run(m.feeds[0]).values()
    assert 0.001 < error(result, y.value) < 0.03
    np.testing.assert_array_equal(*pickle.loads(pickle.dumps(model)).run(m.feeds[0]).values(), result)
    lines = model.explain().splitlines()
    assert "int8=True" in lines[0]
    assert lines[-2:] == ["taken 2 × norm, as one node", "taken 6 × linear layer, in 8 bits"]
    assert error(*load(m.serialize(y)).run(m.feeds[0]).values(), y.value) < 1e-5


@pytest.mark.parametrize("form", ["float32", "int8 channels"])
def test_the_report_lists_each_layer(form, tmp_path):
    m, y = transformer(form=form)
    (tmp_path / "block.tflite").write_bytes(m.serialize(m.dense(y, 10)))
    report = es.accelerate(tmp_path / "block.tflite", int8=True)
    assert len({node for node, _ in report.taken}) == 8 and len(report.fused) == 1
    assert [detail for _, detail in report.kept] == ["linear layer; it is too small to gain"]
    assert report.was_int8 == (form != "float32")


def test_options_that_contradict_it_are_refused(load):
    for other in {"mode": "tflite"}, {"skip_float": True}:
        with pytest.raises(ValueError, match=f"int8 .* {next(iter(other))}.*leave one of them out"):
            import_interpreter().load_delegate(es.delegate_path(), {"int8": True, **other})
    with pytest.raises(es.ArgumentError, match="leave one of them out"):
        load(b"", int8=True, mode="tflite")
