"""Embedding tables in 8 bits."""

import numpy as np
import onnx
import pytest
from onnx import helper

from .support import Builder, accelerated, normal, operators, run

WORDS, WIDTH = 1100, 64
TABLE = normal(WORDS, WIDTH) * np.logspace(-6, 6, WORDS, dtype="f4")[:, None]
TABLE[5] = 0
IDS = np.array([[0, 5, WORDS - 1, 1050], [-1, 7, 7, 300]])
LOOKUP = ["Gather", "Cast", "Gather", "Mul"]


def assert_within_half_a_step(rows, table, ids):
    steps = abs(table).max(tuple(range(1, table.ndim)), keepdims=True) / 127
    assert rows.shape == table[ids].shape and (abs(rows - table[ids]) <= 0.5001 * steps[ids]).all()


def stored_bytes(model):
    return sum(onnx.numpy_helper.to_array(each).nbytes for each in model.graph.initializer)


@pytest.mark.parametrize(
    "opset, table, ids",
    [
        (7, TABLE, IDS % WORDS),
        (13, TABLE.reshape(WORDS, 2, -1), IDS.astype("i4")),
        (21, TABLE, np.array(3)),
        (13, TABLE, IDS[:, :0]),
    ],
)
def test_each_row_is_within_half_of_its_own_step(opset, table, ids, tmp_path):
    b = Builder(opset)
    model = b.model(b.Gather(table, b.input(ids)))
    assert operators(accelerated(model, tmp_path)[0]) == ["Gather"]
    target, report = accelerated(model, tmp_path, int8=True)
    assert operators(target) == LOOKUP and len(report.taken) == 1 and stored_bytes(target) == WORDS * (WIDTH + 4)
    onnx.shape_inference.infer_shapes(target, check_type=True, strict_mode=True)
    assert_within_half_a_step(run(target, b.feeds)[0], table, ids)


def changed(row, column, value):
    table = normal(WORDS, WIDTH)
    table[row, column] = value
    return table


@pytest.mark.parametrize(
    "table, reason",
    [
        (TABLE[:1000], "too small"),
        (TABLE.reshape(-1, 8), "too small"),
        *((changed(9, 9, value), "not finite") for value in (np.nan, np.inf, -np.inf)),
        (changed(slice(None), 3, 1000), "lose the rest"),
        (TABLE.astype("f8"), None),
        (TABLE.ravel(), None),
    ],
)
def test_a_table_that_would_not_gain_is_kept(table, reason, tmp_path):
    b = Builder()
    target, report = accelerated(b.model(b.Gather(table, b.input(IDS % 9))), tmp_path, int8=True)
    assert operators(target) == ["Gather"] and [reason in detail for _, detail in report.kept] == [True] * bool(reason)


def test_the_largest_and_the_smallest_floats_never_become_infinite_or_nan(tmp_path):
    for value in np.finfo("f4").min, np.float32(1e-44):
        b, table = Builder(), changed(5, slice(None), value)
        target, _ = accelerated(b.model(b.Gather(table, b.input(IDS))), tmp_path, int8=True)
        np.testing.assert_allclose(run(target, b.feeds)[0][0, 1], value, 1e-6, 1e-38)


def test_near_misses_are_kept(tmp_path):
    b = Builder()
    ids, shared = b.input(IDS % WIDTH), b.constant(TABLE)
    outputs = b.Gather(TABLE, ids, axis=1), b.Gather(b.input(TABLE), ids), b.Gather(shared, ids), b.Relu(shared)
    target, report = accelerated(b.model(*outputs), tmp_path, int8=True)
    assert operators(target) == ["Gather"] * 3 + ["Relu"] and "something else" in report.kept[0].detail


def test_the_smallest_tables_stay_in_float_as_far_as_the_file_can_afford(tmp_path):
    b = Builder()
    ids = b.input(IDS)
    tables = [np.ones((rows, WIDTH), "f4") for rows in (WORDS, 70 * WORDS, WORDS + 1)]
    _, report = accelerated(b.model(*(b.Gather(table, ids) for table in tables)), tmp_path, int8=True)
    assert [node for node, _ in report.kept] == ["Gather0"] and len(report.taken) == 2


def test_the_branches_of_an_if_share_one_table(tmp_path):
    b = Builder()
    ids, table = b.input(IDS), b.constant(TABLE)

    def branch(name, source):
        nodes = [helper.make_node("Gather", [source, ids], [name])]
        return helper.make_graph(nodes, name, [], [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)])

    y = b.If(b.input(np.array(True)), then_branch=branch("a", table), else_branch=branch("b", b.constant(TABLE)))
    target, report = accelerated(b.model(y), tmp_path, int8=True)
    assert len(report.taken) == 2 and stored_bytes(target) == WORDS * (WIDTH + 4)
    for choice in True, False:
        assert_within_half_a_step(run(target, {**b.feeds, "input1": np.array(choice)})[0], TABLE, IDS)


