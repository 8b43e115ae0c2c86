"""Random chains and near misses, in the real ONNX Runtime before and after rewriting."""

import itertools
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import edgesoftmax as es

from .support import Builder, accelerated, assert_same_meaning, normal, operators, qkv, run

FILLS = [-1e4, -1e9, float(np.finfo(np.float32).min), -3.0]


def random_chain(seed, quantized=False, rounds=True):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    b = Builder(pick(11, 13, 17), rounds)
    batch, shared, sharing = pick(1, 2), pick(1, 3), pick(1, 1, 2)
    queries, keys, depth, value_depth = pick(1, 3, 17, 200), pick(1, 9, 70, 127), pick(4, 16, 33), pick(5, 16)
    heads, dynamic, zero = shared * sharing, pick(False, True), pick(np.int8(-5), np.uint8(120))

    def inner(x, scale):
        return b.inner_pair(x, scale, zero) if quantized else x

    def operand(count, tokens, size, name, swapped=False):
        """(batch, heads, tokens, size), or with its last axes swapped."""
        order = pick([0, 1, 2, 3], [0, 2, 1, 3], [2, 0, 1, 3], [0, 1, 3, 2])
        sizes, declared = [batch, count, tokens, size], ["batch", count, name, size]
        x = b.input(
            random.normal(size=np.take(sizes, order)).astype("f"), [declared[i] for i in order] if dynamic else None
        )
        x = b.Transpose(x, perm=np.argsort(order).tolist())
        x = b.rounded(x, 0.03, zero) if quantized else x
        if count != heads:
            parts = [b.Gather(b.Shape(x), [axis]) for axis in range(4)]
            x = b.Unsqueeze(x, [2]) if b.opset >= 13 else b.Unsqueeze(x, axes=[2])
            x = b.Expand(x, b.Concat(*parts[:2], [sharing], *parts[2:], axis=0))
            x = b.Reshape(x, b.Concat(parts[0], [heads], *parts[2:], axis=0))
        x = b.Transpose(x, perm=[0, 1, 3, 2]) if swapped else x
        return b.Mul(*pick((x, 0.7), (0.7, x))) if name != "values" and not quantized and pick(0, 1) else x

    def addend(draw):
        shape = [pick(1, size) for size in (batch, heads, queries, keys)][pick(0, 0, 2) :]
        return b.input(draw(size=shape))

    q, k = operand(heads, queries, depth, "queries"), operand(shared, keys, depth, "keys", swapped=True)
    v = operand(shared, keys, value_depth, "values")
    scores = inner(b.MatMul(q, k), pick(0.3, 0.02))
    for _ in range(pick(0, 1, 2, 4)):
        step = pick("Div", "Mul", "Add", "Sub", "fill", "keep", "Cast")
        if step in ("Div", "Mul"):
            scores = getattr(b, step)(scores, 4.0 if step == "Div" else 0.6)
        elif step in ("Add", "Sub"):
            other = addend(lambda size: random.normal(size=size).astype("f"))
            scores = getattr(b, step)(*pick((scores, other), (other, scores) if step == "Add" else (scores, other)))
        elif step == "Cast":
            scores = b.Cast(scores, to=TensorProto.FLOAT)
        else:
            condition, fill = addend(lambda size: random.random(size) < 0.5), pick(*FILLS[2:])
            scores = b.Where(condition, fill, scores) if step == "fill" else b.Where(condition, scores, fill)
    scores = inner(scores, pick(0.2, 0.01))
    if pick(0, 1):
        weights = b.Reshape(b.Softmax(b.Flatten(scores, axis=3), axis=-1), b.Shape(scores))
    else:
        weights = b.Softmax(scores, axis=pick(3, -1))
    if pick(0, 1):
        weights = b.Where(b.IsNaN(weights), 0.0, weights)
    y = b.MatMul(inner(weights, pick(1 / 128, 1 / 200, 1 / 260)), v)
    return b.model(b.Transpose(y, perm=pick([0, 2, 1, 3], [0, 1, 3, 2])) if pick(0, 1) else y), b.feeds


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_float_chains_are_fused_and_keep_their_meaning(first, tmp_path):
    for seed in range(first, first + 50):
        target, report = assert_same_meaning(*random_chain(seed), tmp_path)
        stays = [outcome.detail for outcome in report.left]
        assert len(report.fused) == 1 or "too few queries" in stays[0], (seed, report)
        assert stays or not {"MatMul", "Softmax", "Expand"} & set(operators(target)), seed


