"""ONNX's Attention and ONNX Runtime's own attention operators, in that runtime before and after rewriting."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

import edgesoftmax as es
from edgesoftmax.onnx.rewrite.attention import heads as rules
from tests.support.skips import skip_unavailable

from .support import Builder, accelerated, assert_same_meaning, normal, operators, run

MICROSOFT = {"domain": "com.microsoft"}
LOWEST = float(np.finfo(np.float32).min)
IS_RECENT = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 23)
SWAP = {"perm": [0, 2, 1, 3]}


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    """Small operators are quicker to test."""
    monkeypatch.setattr(rules, "LEAST_PRODUCTS", 0)
    monkeypatch.setattr(rules, "LEAST_PRODUCTS_UNDER_INT8", 0)


def require_opset_23():
    if not IS_RECENT:
        skip_unavailable("this ONNX Runtime has no standard Attention")


class Maker(Builder):
    """Draws a node's inputs. Sizes that are given with a name vary, or else none does."""

    def __init__(self, seed, *opsets):
        self.random = np.random.default_rng(seed)
        super().__init__(self.pick(*opsets))
        self.is_dynamic = self.pick(False, True)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def varying(self, value, *axes):
        return self.input(value, [None if self.is_dynamic and i in axes else n for i, n in enumerate(value.shape)])

    def reals(self, *shape):
        return self.random.normal(size=shape).astype("f")

    def outputs(self, count):
        """Those of the last node."""
        node = self.nodes[-1]
        node.output.extend(f"{node.name}_{position}" for position in range(1, count))
        return list(node.output)

    def padding(self, batch, queries, keys, *forms):
        form = self.pick(*forms)
        shape = {"ends": [batch], "both ends": [2 * batch], "column": [batch, 1], "keys": [batch, keys]}.get(form)
        values = self.random.integers(0, keys + 2 if "ends" in form else 3, shape or [batch, queries, keys])
        return self.varying(values.astype(np.int32), 0, 1, 2) if form else ""

    def microsoft_attributes(self, heads):
        attributes = {"num_heads": heads, "unidirectional": self.pick(0, 1), **MICROSOFT}
        # Where a query has only masked keys, the default leaves their scores few bits.
        return attributes | self.pick({}, {"scale": 0.4}) | {"mask_filter_value": self.pick(-2.0, -40.0, LOWEST)}


def random_standard(seed):
    m = Maker(seed, 23, 24)
    batch, shared, sharing, depth, value_depth = m.pick(1, 2), m.pick(1, 3), m.pick(1, 2), m.pick(8, 33), m.pick(5, 16)
    form, past, queries = m.pick("rows", "heads", "transposed"), m.pick(None, None, 0, 7), m.pick(1, 3, 70, 210)
    new = queries if past is not None else m.pick(queries, 2, 100)
    x = m.varying(m.reals(batch, queries, 4), 0, 1)
    y = x if new == queries else m.varying(m.reals(batch, new, 4), 0, 1)

    def operand(source, heads, size):
        rows = m.MatMul(source, m.reals(4, heads * size) / 2)
        if form == "rows":
            return rows
        parted = m.Transpose(m.Reshape(rows, [0, 0, heads, size]), **SWAP)
        return m.Mul(parted, 0.8) if form == "transposed" else m.Neg(parted)

    inputs = [operand(x, shared * sharing, depth), operand(y, shared, depth), operand(y, shared, value_depth)]
    shape = [m.pick(1, batch), m.pick(1, shared * sharing), queries, new + (past or 0)][m.pick(0, 1, 2) :]
    kept = (m.random.random(shape) < 0.6) & (m.random.random([*shape[:-1], 1]) < 0.8)
    mask = m.pick(None, kept, np.where(kept, m.reals(*shape), np.float32(m.pick(-np.inf, LOWEST, -9))))
    inputs.append("" if mask is None else m.varying(mask, len(shape) - 2, len(shape) - 1))
    if past is not None:
        inputs += [m.varying(m.reals(batch, shared, past, size), 0, 2) for size in (depth, value_depth)]
    attributes = {"q_num_heads": shared * sharing, "kv_num_heads": shared} if form == "rows" else {}
    m.Attention(*inputs, is_causal=m.pick(0, 1), **attributes, **m.pick({}, {"scale": 0.4}))
    result, *caches = m.outputs(3 if past is not None or m.pick(0, 0, 1) else 1)
    return m.model(m.Transpose(result, **SWAP) if form == "transposed" else result, *caches), m.feeds