def test_a_table_that_is_tied_to_the_output_layer_loses_its_floats(tmp_path):
    b, table = Builder(), normal(WORDS, 128)
    shared = b.constant(table)
    model = b.model(b.MatMul(b.Gather(shared, b.input(IDS)), b.Transpose(shared)))
    target, _ = accelerated(model, tmp_path, int8=True)
    assert operators(target) == [*LOOKUP, "EdgeLinear"] and stored_bytes(target) < 2.2 * table.size
    expected = table[IDS] @ table.T
    assert np.linalg.norm(run(target, b.feeds)[0] - expected) < 0.03 * np.linalg.norm(expected)


def test_the_search_for_harmful_layers_can_keep_a_table(tmp_path):
    b = Builder()
    ids, whole_steps = b.input(IDS), np.sign(normal(WORDS, WIDTH))
    model = b.model(b.Gather(TABLE, ids), b.Gather(whole_steps, ids))
    _, report = accelerated(model, tmp_path, int8=True, samples=b.feeds, max_error=1e-3)
    assert [[node for node, _ in each] for each in (report.kept, report.taken)] == [["Gather0"], ["Gather1"]]


@pytest.mark.parametrize("axis, count", [(1, None), (0, WORDS), (-1, WIDTH)])
@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_table_in_8_bits_is_converted_after_the_lookup(axis, count, dtype, tmp_path):
    b, random = Builder(), np.random.default_rng(0)
    steps, zero_point = (random.integers(256, size=size or ()).astype(dtype) for size in ((WORDS, WIDTH), count))
    table = b.DequantizeLinear(steps, np.float32(random.uniform(1, 2, count)), zero_point, axis=axis)
    model = b.model(b.Gather(table, b.input(IDS)))
    target, _ = accelerated(model, tmp_path, int8=True)
    assert "DequantizeLinear" not in operators(target) and stored_bytes(target) < 1.2 * steps.size
    np.testing.assert_array_equal(run(target, b.feeds)[0], run(model, b.feeds, optimized=False)[0])


@pytest.mark.parametrize(
    "opset, has_segments, has_mask, positions",
    [(11, True, True, None), (13, False, False, np.int32([[3, 1, 0, 2]])), (18, True, True, np.int32(IDS % 9))],
)
def test_embed_layer_normalization_is_opened(opset, has_segments, has_mask, positions, tmp_path):
    b = Builder(opset)
    segment_ids, segments = (b.input(np.int32(IDS % 2)), normal(2, WIDTH)) if has_segments else ("", "")
    mask = b.input(np.int32([[1, 0, 1, 2], [1, 1, 1, 0]])) if has_mask else ""
    rest = normal(WIDTH), normal(WIDTH, seed=1), mask, *([] if positions is None else [b.input(positions)])
    ids, tables = (
        b.input(np.int32(IDS % WORDS), ["batch", "tokens"]),
        (normal(WORDS, WIDTH), normal(9, WIDTH), segments),
    )
    b.EmbedLayerNormalization(ids, segment_ids, *tables, *rest, epsilon=0.5, domain="com.microsoft")
    b.nodes[0].output[:] = "y", "mask_index", "sum"
    model = b.model(*b.nodes[0].output)
    assert operators(accelerated(model, tmp_path)[0]) == ["EmbedLayerNormalization"]
    target, _ = accelerated(model, tmp_path, int8=True)
    assert "EdgeLayerNorm" in operators(target) and stored_bytes(target) < 1.2 * WORDS * WIDTH
    for ours, theirs in zip(run(target, b.feeds), run(model, b.feeds)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.linalg.norm(ours - theirs) <= 0.01 * np.linalg.norm(theirs)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_its_8_bit_form_is_opened_and_gives_the_same(dtype, tmp_path):
    b, random = Builder(), np.random.default_rng(0)
    shapes = (WORDS, WIDTH), (9, WIDTH), (2, WIDTH), WIDTH, WIDTH
    steps = [random.integers(256, size=shape).astype(dtype) for shape in shapes]
    ids = [b.input(np.int32(IDS % count)) for count in (WORDS, 2)]
    scales, zero_points = np.float32([1, 2, 3, 4, 5]) / 100, np.array([9, 80, 30, 100, 5], dtype)
    b.QEmbedLayerNormalization(*ids, *steps, ids[1], *scales, *zero_points, epsilon=0.5, domain="com.microsoft")
    b.nodes[0].output[:] = "y", "mask_index"
    model = b.model(*b.nodes[0].output)
    target, _ = accelerated(model, tmp_path, int8=True)
    assert "EdgeLayerNorm" in operators(target)
    for ours, theirs in zip(run(target, b.feeds), run(model, b.feeds)):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