def test_random_quantized_chains_equal_the_same_chain_without_its_inner_roundings(tmp_path):
    for seed in range(80):
        truth, _ = random_chain(seed, quantized=True, rounds=False)
        _, report = assert_same_meaning(*random_chain(seed, quantized=True), tmp_path, truth, 0.003)
        assert "int8 attention" in report.fused[0].detail, (seed, report)


@pytest.mark.parametrize("queries", [2, 60])
@pytest.mark.parametrize("fill", FILLS)
def test_a_row_that_is_filled_with_a_finite_constant_stays_uniform(fill, queries, tmp_path):
    b, hidden = Builder(), np.tri(queries, 100, -1, bool)[:, ::-1] == 0
    q, k, v = qkv(b, queries, keys=100)
    model = b.model(b.MatMul(b.Softmax(b.Where(b.input(hidden), fill, b.Mul(b.MatMul(q, k), 20.0))), v))
    target, report = assert_same_meaning(model, b.feeds, tmp_path)
    assert report.fused[0].detail == "float32 attention with a mask"
    np.testing.assert_allclose(run(target, b.feeds)[0][:, :, 0], b.feeds[v].mean(2), atol=1e-6)


def test_the_lowest_float_as_an_addend_hides_padding_and_leaves_a_padded_row_uniform(tmp_path):
    b, kept = Builder(), np.arange(200) < np.array([70, 0]).reshape(2, 1, 1, 1)
    q, k, v = qkv(b, 60, 200)
    model = b.model(b.MatMul(b.Softmax(b.Add(b.MatMul(q, k), b.input(np.where(kept, 0, FILLS[2]).astype("f")))), v))
    target, _ = assert_same_meaning(model, b.feeds, tmp_path)
    b.feeds[v][0, 0, 150, 0] = b.feeds[k][0, 1, 0, 150] = np.nan  # a finite addend does not hide a NaN
    np.testing.assert_array_equal(np.isnan(run(target, b.feeds)[0]), np.isnan(run(model, b.feeds)[0]))