def random_multi_head(seed):
    m = Maker(seed, 11, 17)
    batch, heads, depth, queries = m.pick(1, 2), m.pick(1, 3), m.pick(8, 33), m.pick(1, 3, 70)
    form, attributes = m.pick("self", "cross", "heads", "first", "cached"), m.microsoft_attributes(heads)
    new, past = m.pick(2, 90) if form in ("cross", "heads") else queries, m.pick(0, 7) * (form == "cached")
    value_depth = m.pick(depth, 5) if form in ("self", "cross") else depth
    x = m.varying(m.reals(batch, queries, 4), 0, 1)
    y = m.varying(m.reals(batch, new, 4), 0, 1) if form in ("cross", "heads") else x
    attributes["unidirectional"] *= y is x
    widths = heads * depth, heads * depth, heads * value_depth
    q, k, v = (m.MatMul(source, m.reals(4, width) / 2) for source, width in zip((x, y, y), widths))
    if form == "heads":
        k, v = (m.Transpose(m.Reshape(each, [0, 0, heads, depth]), **SWAP) for each in (k, v))
    keys = new + past
    # ONNX Runtime 1.19 misreads a mask for other keys than the queries, and an addend that the batch shares.
    mask = m.padding(batch, queries, keys, "", "ends", "keys", "pairs") if IS_RECENT or y is x else ""
    entries = m.pick(1, batch) if IS_RECENT else batch
    addend = m.varying(m.reals(entries, heads, queries, keys), 2, 3) if m.pick(0, 1) else ""
    pasts = [m.varying(m.reals(batch, heads, past, depth), 0, 2) for _ in range(2 * (form == "cached"))]
    m.MultiHeadAttention(q, k, v, m.pick("", m.reals(sum(widths))), mask, addend, *pasts, **attributes)
    return m.model(*m.outputs(3 if form in ("first", "cached") else 1)), m.feeds


def random_projecting(seed, has_cache=False):
    m = Maker(seed, 11, 17)
    batch, heads, depth, tokens = m.pick(1, 2), m.pick(1, 3), m.pick(8, 32), m.pick(1, 3, 70)
    is_quantized, attributes = not has_cache and m.pick(False, True), m.microsoft_attributes(heads)
    past = m.pick(None, 0, 7) if has_cache else None
    widths = [heads * depth] * 2 + [heads * (depth if is_quantized or has_cache else m.pick(depth, 5))]
    x, bias, keys = m.varying(m.reals(batch, tokens, 12), 0, 1), m.reals(sum(widths)), tokens + (past or 0)
    mask = m.padding(batch, tokens, keys, "", "ends", "both ends", "column", "keys", "pairs")
    if is_quantized:
        m.DynamicQuantizeLinear(x)
        steps, scale, zero_point = m.outputs(3)
        each, (dtype, middle) = m.pick((), [sum(widths)]), m.pick((np.int8, 0), (np.uint8, 128))
        weights = (middle + m.random.integers(-60, 60, (12, sum(widths)))).astype(dtype)
        scales, zero_points = m.random.uniform(0.005, 0.01, each), middle + m.random.integers(-3, 3, each)
        inputs = steps, weights, bias, scale, scales.astype("f"), mask, zero_point, zero_points.astype(dtype)
        m.QAttention(*inputs, **attributes)
    else:
        cache = "" if past is None else m.varying(m.reals(2, batch, heads, past, depth), 1, 3)
        addend = m.varying(m.reals(batch, heads, tokens, keys), 0, 2, 3) if not has_cache and m.pick(0, 1) else ""
        attributes |= {} if widths[2] == widths[0] else {"qkv_hidden_sizes": widths}
        m.Attention(x, m.reals(12, sum(widths)) / 4, bias, mask, cache, addend, **attributes)
    return m.model(*m.outputs(1 + has_cache)), m.feeds


@pytest.mark.parametrize(
    "seeds", [range(16), pytest.param(range(16, 300), marks=pytest.mark.full)], ids=["few", "many"]
)
@pytest.mark.parametrize("make", [random_standard, random_multi_head, random_projecting])
def test_random_operators_are_taken_and_keep_their_meaning(make, seeds, tmp_path):
    if make is random_standard:
        require_opset_23()
    for seed in seeds:
        print("seed", seed)
        target, report = assert_same_meaning(*make(seed), tmp_path)
        assert len(report.fused) == 1, report
        assert [name for name in operators(target) if "Attention" in name] == ["EdgeAttention"]


