"""Attention chains, and near misses, in the real interpreter."""

import inspect
import re

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.interpreter import describe_interpreter, import_interpreter
from tests.support.skips import skip_unavailable
from tests.tflite.chains import TANH, Model, block, random_chain
from tests.tflite.layers import Layers, transformer
from tests.tflite.support import interpreter, invoke
from tests.tflite.test_delegate import counting


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def assert_exact(result, m, y, message=""):
    """But for an int8 result's own rounding, and at most half a step of v, which is the last input."""
    bound = 0.51 * (y.info.scale + m.feeds[-1].scale) if y.info.scale else 5e-5
    result = (result.astype(int) - y.info.zero_point) * y.info.scale if y.info.scale else result
    assert result.shape == y.value.shape, message
    np.testing.assert_allclose(result, np.where(np.isinf(y.value), np.nan, y.value), 0, bound, err_msg=message)


KINDS = {
    "float32": ("float32", False, False),
    "int8": ("int8", False, False),
    "float32 with clips": ("float32", True, False),
    "int8 with clips": ("int8", True, False),
    "infinities": ("float32", False, True),
    "infinities with clips": ("float32", True, True),
}


@np.errstate(all="ignore")
@pytest.mark.parametrize("seeds", [120, pytest.param(4000, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", KINDS)
def test_random_chains_are_fused_and_right(kind, seeds, decided):
    left = 0
    for seed in range(seeds):
        m, y = random_chain(seed, *KINDS[kind])
        with counting(run=1, taken=1):
            (result,), decisions = decided(m, y, all_nodes=True)
        if decisions.startswith("fused"):
            assert_exact(result, m, y, f"seed {seed}")
        else:
            assert re.match("not fused: its scores (can saturate between|saturate to a single)", decisions), seed
            left += 1
    assert left <= (0 if kind in ("float32", "infinities") else seeds / 6)


@np.errstate(all="ignore")
@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_a_run_keeps_nothing_of_the_values_before_it(kind):
    for seed in range(120):
        m, y = random_chain(seed, *KINDS[kind])
        used, fresh = (interpreter(m.serialize(y), {"all_nodes": True}) for _ in range(2))
        invoke(used, *(np.flip(x.data if isinstance(x, es.QTensor) else x).copy() for x in m.feeds))
        np.testing.assert_array_equal(invoke(used, *m.feeds), invoke(fresh, *m.feeds), f"seed {seed}")


def test_a_dynamic_input_changes_a_chains_shape_at_each_invoke(capfd):
    graph, x = builder.ModelBuilder(), normal(96).astype("f")
    flat, shape = graph.input(es.TensorInfo((96,), "float32")), graph.input(es.TensorInfo((3,), "int32"))
    rows, scores = es.TensorInfo((None, None, 8), "float32"), es.TensorInfo((None, None, None), "float32")
    q = graph.node(builder.RESHAPE, [flat, shape], rows)
    weights = graph.softmax(graph.node(builder.BATCH_MATMUL, [q, q], scores, [False, True]), scores)
    y = graph.node(builder.BATCH_MATMUL, [weights, q], rows, [False, False])
    ours = interpreter(graph.serialize([y]), {"all_nodes": True, "verbose": 1})
    assert "fused: nodes" in capfd.readouterr().err
    for heads in 2, 2, 3, 12, 1, 2:
        q = x.reshape(heads, -1, 8)
        with counting(run=1):
            (result,) = invoke(ours, x, np.int32(q.shape))
        np.testing.assert_allclose(result, es.attention(q, q, q, beta=1, backend="reference"), atol=1e-5)


@np.errstate(all="ignore")
@pytest.mark.parametrize("kind", ["float32", "float32 with clips"])
def test_the_oracle_agrees_with_the_interpreter_alone(kind):
    if not describe_interpreter().startswith("ai-edge-litert"):
        skip_unavailable(
            "LiteRT, since tflite-runtime's own BATCH_MATMUL and SELECT_V2 broadcast some of these wrongly"
        )
    for seed in range(60):
        m, y = random_chain(seed, *KINDS[kind])
        (result,) = invoke(interpreter(m.serialize(y), resolver="BUILTIN_REF"), *m.feeds)
        np.testing.assert_allclose(result, y.value, 0, 5e-5, err_msg=f"seed {seed}")


def test_a_block_through_resizing_and_threads():
    m, y = block()
    model = m.serialize(y)
    ours, threaded, alone = (
        interpreter(model, {}),
        interpreter(model, {}, num_threads=2),
        interpreter(model, resolver="BUILTIN_REF"),
    )
    for tokens in 20, 1, 500, 33:
        x = normal(1, tokens, 16).astype("f")
        with counting(run=1):
            (result,) = invoke(ours, x)
        np.testing.assert_allclose(result, invoke(alone, x)[0], atol=2e-5)
        np.testing.assert_allclose(result, invoke(threaded, x)[0], atol=2e-6)


def test_a_block_that_starts_too_small_to_fuse_can_grow_and_shrink():
    m, y = block(tokens=4)
    ours, alone = interpreter(m.serialize(y), {}), interpreter(m.serialize(y), resolver="BUILTIN_REF")
    for tokens in 200, 201, 3, 4:
        x = normal(1, tokens, 16).astype("f")
        np.testing.assert_allclose(invoke(ours, x), invoke(alone, x), atol=2e-5)


def test_a_fused_int8_block_is_closer_to_the_truth(decided):
    m, y = block("int8", 300)
    results = [decided(m, y, fuse=fuse)[0][0] for fuse in (True, False)]
    fused, apart = (abs((result.astype(int) - 7) * y.info.scale - y.value).mean() for result in results)
    assert fused < apart / 1.5


def test_the_tflite_mode_fuses_only_floats(decided):
    m, y = block("int8")
    assert decided(m, y, mode="tflite")[1] == "not fused: mode=tflite keeps the integers of every node / taken"
    ours, alone = (interpreter(m.serialize(y), options, "BUILTIN_REF") for options in ({"mode": "tflite"}, None))
    np.testing.assert_array_equal(invoke(ours, *m.feeds), invoke(alone, *m.feeds))
    assert decided(*block(), mode="tflite")[1].startswith("fused")


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"fuse": False}, "not fused: the option fuse is off / declined: XNNPACK runs it"),
        ({"fuse": False, "all_nodes": True}, "not fused: the option fuse is off / taken"),
        ({"skip_float": True, "all_nodes": True}, "declined: skip_float is set"),
    ],
)
def test_the_options(options, expected, decided):
    m, y = block()
    (result,), decisions = decided(m, y, **options)
    assert decisions.startswith(expected)
    np.testing.assert_allclose(result, y.value, atol=2e-5)