def test_pytorchs_guard_gives_a_query_without_keys_zero(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    weights = b.Softmax(b.Add(b.MatMul(q, k), b.Where(b.input(np.tri(20, 24, -1, bool)), 0.0, -np.inf)))
    target, report = assert_same_meaning(
        b.model(b.MatMul(b.Where(b.IsNaN(weights), 0.0, weights), v)), b.feeds, tmp_path
    )
    assert len(report.fused) == 1 and not run(target, b.feeds)[0][:, :, 0].any()


def test_a_mask_that_is_expanded_to_the_shape_of_the_scores(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    scores = b.MatMul(q, k)
    hidden = b.Cast(b.Expand(b.input(normal(2, 1, 1, 24) > 0), b.Shape(scores)), to=TensorProto.BOOL)
    target, _ = assert_same_meaning(b.model(b.MatMul(b.Softmax(b.Where(hidden, -1e9, scores)), v)), b.feeds, tmp_path)
    assert "EdgeAttention" in operators(target) and "Expand" not in operators(target)


def _cut_by_shape(b, scores):
    """GPT-2's causal mask."""
    queries, keys = b.Gather(b.Shape(scores), [-2]), b.Shape(scores, start=3)
    rows = b.Slice(np.tri(40, dtype=bool)[None, None], b.Sub(keys, queries), keys, [2])
    return b.Where(b.Slice(rows, [0], keys, [3]), scores, -1e4)


@pytest.mark.parametrize("batches", [(2, 2), (1, 2), (2, 1)])
def test_a_mask_that_is_cut_to_the_shape_of_the_scores(batches, tmp_path):
    b = Builder()
    q, k = (b.input(normal(n, tokens, 3, 8), [None, None, 3, 8]) for n, tokens in zip(batches, (5, 24)))
    q, k, v = (b.Transpose(x, perm=order) for x, order in ((q, [0, 2, 1, 3]), (k, [0, 2, 3, 1]), (k, [0, 2, 1, 3])))
    scores = b.Div(b.MatMul(q, k), 3.0)
    model = b.model(b.MatMul(b.Softmax(_cut_by_shape(b, scores)), v), b.Shape(scores))
    target, report = assert_same_meaning(model, b.feeds, tmp_path)
    assert report.fused and "Transpose" not in operators(target)


def _masked_rows_cleared(b, weights, bias, axis=-1, fill=-np.inf):
    return b.Where(b.Equal(b.ReduceMax(bias, axes=[axis]), fill), b.CastLike(0.0, weights), weights)


def test_the_guard_in_the_definition_of_onnxs_attention_gives_a_query_without_keys_zero(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    bias = b.input(np.where(np.tri(20, 24, -1, bool), normal(20, 24), np.float32(-np.inf)))
    b.feeds[q][0, 0, 5, 0] = np.nan  # the guard leaves this row's NaN
    weights = _masked_rows_cleared(b, b.Softmax(b.Add(b.MatMul(q, k), bias)), bias)
    target, _ = assert_same_meaning(b.model(b.MatMul(weights, v)), b.feeds, tmp_path)
    assert operators(target) == ["EdgeAttention"] and not run(target, b.feeds)[0][:, :, 0].any()


@pytest.mark.parametrize("swaps", list(itertools.product([0, 1], repeat=3)))
def test_the_runtimes_fused_products(swaps, tmp_path):
    b, fused = Builder(), {"domain": "com.microsoft"}
    shapes = (2, 20, 8), (2, 8, 24), (2, 24, 5)
    q, k, v = (b.input(normal(*shape).swapaxes(1, 1 + swap).copy()) for shape, swap in zip(shapes, swaps))
    scores = b.FusedMatMul(q, k, alpha=0.3, transA=swaps[0], transB=swaps[1], **fused)
    model = b.model(b.FusedMatMul(b.Softmax(scores), v, transB=swaps[2], **fused))
    assert operators(assert_same_meaning(model, b.feeds, tmp_path)[0]) == ["EdgeAttention"]


@pytest.mark.parametrize("opset, inputs", [(11, []), (17, [0.5]), (17, [0.5, np.array(False)])])
def test_a_dropout_that_drops_nothing(opset, inputs, tmp_path):
    b = Builder(opset)
    q, k, v = qkv(b)
    model = b.model(b.MatMul(b.Dropout(b.Softmax(b.Dropout(b.MatMul(q, k), *inputs), axis=3), *inputs), v))
    assert operators(assert_same_meaning(model, b.feeds, tmp_path)[0]) == ["EdgeAttention"]


@pytest.mark.parametrize("scale", [0.3, -2.0])
@pytest.mark.parametrize("op, shape", [("Mul", ()), ("Div", (1, 1))])
def test_a_scale_that_is_an_input(op, shape, scale, tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    scores = b.Where(b.input(normal(20, 24) > 0), b.Add(b.MatMul(q, k), b.input(normal(24))), -3.0)
    scores = b.Clip(getattr(b, op)(scores, b.input(np.full(shape, scale, "f"))), -2.0, 2.0)
    assert assert_same_meaning(b.model(b.MatMul(b.Softmax(scores), v)), b.feeds, tmp_path)[1].fused


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (4, 6), (6, 3), (6,)],
        [(2, 1, 5, 4), (3, 4, 6), (6, 3), (1,)],
        [(5, 4), (4, 6), (2, 3, 6, 3), (5, 1)],
        [(1, 4), (4, 1), (6, 3), (2, 7, 5, 6)],
        [(3, 0, 4), (3, 4, 6), (3, 6, 3), (6,)],
    ],
)
def test_operands_broadcast_as_they_did(shapes, tmp_path):
    b = Builder()
    q, k, v, bias = (b.input(normal(*shape)) for shape in shapes)
    _, report = assert_same_meaning(b.model(b.MatMul(b.Softmax(b.Add(b.MatMul(q, k), bias)), v)), b.feeds, tmp_path)
    assert len(report.fused) == 1


def _tiled_heads(b, x):
    """Repeats (a, b) as (a, b, a, b), where sharing would give (a, a, b, b)."""
    return b.Reshape(b.Expand(b.Unsqueeze(x, [1]), [2, 2, 2, 24, 8]), [2, 4, 24, 8])


def test_heads_that_are_tiled_are_not_taken_for_shared_ones(tmp_path):
    b = Builder()
    q, k, v = b.input(normal(2, 4, 20, 8)), *(_tiled_heads(b, b.input(normal(2, 2, 24, 8, seed=i))) for i in (1, 2))
    model = b.model(b.MatMul(b.Softmax(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2]))), v))
    target, _ = assert_same_meaning(model, b.feeds, tmp_path)
    assert operators(target).count("Expand") == 2 and "EdgeAttention" in operators(target)