def test_one_cache_for_keys_and_values_is_taken_only_under_int8(tmp_path):
    for seed in range(6):
        model, feeds = random_projecting(seed, has_cache=True)
        onnx.save(model, tmp_path / "source.onnx")
        report = es.accelerate(tmp_path / "source.onnx", tmp_path / "target.onnx", int8=True)
        for ours, theirs in zip(run(str(tmp_path / "target.onnx"), feeds), run(model, feeds)):
            assert ours.shape == theirs.shape and np.linalg.norm(ours - theirs) < 0.04 * np.linalg.norm(theirs), seed
        assert len(report.fused) == 1
    assert "share one cache" in accelerated(model, tmp_path)[1].left[0].detail


def test_under_int8_the_projections_become_linear_layers(tmp_path):
    b = Builder()
    x, lengths = b.input(normal(2, 50, 128), [None, None, 128]), b.input(np.int32([50, 41]), [None])
    b.DynamicQuantizeLinear(x)
    b.nodes[-1].output.extend(["scale", "zero_point"])
    weights = (normal(128, 384) * 12).astype(np.int8)
    inputs = b.nodes[-1].output[0], weights, normal(384), "scale", 0.005, lengths, "zero_point", np.int8(0)
    model = b.model(b.QAttention(*inputs, num_heads=2, **MICROSOFT))
    onnx.save(model, tmp_path / "source.onnx")
    report = es.accelerate(tmp_path / "source.onnx", tmp_path / "target.onnx", int8=True)
    (ours,), (theirs,) = run(str(tmp_path / "target.onnx"), b.feeds), run(model, b.feeds)
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)
    assert {f"QAttention1{part}" for part in ("", "/q", "/k", "/v")} <= {each.node for each in report.taken}


@pytest.mark.parametrize("form", ["ends", "keys"])
def test_layers_share_the_work_on_their_mask(form, tmp_path):
    counts = []
    for layers in 1, 3:
        m = Maker(0, 17)
        m.is_dynamic = True
        x, mask = m.varying(m.reals(2, 9, 16), 0, 1), m.padding(2, 9, 9, form)
        for _ in range(layers):
            x = m.Attention(
                x, m.reals(16, 48) / 4, m.reals(48), mask, num_heads=2, mask_filter_value=-30.0, **MICROSOFT
            )
        target, _ = assert_same_meaning(m.model(x), m.feeds, tmp_path)
        assert operators(target).count("EdgeAttention") == layers
        counts.append(sum(name not in ("EdgeAttention", "MatMul", "Add", "Reshape") for name in operators(target)))
    assert counts[0] == counts[1]


def test_a_shared_mask_comes_before_all_its_readers(tmp_path):
    require_opset_23()
    b = Builder(23)
    x, mask = b.input(normal(2, 3, 9, 8)), b.input(normal(9, 9))
    first, second = b.Attention(x, x, x, mask), b.Attention(x, x, x, mask, is_causal=1)
    model = b.model(b.Add(b.Transpose(b.Neg(b.Transpose(first, **SWAP)), **SWAP), second))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    model.ir_version = 11
    target, _ = assert_same_meaning(model, b.feeds, tmp_path)
    assert operators(target).count("Where") == 1
    onnx.checker.check_model(target)


@pytest.mark.parametrize(
    "width, tokens, is_taken", [(32, None, False), (32, 100, True), (256, None, True), (256, 2, False)]
)
def test_a_small_operator_is_left(width, tokens, is_taken, monkeypatch, tmp_path):
    monkeypatch.undo()
    b = Builder()
    x = b.input(normal(1, tokens or 3, width), [None, tokens, width])
    _, report = accelerated(b.model(b.MultiHeadAttention(x, x, x, num_heads=2, **MICROSOFT)), tmp_path)
    assert report.fused if is_taken else report.left[0].detail == "it is too small to gain"


@pytest.mark.parametrize("opset", [23, 24])
def test_the_nodes_that_define_onnxs_attention(opset, tmp_path):
    require_opset_23()
    b = Builder(opset)
    arrays = normal(2, 4, 5, 8), normal(2, 2, 9, 8), normal(2, 2, 9, 3), np.tri(5, 9, -1, bool)
    operator = b.model(b.Attention(*map(b.input, arrays), is_causal=1))
    node, types = b.nodes[0], [value.type.SerializeToString() for value in b.declared]
    definition = onnx.defs.get_schema("Attention", opset).get_context_dependent_function(
        node.SerializeToString(), types
    )
    function = onnx.FunctionProto.FromString(definition)
    del function.input[4:], function.output[1:]  # those of the cache
    function.domain = node.domain = "local"
    model = b.model(*node.output)
    model.functions.append(function)
    target, report = assert_same_meaning(model, b.feeds, tmp_path, truth=operator)
    assert report.fused and not {"Softmax", "Expand", "ReduceMax"} & set(operators(target)), report