def test_which_float_softmaxes_are_left_to_xnnpack(decided):
    def decision(ending, beta=1.0):
        m = Model()
        x = m.matmul(m.input(normal(30, 8)), m.constant(normal(8, 8)))
        return decided(m, ending(m, m.softmax(m.node(TANH, [x], np.tanh(x.value)), beta)))[1].rpartition(" / ")[2]

    def product(m, x):
        return m.matmul(m.arithmetic("add", x, x), m.constant(normal(8, 8)))

    assert decision(lambda m, x: x) == decision(lambda m, x: m.reshape(x, [-1])) == decision(product, 0.5) == "taken"
    assert decision(product).startswith("declined: XNNPACK")


def test_values_that_are_computed_between_the_products_do_not_cut_the_chain(decided):
    m = Model()
    q, k, v = (m.input(normal(2, 30, 8, seed=seed)) for seed in range(3))
    weights = m.softmax(m.matmul(q, k, (False, True)))
    first = m.matmul(weights, m.node(TANH, [v], np.tanh(v.value)))
    scores = m.matmul(q, k, (False, True))  # this chain's values wait for the first, and for the interpreter
    y = m.matmul(m.softmax(scores), m.node(TANH, [first], np.tanh(first.value)))
    z = m.softmax(m.matmul(m.softmax(m.matmul(y, k, (False, True))), v))  # and these share a partition
    (result,), decisions = decided(m, z, all_nodes=True)
    assert decisions.count("fused: nodes") == 3 and decisions.endswith("taken")
    np.testing.assert_allclose(result, z.value, atol=2e-6)


def _many_chains(count):
    """Each chain's values are computed in the middle of it. Every other result is an output."""
    m = Model()
    results = [x := m.input(normal(4, 4))]
    for _ in range(count):
        weights = m.softmax(m.matmul(results[-1], x))
        results.append(m.matmul(weights, _tanh(m, x)))
    return m, results[::-2]


