"""Linear layers under `int8`: each form that models have, and the near misses."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

import edgesoftmax as es
from edgesoftmax.onnx.model_file import ModelFile
from edgesoftmax.onnx.rewrite.rewriting import dequantize_products
from tests.support.tensors import assert_same_bits

from .support import Builder, normal, operators, run, session

K, N = 128, 256
MS = {"domain": "com.microsoft"}


def matrix(inputs=K, outputs=N, seed=0):
    return normal(inputs, outputs, seed=seed) / np.float32(inputs**0.5)


def start(opset=17, shape=(2, 5, K)):
    b = Builder(opset)
    return b, b.input(normal(*shape), ["batch", "tokens", K][-len(shape) :])


def error(result, expected):
    assert result.shape == expected.shape
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


@pytest.fixture
def in_int8(tmp_path):
    def rewrite(model, feeds, truth=None):
        """The target and the report, once the results are found near those of `truth`."""
        onnx.save(model, tmp_path / "source.onnx")
        report = es.accelerate(tmp_path / "source.onnx", tmp_path / "target.onnx", int8=True)
        target = onnx.load(tmp_path / "target.onnx")
        for ours, theirs in zip(run(target, feeds), run(truth or model, feeds, optimized=False)):
            assert error(ours, theirs) < 0.03, report
        return target, report

    return rewrite


def tanh_form(b, y, cube):
    inner = b.Mul(b.Add(y, b.Mul(cube, 0.044715)), math.sqrt(2 / math.pi))
    return b.Mul(b.Mul(y, 0.5), b.Add(b.Tanh(inner), 1.0))


ACTIVATIONS = {
    "Relu": ("relu", lambda b, y: b.Relu(y)),
    "by Div": ("gelu", lambda b, y: b.Mul(b.Mul(y, b.Add(b.Erf(b.Div(y, 2**0.5)), 1.0)), 0.5)),
    "by Mul": ("gelu", lambda b, y: b.Mul(y, b.Mul(0.5, b.Add(1.0, b.Erf(b.Mul(y, 0.5**0.5)))))),
    "Gelu": ("gelu", lambda b, y: b.Gelu(y)),
    "the runtime's Gelu": ("gelu", lambda b, y: b.Gelu(y, **MS)),
    "BiasGelu": ("gelu", lambda b, y: b.BiasGelu(y, normal(N), **MS)),
    "by Pow": ("gelu_tanh", lambda b, y: tanh_form(b, y, b.Pow(y, 3.0))),
    "by cubing": ("gelu_tanh", lambda b, y: tanh_form(b, y, b.Mul(b.Mul(y, y), y))),
    "Gelu by tanh": ("gelu_tanh", lambda b, y: b.Gelu(y, approximate="tanh")),
    "FastGelu": ("gelu_tanh", lambda b, y: b.FastGelu(y, normal(N), **MS)),
    "by Sigmoid": ("silu", lambda b, y: b.Mul(y, b.Sigmoid(y))),
    "QuickGelu of 1": ("silu", lambda b, y: b.QuickGelu(y, alpha=1.0, **MS)),
}
NEAR_MISSES = {
    "QuickGelu": lambda b, y: b.QuickGelu(y, **MS),
    "a wrong root": lambda b, y: b.Mul(b.Mul(y, b.Add(b.Erf(b.Div(y, 1.41)), 1.0)), 0.5),
    "a clipped gate": lambda b, y: b.Mul(y, b.Sigmoid(b.Clip(y, -1e6, 1e6))),
    "a half that adds an axis": lambda b, y: b.Mul(
        b.Mul(y, b.Add(b.Erf(b.Div(y, 2**0.5)), 1.0)), np.full((1, 1, 1, 1), 0.5, np.float32)
    ),
    "a bias that is an input": lambda b, y: b.BiasGelu(y, b.input(normal(N)), **MS),
}


@pytest.mark.parametrize("form", ACTIVATIONS)
def test_a_layer_takes_its_bias_its_activation_and_its_residual(in_int8, form):
    (b, x), (name, activate) = start(20), ACTIVATIONS[form]
    residual = b.input(normal(2, 5, N) / 4, ["batch", "tokens", N])
    y = b.Add(residual, activate(b, b.Add(normal(N), b.MatMul(x, matrix()))))
    target, report = in_int8(b.model(y), b.feeds)
    assert operators(target) == ["EdgeLinear"] and len(target.graph.initializer) == 2
    assert report.taken[0].detail == f"linear layer from {K} to {N}, with a bias and {name} and a residual"


def test_a_factor_for_each_output_goes_into_the_weights_as_in_dinov2(in_int8):
    b, x = start()
    y = b.Mul(b.Add(b.MatMul(x, matrix()), normal(N)), normal(N, seed=1) ** 3)
    assert operators(in_int8(b.model(b.Add(y, b.input(normal(2, 5, N)))), b.feeds)[0]) == ["EdgeLinear"]


@pytest.mark.parametrize("form", NEAR_MISSES)
def test_what_is_nearly_an_activation_stays(in_int8, form):
    b, x = start()
    _, report = in_int8(b.model(NEAR_MISSES[form](b, b.MatMul(x, matrix()))), b.feeds)
    assert report.taken[0].detail == f"linear layer from {K} to {N}"


@pytest.mark.parametrize("seed", range(40))
def test_random_layers_with_near_misses_keep_their_meaning(in_int8, seed):
    rng, (b, x) = np.random.default_rng(seed), start(20)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    stored = b.constant(matrix().T.copy())
    w = one_of(lambda: b.Transpose(stored), lambda: b.Identity(b.constant(matrix())), lambda: b.constant(matrix()))()
    y = b.MatMul(x, w)
    for _ in range(rng.integers(1, 4)):
        shape = one_of((N,), (1,), (), (1, 1, N), (5, 1), (5, N), (2, 1, N), (2, 5, N), (1, 1, 1, N), (3, 2, 5, N))
        addend = np.asarray(rng.normal(size=shape) / 4, np.float32)
        y = one_of(
            lambda y, addend: b.Add(y, addend),
            lambda y, addend: b.Add(b.input(addend, [None] * (addend.ndim - 1) + list(addend.shape[-1:])), y),
            lambda y, addend: b.Add(y, y),
            lambda y, addend: b.Mul(addend + 1, y),
            lambda y, addend: b.Sub(addend, y),
            lambda y, addend: one_of(*ACTIVATIONS.values())[1](b, y),
        )(y, addend)
    others = [node.output[0] for node in b.nodes[:-1] if rng.random() < 0.15]
    target, _ = in_int8(b.model(y, *others, *([b.Neg(w)] if rng.random() < 0.3 else [])), b.feeds)
    assert "MatMul" not in operators(target)


@pytest.mark.parametrize(("rows", "residual"), [((1, 5), (2, 5)), ((2, 5), (1, 1)), ((2, 1), (1, 5)), ((0, 5), (1, 5))])
def test_a_residual_broadcasts_in_a_run_as_it_would_in_add(in_int8, rows, residual):
    b, x = start()
    model = b.model(b.Add(b.MatMul(x, matrix()), b.input(normal(2, 5, N), ["a", "b", N])))
    target, _ = in_int8(model, b.feeds)
    x, residual = normal(*rows, K), normal(*residual, N)
    assert operators(target) == ["EdgeLinear"]
    expected = es.linear(x, es.Weights(matrix().T)) + residual
    assert_same_bits(run(target, dict(zip(b.feeds, (x, residual))))[0], expected)


@pytest.mark.parametrize("shape", [(K,), (1,) * 13 + (2, K)])
def test_an_input_may_have_any_rank(in_int8, shape):
    b = Builder()
    target, _ = in_int8(b.model(b.Add(b.MatMul(b.input(normal(*shape)), matrix()), normal(N))), b.feeds)
    assert operators(target) == ["EdgeLinear"]


@pytest.mark.parametrize("options", [{}, {"transB": 1, "alpha": 0.5, "beta": 2.0}, {"beta": 0.0}])
def test_gemm_takes_an_activation_past_a_reshape_as_in_gpt2(in_int8, options):
    b, x = start(shape=(10, K))
    y = b.Reshape(b.Gemm(x, matrix().T if "transB" in options else matrix(), normal(N), **options), [2, -1, N])
    target, _ = in_int8(b.model(tanh_form(b, y, b.Pow(y, 3.0))), b.feeds)
    assert operators(target) == ["EdgeLinear", "Reshape"]


def with_an_infinity():
    w = matrix()
    w[3, 5] = np.inf
    return w


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda b, x: b.MatMul(x, matrix(K, 2)), "too small"),
        (lambda b, x: b.MatMul(x, np.stack([matrix()] * 2)), "not one matrix"),
        (lambda b, x: b.Gemm(x, matrix(), transA=1), "transposes its input"),
        (lambda b, x: b.Gemm(x, matrix(), normal(K, 1)), "not one constant row"),
        (lambda b, x: b.MatMul(b.Cast(x, to=11), matrix().astype(float)), "not float32"),
        (lambda b, x: b.Tanh(b.MatMul(x, with_an_infinity())), "not finite"),
        (lambda b, x: b.MatMul(b.rounded(x, 0.05, np.int8(0)), matrix()), "quantized statically"),
    ],
)
def test_a_layer_that_is_kept_has_its_reason(in_int8, build, reason):
    b, x = start(shape=(K, K))
    model = b.model(build(b, x))
    target, report = in_int8(model, b.feeds)
    assert reason in report.kept[0].detail and not report.taken
    assert operators(target) == operators(model) and len(target.graph.initializer) == len(model.graph.initializer)


def test_weights_that_a_run_may_replace_are_no_constant(in_int8):
    b, x = start()
    model = b.model(b.MatMul(x, matrix()))
    model.graph.input.append(helper.make_tensor_value_info("constant0", 1, (K, N)))
    assert operators(in_int8(model, {**b.feeds, "constant0": matrix(seed=1)})[0]) == ["MatMul"]


def test_layers_on_one_input_are_joined_and_neither_that_nor_threads_change_a_bit(in_int8):
    b, x = start(shape=(3, 40, K))
    matrices = [matrix(K, N + 7 * seed, seed) for seed in range(6)]
    results = [b.MatMul(x, each) for each in matrices]
    results[1] = b.Relu(b.Add(results[1], normal(N + 7)))
    results.append(b.Add(b.MatMul(x, matrix()), results[0]))  # its residual comes from one of the others
    target, _ = in_int8(b.model(*results), b.feeds)
    assert sorted(len(node.output) for node in target.graph.node) == [1, 2, 4]
    expected = [es.linear(b.feeds[x], es.Weights(each.T)) for each in matrices]
    expected[1] = es.linear(b.feeds[x], es.Weights(matrices[1].T), normal(N + 7), activation="relu")
    for threads in (1, 3):
        for ours, theirs in zip(run(target, b.feeds, threads=threads), [*expected, expected[0] * 2]):
            assert_same_bits(ours, theirs)


def merged_decoder():
    """Both branches read one table, which is also the output layer's weights."""
    b = Builder()
    tokens, is_first = b.input(np.arange(6), ["tokens"]), b.input(np.array(True))
    table = b.constant(matrix(K, 4096).T.copy())
    tied = b.Transpose(table)

    def branch(name):
        nodes = [
            helper.make_node("Gather", [table, tokens], [f"{name}_rows"]),
            helper.make_node("MatMul", [f"{name}_rows", tied], [name]),
        ]
        return helper.make_graph(nodes, name, [], [helper.make_tensor_value_info(name, 1, ["tokens", 4096])])

    return b.model(b.If(is_first, then_branch=branch("first"), else_branch=branch("later"))), b.feeds