def _read_twice(b, s, v):
    weights = b.Softmax(s)
    return b.MatMul(weights, v), b.ReduceMax(weights)


def _read_in_a_branch(b, s, v):
    weights = b.Softmax(s)
    result = [helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)]
    branch = helper.make_graph([helper.make_node("Neg", [weights], ["inner"])], "branch", [], result)
    return b.MatMul(weights, v), b.If(np.array(True), then_branch=branch, else_branch=branch)


def _guarded(b, s, v, scale=None, other=False, **guard):
    bias = b.input(normal(20, 24))
    scores = b.Mul(b.Add(s, bias), scale) if scale else b.Add(s, bias)
    return [b.MatMul(_masked_rows_cleared(b, b.Softmax(scores), b.Neg(bias) if other else bias, **guard), v)]


def _shape_and_more_read(b, s, v):
    weights = b.Softmax(_cut_by_shape(b, s))
    return b.MatMul(weights, v), b.Neg(weights)


def _dropouts_mask_read(b, s, v):
    y = b.MatMul(b.Dropout(b.Softmax(s)), v)
    b.nodes[-2].output.append("kept")
    return y, "kept"


NEAR_MISSES = {
    "more than that mask": lambda b, s, v: _guarded(b, s, v, scale=-1.0),
    "masked rows, but": lambda b, s, v: _guarded(b, s, v, other=True),
    "its weights do not": lambda b, s, v: _guarded(b, s, v, axis=0),
    "do not go straight": lambda b, s, v: _guarded(b, s, v, fill=0.0),
    "not go straight into": lambda b, s, v: [b.MatMul(b.Dropout(b.Softmax(s), 0.5, np.array(True)), v)],
    "which attention never": _dropouts_mask_read,
    "also reads Softmax": _shape_and_more_read,
    "scale is not a constant": lambda b, s, v: [b.MatMul(b.Softmax(b.Mul(b.Relu(s), b.input(normal(1)))), v)],
    "scales or transposes": lambda b, s, v: [b.FusedMatMul(b.Softmax(s), v, alpha=2.0, domain="com.microsoft")],
    "also reads": _read_twice,
    "If": _read_in_a_branch,
    "the model needs": lambda b, s, v: (b.MatMul(b.Softmax(s), v), s),
    "last axis": lambda b, s, v: [b.MatMul(b.Softmax(s, axis=2), v)],
    "do not come from": lambda b, s, v: [b.MatMul(b.Softmax(b.Tanh(s)), v)],
    "through scales": lambda b, s, v: [b.MatMul(b.Softmax(b.Mul(s, normal(24))), v)],
    "masks, clips and": lambda b, s, v: [b.MatMul(b.Softmax(b.Sub(normal(24), s)), v)],
    "reshapes alone": lambda b, s, v: [b.MatMul(b.Softmax(b.Div(2.0, s)), v)],
    "go straight": lambda b, s, v: [b.MatMul(b.Mul(b.Softmax(s), normal(24)), v)],
    "straight into": lambda b, s, v: [b.MatMul(b.input(normal(5, 20)), b.Softmax(s))],
    "keep their rows": lambda b, s, v: [b.MatMul(b.Reshape(b.Softmax(b.Flatten(s, axis=2)), b.Shape(s)), v)],
    "reshaped before": lambda b, s, v: [b.MatMul(b.Reshape(b.Softmax(s), [2, 1, 60, 24]), v)],
    "never stores": lambda b, s, v: [b.MatMul(b.Softmax(b.Add(s, b.Abs(s))), v)],
    "weights at 0.25": lambda b, s, v: [b.MatMul(b.rounded(b.Softmax(s), 0.25 / 255, np.uint8(0)), v)],
    "weights at 0.49": lambda b, s, v: [b.MatMul(b.rounded(b.Softmax(s), 0.01, np.int8(78)), v)],
    "weights do not go": lambda b, s, v: [b.MatMul(b.Clip(b.Softmax(s), 0.0, 0.25), v)],
    "has no clamp": lambda b, s, v: [b.MatMul(b.Softmax(b.Add(b.Relu(b.Add(s, normal(24))), normal(20, 1))), v)],
    "not a constant number": lambda b, s, v: [b.MatMul(b.Softmax(b.Clip(s, b.input(np.array(0, "f")))), v)],
    "scores equal": lambda b, s, v: [b.MatMul(b.Softmax(b.Clip(s, 2.0, 1.0)), v)],
    "more than 12 axes": lambda b, s, v: [b.MatMul(b.Softmax(s), b.input(normal(*[1] * 11, 24, 5)))],
    "at most 12 axes": lambda b, s, v: [b.MatMul(b.Softmax(b.Add(s, normal(*[1] * 12, 24))), v)],
    "Q/DQ pair": lambda b, s, v: [
        b.MatMul(b.Softmax(b.DequantizeLinear(b.QuantizeLinear(s, 0.1, np.int8(0)), 0.2)), v)
    ],
    "float32": lambda b, s, v: [b.MatMul(b.Cast(b.Softmax(b.Cast(s, to=TensorProto.DOUBLE)), to=1), v)],
    "depth is 513": lambda b, s, v: [b.MatMul(b.Softmax(s), b.input(normal(24, 513)))],
    "depth is not known": lambda b, s, v: [b.MatMul(b.Softmax(s), b.input(normal(24, 5), [24, "depth"]))],
    "two axes": lambda b, s, v: [b.MatMul(b.Softmax(s), b.input(normal(24)))],
    "out of range": lambda b, s, v: [b.MatMul(b.Softmax(b.Mul(s, 1e-35)), v)],
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_a_near_miss_is_left_alone_with_its_reason(reason, tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    model = b.model(*NEAR_MISSES[reason](b, b.MatMul(q, k), v))
    target, report = accelerated(model, tmp_path)
    assert target == model and reason in report.left[0].detail


@pytest.mark.parametrize("kind", ["bias", "mask", "alone"])
def test_a_tensor_of_13_axes_whose_rank_is_not_declared(kind, tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    x = normal(2, *[1] * 11, 24)
    tall = b.input(x > 0 if kind == "mask" else x)
    b.declared[-1].type.tensor_type.ClearField("shape")
    if kind == "alone":
        y = b.Softmax(tall)
    else:
        y = b.MatMul(
            b.Softmax(b.Add(b.MatMul(q, k), tall) if kind == "bias" else b.Where(tall, b.MatMul(q, k), -9.0)), v
        )
    _, report = assert_same_meaning(b.model(y), b.feeds, tmp_path)
    assert report.replaced if kind == "alone" else "at most 12 axes" in report.left[0].detail


def test_an_old_reshape_to_a_shape_that_only_a_run_tells_gives_a_bias_its_rank(tmp_path):
    b = Builder(11)
    q, k, v = qkv(b)
    bias = b.Reshape(b.input(normal(48)), b.input(np.array([2, 1, 1, 24])))
    _, report = assert_same_meaning(
        b.model(b.MatMul(b.Softmax(b.Add(b.MatMul(q, k), bias), axis=3), v)), b.feeds, tmp_path
    )
    assert report.fused


@pytest.mark.parametrize("declared_on", ["inputs", "value_info"])
def test_two_sizes_that_are_declared_under_one_name_may_differ(declared_on, tmp_path):
    b = Builder()
    q, k, v = b.input(normal(4, 16), ["n", 16]), b.input(normal(16, 6), [16, "n"]), b.input(normal(6, 8), ["n", 8])
    like = b.input(normal(6, 4), ["n", "n"])
    if declared_on == "value_info":
        like = b.Opaque(like, domain="local")
    weights = b.Softmax(b.Reshape(b.MatMul(q, k), b.Shape(like)))
    model = b.model(b.MatMul(b.Reshape(weights, b.Shape(b.MatMul(q, k))), v))
    model.graph.value_info.append(helper.make_tensor_value_info(like, TensorProto.FLOAT, ["n", "n"]))
    target, report = accelerated(model, tmp_path)
    assert target.graph.node == model.graph.node and "keep their rows" in report.left[0].detail


def test_nodes_out_of_order_are_fused_as_if_they_were_in_order(tmp_path):
    for seed in range(10):
        model, feeds = random_chain(seed, quantized=seed % 2)
        target, report = accelerated(model, tmp_path)
        nodes = list(model.graph.node)
        np.random.default_rng(seed).shuffle(nodes)
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        shuffled, same_report = assert_same_meaning(model, feeds, tmp_path, truth=target)
        assert same_report == report and sorted(operators(shuffled)) == sorted(operators(target))


@pytest.mark.parametrize("first", [0.5, 3.0])
def test_a_constant_that_is_defined_twice(first, tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    scores = b.Mul(b.MatMul(q, k), "twice")
    values = (onnx.numpy_helper.from_array(np.float32(each)) for each in (first, 0.5))
    earlier, later = (helper.make_node("Constant", [], ["twice"], value=value) for value in values)
    b.nodes = [earlier, *b.nodes, later]
    assert assert_same_meaning(b.model(b.MatMul(b.Softmax(scores), v)), b.feeds, tmp_path)[1].fused


def test_a_scale_that_a_run_may_replace_is_no_constant(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    model = b.model(b.MatMul(b.Softmax(b.Mul(b.MatMul(q, k), 0.5)), v))
    model.graph.input.append(helper.make_tensor_value_info("constant0", TensorProto.FLOAT, []))
    assert_same_meaning(model, {**b.feeds, "constant0": np.array(3, "f")}, tmp_path)


def test_chains_that_feed_each_other_and_share_their_operands(tmp_path):
    b, swap = Builder(), {"perm": [0, 2, 1, 3]}
    q, k, v = qkv(b, 24, 24)
    first = b.Transpose(b.MatMul(b.Softmax(b.MatMul(q, k)), v), **swap)
    second = b.MatMul(b.Softmax(b.MatMul(b.Transpose(first, **swap), k)), v)
    third = b.MatMul(b.Softmax(second), b.input(normal(8, 3)))  # its first product is the second's last
    target, report = assert_same_meaning(b.model(third), b.feeds, tmp_path)
    assert (len(report.fused), operators(target)) == (2, ["EdgeAttention", "EdgeAttention", "Softmax", "MatMul"])


def test_a_chain_in_a_branch_or_a_function(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    y = b.MatMul(b.Softmax(b.Mul(b.MatMul(q, k), 0.3)), v)
    nodes, b.nodes = b.nodes, []
    branch = helper.make_graph(nodes, "branch", [], [helper.make_tensor_value_info(y, TensorProto.FLOAT, None)])
    model = b.model(b.If(b.input(np.array(True)), then_branch=branch, else_branch=branch))
    assert len(assert_same_meaning(model, b.feeds, tmp_path)[1].fused) == 2

    b.nodes = []
    model = b.model(b.attend(q, k, v, "constant0", domain="local"))
    model.functions.append(
        helper.make_function("local", "attend", [q, k, v, "constant0"], [y], nodes, model.opset_import)
    )
    assert len(assert_same_meaning(model, b.feeds, tmp_path)[1].fused) == 1


def lines_to_rewrite_branches(count, folder):
    """The lines of Python that it takes: a cost that a busy machine does not change."""
    b = Builder()
    q, k, v = qkv(b)
    y = b.MatMul(b.Softmax(b.MatMul(q, k)), v)
    branch = helper.make_graph(b.nodes, "branch", [], [helper.make_tensor_value_info(y, TensorProto.FLOAT, None)])
    b.nodes, condition, lines = [], b.input(np.array(True)), itertools.count()
    results = [b.If(condition, then_branch=branch, else_branch=branch) for _ in range(count)]
    onnx.save(b.model(*results), folder / "branches.onnx")

    def trace(*_):
        next(lines)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        assert len(es.accelerate(folder / "branches.onnx", folder / "target.onnx").fused) == 2 * count
    finally:
        sys.settrace(earlier)
    return next(lines)


def test_the_work_on_branches_is_in_proportion_to_their_count(tmp_path):
    _, few, many = (lines_to_rewrite_branches(count, tmp_path) for count in (1, 10, 100))
    assert many < 10.2 * few


@pytest.mark.parametrize("opset", [17, 13])
def test_a_functions_default_attributes_outlive_inlining(opset, tmp_path):
    b, node = Builder(), helper.make_node("Softmax", ["x"], ["y"])
    node.attribute.append(helper.make_attribute_ref("axis", onnx.AttributeProto.INT))
    node.attribute[0].ref_attr_name = "axis"
    model = b.model(b.columns(b.input(normal(4, 5, 6)), domain="local"))
    opsets, default = [helper.make_opsetid("", opset)], [helper.make_attribute("axis", 1)]
    model.functions.append(helper.make_function("local", "columns", ["x"], ["y"], [node], opsets, None, default))
    assert len(assert_same_meaning(model, b.feeds, tmp_path)[1].left) == 1


def test_a_loops_state_may_have_the_name_of_an_outer_constant(tmp_path):
    b = Builder()
    q, k, v = qkv(b)
    scale = b.constant(0.5)
    y, doubled, going = b.MatMul(b.Softmax(b.Mul(b.MatMul(q, k), scale)), v), b.Add(scale, scale), b.Identity("going")
    value, nodes, b.nodes = helper.make_tensor_value_info, b.nodes, []
    inputs = [value("turn", TensorProto.INT64, []), value("going", TensorProto.BOOL, []), value(scale, 1, [])]
    body = helper.make_graph(
        nodes, "body", inputs, [value(going, TensorProto.BOOL, []), value(doubled, 1, []), value(y, 1, None)]
    )
    b.Loop(np.int64(3), np.array(True), scale, body=body)
    b.nodes[0].output.append("each")
    assert not assert_same_meaning(b.model("each"), b.feeds, tmp_path)[1].fused


def test_a_query_head_that_may_be_alone_still_meets_every_repeated_head(tmp_path):
    b = Builder()
    q = b.input(normal(2, 1, 20, 8), [2, "heads", 20, 8])
    k, v = (
        b.Reshape(b.Expand(b.Unsqueeze(b.input(normal(2, 2, 24, 8, seed=i)), [2]), [2, 2, 2, 24, 8]), [2, 4, 24, 8])
        for i in (1, 2)
    )
    assert_same_meaning(
        b.model(b.MatMul(b.Softmax(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2]))), v)), b.feeds, tmp_path
    )


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("zero", [None, np.int8(3), np.uint8(130)])
def test_a_softmax_alone_is_replaced(op, zero, tmp_path):
    b = Builder()
    x = b.input(normal(70, 1000) * 3)
    scale = 1 / 100 if op == "Softmax" else 1 / 6
    y = getattr(b, op)(x) if zero is None else b.rounded(getattr(b, op)(b.rounded(x, 0.1, zero)), scale, zero)
    target, report = assert_same_meaning(b.model(y), b.feeds, tmp_path, tolerance=1e-6 if zero is None else 0.011)
    assert report.replaced[0].detail == f"{'float32' if zero is None else zero.dtype} {op}"
    assert [node.domain for node in target.graph.node if node.op_type == f"Edge{op}"] == ["edgesoftmax.onnxruntime"]


def test_a_small_float_softmax_is_left(tmp_path):
    b = Builder()
    _, report = accelerated(b.model(b.Softmax(b.input(normal(1, 1000), ["batch", 1000]))), tmp_path)
    assert report.left[0].detail == "it is too small to gain"


def test_the_runtimes_own_quantized_softmax_is_replaced(tmp_path):
    b = Builder()
    x = b.input(np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8))
    y = b.QLinearSoftmax(x, 0.05, np.uint8(9), 1 / 256, np.uint8(0), axis=-1, opset=13, domain="com.microsoft")
    target, report = accelerated(b.model(y), tmp_path)
    assert report.replaced[0].detail == "uint8 Softmax"
    assert abs(run(target, b.feeds)[0].astype(int) - run(b.model(y), b.feeds)[0]).max() <= 1


@pytest.mark.parametrize("opset, axis, replaced", [(11, None, 0), (11, 1, 0), (11, 2, 1), (13, None, 1), (13, 1, 0)])
def test_the_axis_is_read_by_the_models_opset(opset, axis, replaced, tmp_path):
    b = Builder(opset)
    model = b.model(b.Softmax(b.input(normal(30, 30, 40)), **({} if axis is None else {"axis": axis})))
    assert len(assert_same_meaning(model, b.feeds, tmp_path)[1].replaced) == replaced


@pytest.mark.parametrize("is_accelerated", [False, True])
@pytest.mark.parametrize("keys, depth, is_taken", [(64, 32, True), (39, 32, False), (64, 15, False)])
def test_int8_reaches_attention_that_is_large_enough(keys, depth, is_taken, is_accelerated, tmp_path):
    b = Builder()
    q, k, v = qkv(b, 64, keys, depth)
    model = b.model(b.MatMul(b.Softmax(b.Mul(b.MatMul(q, k), 0.2)), v))
    onnx.save(accelerated(model, tmp_path)[0] if is_accelerated else model, tmp_path / "given.onnx")
    report = es.accelerate(tmp_path / "given.onnx", tmp_path / "int8.onnx", int8=True)
    (exact,), (y,) = run(model, b.feeds), run(str(tmp_path / "int8.onnx"), b.feeds)
    error = np.linalg.norm(y - exact) / np.linalg.norm(exact)
    assert (len(report.taken), len(report.kept)) == (is_taken, not is_taken)
    assert 0.001 < error < 0.02 if is_taken else error < 1e-5


def test_rewriting_twice_changes_nothing_more(tmp_path):
    once, _ = accelerated(random_chain(1)[0], tmp_path)
    twice, report = accelerated(once, tmp_path)
    assert twice == once and "already" in report.left[0].detail


def test_a_rewritten_model_passes_onnxs_checker(tmp_path):
    model, _ = random_chain(3, quantized=True)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(model.graph.output[0].name, 1, [None] * 4))
    onnx.checker.check_model(accelerated(model, tmp_path)[0])


@pytest.mark.parametrize("form", ["plain", "clipped", "filled", "along the keys", "shared"])
def test_int8_drops_the_bias_of_the_keys_only_where_the_softmax_ignores_it(form, tmp_path):
    b, perm = Builder(), [0, 1, 3, 2] if form == "along the keys" else [0, 2, 3, 1]
    shape = (1, 2, 64 * 32) if form == "along the keys" else (1, 64, 64)
    q, v = (b.input(normal(1, 2, 64, 32, seed=seed)) for seed in (1, 2))
    rows = b.Add(b.input(normal(*shape)), normal(shape[-1]) * (30 if form == "plain" else 1))
    scores = b.Mul(b.MatMul(q, b.Transpose(b.Reshape(rows, [*shape[:2], -1, 32]), perm=perm)), 0.17)
    scores = b.Clip(scores, -1.0, 1.0) if form == "clipped" else scores
    scores = b.Where(np.arange(64) < 40, scores, 0.0) if form == "filled" else scores
    model = b.model(b.MatMul(b.Softmax(scores), v), *([rows] if form == "shared" else []))
    onnx.save(model, tmp_path / "source.onnx")
    es.accelerate(tmp_path / "source.onnx", tmp_path / "target.onnx", int8=True)
    target, expected = onnx.load(tmp_path / "target.onnx"), run(model, b.feeds)[0]
    assert "EdgeAttention" in operators(target) and ("Add" in operators(target)) == (form != "plain")
    assert np.linalg.norm(run(target, b.feeds)[0] - expected) < 0.03 * np.linalg.norm(expected)