def test_many_chains_in_one_partition(decided):
    m, outputs = _many_chains(41)
    with counting(run=41, taken=41):
        results, decisions = decided(m, *outputs, all_nodes=True)
    assert decisions.count("fused: nodes") == 41
    np.testing.assert_allclose(results, [output.value for output in outputs], atol=2e-5)


def test_an_interpreter_that_may_not_reorder_nodes_leaves_each_scattered_chain(capfd):
    if "experimental_disable_delegate_clustering" not in inspect.signature(import_interpreter().Interpreter).parameters:
        skip_unavailable("an interpreter that can be told not to reorder nodes")
    m, outputs = _many_chains(3)
    options = {"verbose": 1, "all_nodes": 1}
    loaded = interpreter(m.serialize(*outputs), options, experimental_disable_delegate_clustering=True)
    np.testing.assert_allclose(invoke(loaded, *m.feeds), [output.value for output in outputs], atol=2e-5)
    assert capfd.readouterr().err.count("would not keep its nodes together") == 3


def test_an_operand_that_is_also_an_output_is_still_written(decided):
    m = Model()
    q, k, v = (m.transpose(m.input(normal(30, 2, 8, seed=seed)), [1, 0, 2]) for seed in range(3))
    product = m.matmul(m.softmax(m.matmul(q, k, (False, True))), v)
    outputs = k, product, m.transpose(product, [1, 0, 2])
    results, decisions = decided(m, *outputs, all_nodes=True)
    assert decisions == "fused: nodes 0 2 3 4 5 / taken"
    for result, output in zip(results, outputs):
        np.testing.assert_allclose(result, output.value, atol=2e-6)


@pytest.mark.parametrize("fill", [-1e4, -1e9, -3e38])
def test_a_row_that_is_filled_with_a_finite_constant_stays_uniform(fill, decided):
    m = Model()
    q, k, v = (m.input(normal(2, 70, 8, seed=seed) * 3) for seed in range(3))
    scores = m.select(m.input(np.tri(70, 70, -1, bool)), m.matmul(q, k, (False, True)), m.constant(fill))
    y = m.matmul(m.softmax(scores), v)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    np.testing.assert_allclose(result, y.value, atol=2e-4)


def _weights_out(m, s, v):
    weights = m.softmax(s)
    return m.matmul(weights, v), weights


def _clashing(m, s, v):
    return [
        m.matmul(
            m.reshape(
                m.softmax(m.arithmetic("add", m.reshape(s, [3, 2, 20, 24]), m.input(normal(2, 1, 1)))), [2, 3, 20, 24]
            ),
            v,
        )
    ]


def _tanh(m, x):
    return m.node(TANH, [x], np.tanh(x.value))


def _clipped_between_addends(m, s, v):
    bias = m.input(normal(24))
    return [m.matmul(m.softmax(m.arithmetic("add", m.arithmetic("add", s, bias, activation=1), bias)), v)]