@pytest.mark.parametrize("is_first", [True, False])
def test_shared_and_tied_weights_are_stored_once_as_rows_and_once_packed(in_int8, is_first):
    model, feeds = merged_decoder()
    target, _ = in_int8(model, {**feeds, "input1": np.array(is_first)})
    assert operators(target) == ["If"]
    assert 2 * K * 4096 < target.ByteSize() < 2.2 * K * 4096


def test_a_model_that_we_accelerated_is_a_source_again(in_int8):
    b, x = start()
    model = b.model(b.MatMul(b.MatMul(x, matrix()), matrix(N, K)))
    first, _ = in_int8(model, b.feeds)
    assert in_int8(first, b.feeds, model)[0].graph == first.graph


def dequantized(model):
    file = ModelFile.open(model)
    assert dequantize_products(file)
    return file.to_proto()[0]


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_int8_model_comes_nearer_to_float(in_int8, tmp_path, weight_type, per_channel):
    b, x = start()
    b.feeds[x][..., 3] *= 30  # an outlier, as transformers have
    model = b.model(b.Add(b.MatMul(x, matrix()), normal(N)))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(b.nodes[-1].name, 1, None))
    onnx.save(model, tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx", per_channel=per_channel, weight_type=weight_type)
    source = onnx.load(tmp_path / "int8.onnx")
    (exact,) = run(dequantized(source), b.feeds)
    assert error(exact, run(model, b.feeds)[0]) < 0.012
    target, _ = in_int8(source, b.feeds, dequantized(source))
    assert operators(target) == ["EdgeLinear"] and target.ByteSize() < 1.15 * K * N
    assert error(run(target, b.feeds)[0], exact) < error(run(source, b.feeds)[0], exact) / 2


def runtimes_products(b, x):
    steps, scales = np.int8(normal(K, N).clip(-2, 2) * 30), np.float32(1 + np.arange(N) / N) / 300
    zero_points = np.int8(np.arange(N) % 5)
    b.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], ["steps", "scale", "zero"]))
    return [
        b.DynamicQuantizeMatMul(x, steps, scales, zero_points, normal(N), **MS),
        b.MatMulIntegerToFloat("steps", steps, "scale", scales, "zero", zero_points, normal(N), **MS),
    ]