def test_a_nan_is_not_taken_for_a_query_without_keys(tmp_path):
    require_opset_23()
    b, q = Builder(23), normal(1, 1, 3, 8)
    q[0, 0, 1, 0] = np.nan
    k, mask = b.input(normal(1, 1, 4, 8)), b.input(np.tri(3, 4, -1, bool))
    (y,) = run(accelerated(b.model(b.Attention(b.input(q), k, k, mask)), tmp_path)[0], b.feeds)
    assert not y[0, 0, 0].any() and np.isnan(y[0, 0, 1]).all() and np.isfinite(y[0, 0, 2]).all()


X, HEADS, TWO = normal(2, 5, 16), normal(2, 2, 5, 8), {"num_heads": 2, **MICROSOFT}
WEIGHTS, BIAS, LONGER = normal(16, 48), normal(48), normal(2, 2, 6, 8)

# The reason, and the operator with its inputs, attributes and number of outputs. A tuple is an input of the model.
NEAR_MISSES = [
    ("softcap", "Attention", [HEADS] * 3, {"softcap": 5.0}, 1),
    ("left_window_size", "Attention", [HEADS] * 3, {"left_window_size": 2}, 1),
    ("softmax_precision", "Attention", [HEADS] * 3, {"softmax_precision": TensorProto.FLOAT16}, 1),
    ("nonpad_kv_seqlen", "Attention", [HEADS, HEADS, HEADS, "", "", "", [3, 4]], {}, 1),
    ("needs its scores", "Attention", [HEADS] * 3, {}, 4),
    ("float32", "Attention", [HEADS.astype(np.float16)] * 3, {}, 1),
    ("float32", "Attention", [HEADS, HEADS, HEADS, np.ones((5, 5), np.int64)], {}, 1),
    ("a new key for each query", "Attention", [HEADS, LONGER, LONGER, "", HEADS, HEADS], {"is_causal": 1}, 3),
    ("but not both", "Attention", [HEADS, HEADS, HEADS, "", HEADS], {}, 3),
    ("depth is 513", "Attention", [normal(1, 1, 2, 513)] * 3, {}, 1),
    ("do not part into 3 heads", "Attention", [X] * 3, {"q_num_heads": 3, "kv_num_heads": 3}, 1),
    ("missing input", "Attention", [X, "", X], {}, 1),
    ("do_rotary", "Attention", [X, WEIGHTS, BIAS], {**TWO, "do_rotary": 1}, 1),
    ("past_present_share_buffer", "Attention", [X, WEIGHTS, BIAS], {**TWO, "past_present_share_buffer": 1}, 1),
    ("weights are not constant", "Attention", [X, (WEIGHTS,), BIAS], TWO, 1),
    ("is not constant", "Attention", [X, WEIGHTS, (BIAS,)], TWO, 1),
    ("does not fit", "Attention", [X, WEIGHTS, BIAS[:9]], TWO, 1),
    ("do not part into those", "Attention", [X, WEIGHTS, BIAS], {**TWO, "qkv_hidden_sizes": [16, 16, 8]}, 1),
    ("1 or 2 or 3 axes", "Attention", [X, WEIGHTS, BIAS, np.ones((2, 1, 9, 9), np.int32)], TWO, 1),
    ("to have 3 axes", "MultiHeadAttention", [normal(2, 5, 2, 3, 8)], TWO, 1),
    ("a new key for each query", "MultiHeadAttention", [X, LONGER, LONGER], {**TWO, "unidirectional": 1}, 1),
    ("going in and coming out", "MultiHeadAttention", [X, X, X, "", "", "", HEADS, HEADS], TWO, 1),
    ("in place", "MultiHeadAttention", [X, X, X, "", "", "", HEADS, HEADS, np.int32([2])], TWO, 3),
    ("needs its scores", "MultiHeadAttention", [X] * 3, TWO, 4),
    ("as one operator", "GroupQueryAttention", [X] * 3, {**TWO, "kv_num_heads": 2}, 3),
]


@pytest.mark.parametrize("reason, name, inputs, attributes, outputs", NEAR_MISSES, ids=[e[0] for e in NEAR_MISSES])
def test_a_near_miss_is_left_alone_with_its_reason(reason, name, inputs, attributes, outputs, tmp_path):
    m = Maker(0, 17)
    getattr(m, name)(*(m.input(*each) if isinstance(each, tuple) else each for each in inputs), **attributes)
    model = m.model(*m.outputs(outputs))
    target, report = accelerated(model, tmp_path)
    assert target.graph == model.graph and reason in report.left[0].detail