NEAR_MISSES = {
    "reads its weights": _weights_out,
    "reads its scores": lambda m, s, v: [m.matmul(m.softmax(m.arithmetic("add", s, s)), v)],
    "do not come from": lambda m, s, v: [m.matmul(m.softmax(m.node(TANH, [s], np.tanh(s.value))), v)],
    "through scales": lambda m, s, v: [m.matmul(m.softmax(m.arithmetic("mul", s, m.constant(normal(24)))), v)],
    "between two masks": _clipped_between_addends,
    "a single value": lambda m, s, v: [
        m.matmul(m.softmax(m.arithmetic("mul", m.arithmetic("mul", s, m.constant(2), 1), m.constant(-2), 1)), v)
    ],
    "a beta of 0": lambda m, s, v: [m.matmul(m.softmax(s, 0.0), v)],
    "its scores do not": lambda m, s, v: [m.matmul(_tanh(m, m.softmax(_tanh(m, s))), v)],
    "reshapes alone": lambda m, s, v: [m.matmul(m.softmax(m.arithmetic("sub", m.input(normal(24)), s)), v)],
    "go straight": lambda m, s, v: [m.matmul(m.softmax(s), m.input(normal(20, 5)), (True, False))],
    "keep their rows": lambda m, s, v: [m.matmul(m.reshape(m.softmax(m.reshape(s, [6, -1])), [2, 3, 20, 24]), v)],
    "their rows between": lambda m, s, v: [
        m.matmul(m.softmax(m.arithmetic("add", s, m.input(normal(2, 1, 1, 1, 1)))), v)
    ],
    "share no axes": _clashing,
    "from 1 to 512": lambda m, s, v: [m.matmul(m.softmax(s), m.input(normal(2, 3, 24, 513)))],
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_a_near_miss_is_not_fused_and_says_why(reason, decided):
    m = Model()
    q, k, v = (m.input(normal(2, 3, tokens, 8, seed=seed)) for seed, tokens in enumerate((20, 24, 24)))
    outputs = NEAR_MISSES[reason](m, m.matmul(q, k, (False, True)), v)
    results, decisions = decided(m, *outputs, all_nodes=True)
    assert decisions.startswith("not fused") and reason in decisions
    for result, output in zip(results, outputs):
        np.testing.assert_allclose(result, output.value, atol=2e-5)


def test_one_query_over_a_transposed_cache_is_fused_only_on_request(decided):
    m = Model()
    y = m.matmul(m.softmax(m.matmul(m.input(normal(2, 1, 8)), m.input(normal(2, 8, 200)))), m.input(normal(2, 200, 8)))
    assert "too few queries" in decided(m, y)[1] and decided(m, y, all_nodes=True)[1].startswith("fused")


@pytest.mark.parametrize(
    "queries, keys, depth, batch, reason",
    [
        (1, None, 256, 1, "too few queries"),
        (None, 200, 256, 1, "fused: nodes"),
        (None, 20, 256, 1, "too small"),
        (None, None, 256, 1, "fused: nodes"),
        (None, None, 248, 1, "too small"),
        (20, 20, 8, None, "may grow past its scores"),
    ],
)
def test_sizes_that_the_model_lets_vary_are_judged_by_their_worst_case(queries, keys, depth, batch, reason, capfd):
    graph = builder.ModelBuilder()
    shapes = (1, queries, depth), (1, depth, keys), (batch, keys, depth), (1, queries, keys), (batch, queries, depth)
    *inputs, scores, result = (es.TensorInfo(shape, "float32") for shape in shapes)
    q, k, v = map(graph.input, inputs)
    weights = graph.softmax(graph.node(builder.BATCH_MATMUL, [q, k], scores, [False, False]), scores)
    interpreter(
        graph.serialize([graph.node(builder.BATCH_MATMUL, [weights, v], result, [False, False])]), {"verbose": 1}
    )
    assert reason in capfd.readouterr().err


@pytest.mark.parametrize(
    "dtype, tokens, depth, bias, reason",
    [
        ("float32", 20, 32, None, "not fused: it is too small"),
        ("float32", 64, 32, None, "fused"),
        ("int8", 8, 32, None, "not fused: it is too small"),
        ("int8", 32, 32, None, "fused"),
        ("float32", 64, 32, (4, 64, 64), "not fused: it has a bias for each score"),
        ("float32", 64, 32, (1, 64, 64), "not fused: it has a bias for each score"),
        ("float32", 64, 32, (1, 1, 64), "fused"),
        ("float32", 64, 64, (4, 64, 64), "not fused: it has a bias for each score"),
        ("float32", 870, 1, (870, 870), "fused"),
    ],
)
def test_a_chain_that_would_not_gain_is_left(dtype, tokens, depth, bias, reason, decided):
    m = Model(dtype)
    q, k, v = (m.input(normal(4, tokens, depth, seed=seed)) for seed in range(3))
    scores = m.matmul(q, k, (False, True))
    y = m.matmul(m.softmax(m.arithmetic("add", scores, m.constant(normal(*bias))) if bias else scores), v)
    assert decided(m, y)[1].startswith(reason)


@pytest.mark.parametrize(
    "dtype, heads, queries, keys, fused",
    [
        ("float32", 4, 200, 200, False),
        ("float32", 4, 250, 250, True),
        ("float32", 3, 400, 400, False),
        ("float32", 3, 1000, 1000, True),
        ("float32", 3, 1, 400, True),
        ("int8", 1, 200, 200, True),
    ],
)
def test_a_float_chain_needs_more_work_with_threads(dtype, heads, queries, keys, fused, decided):
    m = Model(dtype)
    q, k, v = (m.input(normal(heads, tokens, 32, seed=seed)) for seed, tokens in enumerate((queries, keys, keys)))
    y = m.matmul(m.softmax(m.matmul(q, k, (False, True))), v)
    assert decided(m, y)[1].startswith("fused")
    assert decided(m, y, threads=2)[1].startswith("fused" if fused else "not fused: it is too small to share")


CAUSAL = np.tri(64, dtype=bool)
MASKINGS = {
    "causal, with a bias in it": lambda m, s: m.add(s, normal(4, 64, 64) - 1e4 * ~CAUSAL),
    "padding": lambda m, s: m.add(s, np.tile(-1e4 * (np.arange(64) > 60), (64, 1))),
    "an input": lambda m, s: m.add(s, m.input(normal(64, 64))),
    "after a bias": lambda m, s: m.select(m.constant(CAUSAL), m.add(s, normal(64, 64)), m.constant(-1e9)),
}


@pytest.mark.parametrize("name", MASKINGS)
def test_a_chain_with_what_may_be_a_mask_is_fused(name, decided):
    m = Layers()
    q, k, v = (m.input(normal(4, 64, 32, seed=seed)) for seed in range(3))
    y = m.matmul(m.softmax(MASKINGS[name](m, m.matmul(q, k, (False, True)))), v)
    assert decided(m, y)[1].startswith("fused")


@pytest.mark.parametrize("tokens, reason", [(60, "not fused: it is too small"), (64, "fused")])
def test_a_float_chain_needs_half_as_many_keys_as_its_block_is_wide(tokens, reason, decided):
    assert decided(*transformer(tokens))[1].startswith(reason)


def test_a_softmax_behind_a_layer_without_a_bias(decided):
    """That layer's last input is the index -1, which a sanitizer sees us follow."""
    m = Layers()
    y = m.softmax(m.dense(m.input(normal(3, 8)), 5, bias=False))
    (result,), decisions = decided(m, y)
    assert decisions == "taken"
    np.testing.assert_allclose(result, y.value, atol=2e-6)


def test_a_size_that_breaks_a_fused_chain_is_an_error_with_the_remedy():
    m = Model()
    q, k, v = (m.input(normal(4, 8, seed=seed)) for seed in range(3))
    loaded = interpreter(m.serialize(m.matmul(m.softmax(m.matmul(q, k, (False, True))), v)), {"all_nodes": 1})
    loaded.resize_tensor_input(k.index, (5, 8))
    with pytest.raises(RuntimeError, match=r"do not fit each other.*fuse=false"):
        loaded.allocate_tensors()


def test_explain_and_accelerate_say_what_was_fused_and_why_not(load, tmp_path):
    m, y = block()
    lines = load(m.serialize(y)).explain().splitlines()[3:]
    assert lines == [
        "node 9 SOFTMAX, float32 to float32: edgesoftmax",
        "  one attention runs nodes 1, 2, 3, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 16, 17",
        "the interpreter runs 4 BATCH_MATMUL",
    ]
    m = Model()
    outputs = _weights_out(m, m.matmul(m.input(normal(4, 8)), m.input(normal(8, 4))), m.input(normal(4, 8)))
    explanation = load(m.serialize(*outputs)).explain()
    assert "the interpreter; XNNPACK runs it" in explanation and "not fused, since something else reads" in explanation
    (tmp_path / "block.tflite").write_bytes(m.serialize(*outputs))
    assert "something else reads its weights" in es.accelerate(tmp_path / "block.tflite").left[0].detail


def test_float16_constants_reach_a_chain_through_dequantize(decided):
    m = Model()
    q, k, v = (m.input(normal(20, 8, seed=seed)) for seed in range(3))
    index = m.graph.node(builder.DEQUANTIZE, [m.graph.constant(np.float16(0.25))], es.TensorInfo((), "float32"))
    y = m.matmul(m.softmax(m.arithmetic("mul", m.matmul(q, k, (False, True)), q._replace(index=index, value=0.25))), v)
    (result,), decisions = decided(m, y, all_nodes=True)
    assert decisions.startswith("fused")
    np.testing.assert_allclose(result, y.value, atol=2e-6)