def test_the_runtimes_own_dynamic_products_are_taken(in_int8):
    b, x = start()
    model = b.model(*runtimes_products(b, x))
    assert operators(in_int8(model, b.feeds)[0]) == ["EdgeLinear"]


def test_a_small_dynamic_product_stays_in_integers_unless_its_error_is_too_large(in_int8, tmp_path):
    b, x = start()
    model = b.model(b.DynamicQuantizeMatMul(x, np.int8(normal(K, 8) * 20), np.float32(0.1), np.int8(0), **MS))
    target, report = in_int8(model, b.feeds)
    assert operators(target) == ["DynamicQuantizeMatMul"] and "too small" in report.kept[0].detail
    es.accelerate(tmp_path / "source.onnx", tmp_path / "exact.onnx", int8=True, samples=b.feeds, max_error=1e-4)
    assert "MatMul" in operators(onnx.load(tmp_path / "exact.onnx"))


@pytest.mark.parametrize(("inputs", "has_zero_points"), [(K, False), (K + 20, True)])
def test_blocks_of_8_bits_are_taken(in_int8, inputs, has_zero_points):
    rng, blocks, b = np.random.default_rng(0), -(-inputs // 32), Builder()
    steps, scales = rng.integers(0, 256, (N, blocks, 32), np.uint8), np.float32(rng.uniform(1, 2, (N, blocks)) / 999)
    zero_points = rng.integers(120, 136, (N, blocks), np.uint8) if has_zero_points else np.full((N, blocks), 128)
    given = [steps, scales.ravel(), *([zero_points.ravel()] if has_zero_points else [])]
    x = b.input(normal(5, inputs))
    model = b.model(b.MatMulNBits(x, *given, K=inputs, N=N, bits=8, block_size=32, **MS))
    reals = (np.float32(steps) - np.float32(zero_points[..., None])) * scales[..., None]
    truth = Builder()
    truth = truth.model(truth.MatMul(truth.input(b.feeds[x]), reals.reshape(N, -1)[:, :inputs].T))
    assert error(run(dequantized(model), b.feeds)[0], run(truth, b.feeds)[0]) < 1e-6
    assert operators(in_int8(model, b.feeds, truth)[0]) == ["EdgeLinear"]


def set_attribute(name, value):
    def damage(graph):
        (attribute,) = (each for each in graph.node[0].attribute if each.name == name)
        attribute.CopyFrom(helper.make_attribute(name, value))

    return damage


def set_constant(position, change):
    def damage(graph):
        (tensor,) = (each for each in graph.initializer if each.name == graph.node[0].input[position])
        tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (set_constant(2, lambda packed: packed[:-1]), "weights are damaged"),
        (set_constant(2, lambda packed: packed[:0]), "weights are damaged"),
        (set_constant(2, lambda packed: packed[::-1]), "weights are damaged"),
        (set_constant(3, lambda bias: bias[1:]), "an entry for each output"),
        (set_attribute("inputs", K - 1), "do not have the inputs and outputs"),
        (set_attribute("outputs", [-1]), "do not have the inputs and outputs"),
        (set_attribute("outputs", [N] * 5), "one to four ints"),
        (set_attribute("outputs", [1.5]), "one to four ints"),
        (set_attribute("activations", [5]), "use a newer edgesoftmax"),
        (set_attribute("activations", [0, 0]), "an int for each layer"),
        (set_attribute("version", 4), "use a newer edgesoftmax"),
        (lambda graph: graph.node[0].output.append("more"), "an output for each layer"),
    ],
)
def test_a_damaged_operator_is_an_error_when_the_session_is_made(in_int8, damage, message):
    b, x = start()
    target, _ = in_int8(b.model(b.Add(b.MatMul(x, matrix()), normal(N))), b.feeds)
    damage(target.graph)
    with pytest.raises(Exception, match=f"edgesoftmax: EdgeLinear: .*{message}"):
        session(target)


def test_damaged_weights_around_a_branch_are_an_error_too(in_int8):
    model, feeds = merged_decoder()
    target, _ = in_int8(model, feeds)
    (packed,) = (each for each in target.graph.initializer if each.raw_data.startswith(b"ESWEIGHT"))
    packed.raw_data = packed.raw_data[:-64]
    packed.dims[0] -= 64
    with pytest.raises(Exception, match="weights are damaged"):
        started = session(target)
        assert onnxruntime.__version__ < "1.32", "it shows a branch the constants around it"
        started.run(None, feeds)


def test_inputs_that_do_not_fit_are_errors_of_the_run(in_int8):
    b = Builder()
    x, residual = b.input(normal(2, K), [None, None]), b.input(normal(2, N), [None, N])
    target, _ = in_int8(b.model(b.Add(b.MatMul(x, matrix()), residual)), b.feeds)
    for changes, message in [({x: normal(2, K - 1)}, "last axis"), ({residual: normal(3, N)}, "residual does not fit")]:
        with pytest.raises(Exception, match=message):
            run(target, {**b.feeds, **changes})
