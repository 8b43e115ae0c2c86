"""Shape arithmetic goes where nothing needs it, and every run still gives the same."""

import random

import numpy as np
import onnx
import pytest

from .support import Builder, accelerated, normal, operators, run, session

WIDTH = 512


def start(opset=17):
    """A builder, and a norm that is taken."""
    b = Builder(opset)
    return b, b.LayerNormalization(b.input(normal(2, 3, WIDTH), ["batch", "tokens", WIDTH]), normal(WIDTH))


def size(b, x, axis):
    scalar = b.Gather(b.Shape(x), axis)
    return b.Unsqueeze(scalar, axes=[0]) if b.opset < 13 else b.Unsqueeze(scalar, [0])


def reshaped(b, x, *sizes, **attributes):
    return b.Reshape(x, b.Concat(*(each if isinstance(each, str) else [each] for each in sizes), axis=0), **attributes)


def assert_same_in_each_run(model, target, runs):
    theirs, ours, count = session(model, optimized=False), session(target), 0
    for feeds in runs:
        try:
            expected = theirs.run(None, feeds)
        except Exception:  # such as a -1 beside a size of 0
            continue
        count += 1
        for y, truth in zip(ours.run(None, feeds), expected):
            assert y.shape == truth.shape
            np.testing.assert_allclose(y, truth, atol=1e-4)
    assert count


def each_size():
    return [{"input0": normal(*sizes, WIDTH)} for sizes in [(2, 3), (1, 1), (3, 2), (2, 0), (0, 2)]]


@pytest.mark.parametrize("opset", [11, 17])
def test_layers_share_their_shapes_or_have_constant_ones(opset, tmp_path):
    b, x = start(opset)
    for _ in range(3):
        batch, tokens = size(b, x, 0), size(b, x, 1)
        heads = b.Transpose(reshaped(b, x, batch, tokens, 8, 64), perm=[0, 2, 1, 3])
        half = b.Div(size(b, heads, 3), [2])
        turned = b.Concat(b.Slice(heads, half, [64], [3]), b.Slice(heads, [0], half, [3]), axis=3)
        rows = b.Neg(reshaped(b, turned, b.Mul(batch, tokens), WIDTH))
        x = reshaped(b, rows, batch, tokens, WIDTH)
        x = b.Cast(b.Expand(x, b.Shape(x)), to=onnx.TensorProto.FLOAT)
    model = b.model(b.Neg(x))
    target, _ = accelerated(model, tmp_path)
    kinds = operators(target)
    assert kinds.count("Concat") == 3 + 1 and {"Div", "Mul", "Expand", "Cast", "Unsqueeze"}.isdisjoint(kinds)
    assert [node.input[0] for node in target.graph.node if node.op_type == "Shape"] == ["input0"] * 2
    assert_same_in_each_run(model, target, each_size())


def test_a_model_of_which_nothing_is_taken_stays_as_it_was(tmp_path):
    b = Builder()
    x = b.input(normal(2, 3, 4), ["batch", "tokens", 4])
    model = b.model(reshaped(b, x, size(b, x, 0), size(b, x, 1), 2, 2))
    assert accelerated(model, tmp_path, int8=True)[0].graph.node == model.graph.node


def test_a_shape_no_longer_keeps_a_layer_from_its_activation(tmp_path):
    b, x = start()
    product = b.MatMul(x, normal(WIDTH, 256))
    model = b.model(
        reshaped(b, b.Relu(product), size(b, product, 1), size(b, product, 0), 256),
        b.Expand(1.0, b.Concat(size(b, x, 0), size(b, x, 1), [256], axis=0)),
    )
    assert "Relu" not in operators(accelerated(model, tmp_path, int8=True)[0])


@pytest.mark.parametrize("form", ["Gemm", "transposed", "MatMul", "scaled", "swapped", "read", "matrix added"])
def test_a_layer_between_two_reshapes_takes_its_residual(form, tmp_path):
    b, x = start()
    rows, matrix, bias = b.Reshape(x, [-1, WIDTH]), normal(WIDTH, WIDTH) / 20, normal(WIDTH, seed=1)
    if form in ("MatMul", "matrix added"):
        y = b.Add(b.MatMul(rows, matrix), bias if form == "MatMul" else normal(6, WIDTH))
    else:
        y = b.Gemm(rows, matrix, bias, transB=int(form == "transposed"), alpha=2.0 if form == "scaled" else 1.0)
    sizes = [size(b, x, axis) for axis in ((1, 0) if form == "swapped" else (0, 1))]
    z = reshaped(b, y, *sizes, WIDTH)
    model = b.model(b.Neg(z) if form == "swapped" else b.Add(z, x), *[y] * (form == "read"))
    target, _ = accelerated(model, tmp_path, int8=True)
    assert (operators(target) == ["EdgeLayerNorm", "EdgeLinear"]) == (form in ("Gemm", "transposed", "MatMul"))
    for ours, theirs in zip(run(target, b.feeds), run(model, b.feeds)):
        assert ours.shape == theirs.shape and np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)


def test_a_difference_of_sizes_may_be_negative(tmp_path):
    b, x = start()
    difference = b.Sub(size(b, x, 0), size(b, x, 1))
    chosen = b.Where(b.Equal(difference, [-1]), [7], [9])
    y = reshaped(b, x, difference, WIDTH)
    model = b.model(b.Neg(chosen), b.Neg(size(b, y, 0)), b.Neg(difference))
    assert run(accelerated(model, tmp_path)[0], b.feeds) == [-7, -6, 1]


def test_a_size_that_the_model_only_declares_is_not_made_a_constant(tmp_path):
    b, x = start()
    y = b.Inverse(b.input(normal(2, 3, 3), ["batch", "n", "n"]), domain="com.microsoft")  # the shape engine lacks it
    model = b.model(x, b.Neg(size(b, y, 2)))
    model.graph.value_info.append(onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, ["batch", 5, 5]))
    assert run(accelerated(model, tmp_path)[0], b.feeds, optimized=False)[1] == -3


def random_step(b, x, other, choose):
    first, second, third = (size(b, x, axis) for axis in range(3))
    rows, zeros = b.Mul(first, second), {"allowzero": choose([0, 1])}
    return choose(
        [
            lambda: reshaped(b, x, second, first, third, allowzero=1),
            lambda: reshaped(b, b.Neg(reshaped(b, x, rows, third, **zeros)), first, second, third, allowzero=1),
            lambda: reshaped(b, x, first, -1, third),
            lambda: reshaped(b, x, first, b.Mul(second, [2]), b.Div(third, [2]), **zeros),
            lambda: reshaped(b, x, 1, rows, third, **zeros),
            lambda: b.Expand(b.Slice(x, [0], [1], [1]), b.Concat([1], size(b, other, 1), third, axis=0)),
            lambda: b.Expand(x, b.Concat(size(b, other, 0), [1, 1], axis=0)),
            lambda: b.Slice(x, [0], size(b, other, 1), [1]),
            lambda: b.Slice(x, [0], b.Sub(second, [1]), [1]),
        ]
    )()


def random_model(choose):
    """It has a cache whose sizes bear the same names as the input's, and need not be the same."""
    b, x = start(choose([14, 17]))
    cache = b.input(normal(2, 3, WIDTH), ["batch", "tokens", WIDTH])
    tensors = [x, cache, b.Concat(cache, x, axis=1)]
    for _ in range(6):
        tensors.append(b.Neg(random_step(b, choose(tensors), choose(tensors), choose)))
    return b.model(*tensors[2:], *(b.Neg(size(b, each, choose([0, 1, 2]))) for each in tensors))


@pytest.mark.parametrize("seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(10, 300))])
def test_random_shape_arithmetic_keeps_its_meaning(seed, tmp_path):
    model = random_model(random.Random(seed).choice)
    target, _ = accelerated(model, tmp_path)
    assert len(target.graph.node) < len(model.graph.node)
    sizes = [(1, 1, 1), (2, 3, 0), (1, 3, 0), (2, 3, 3), (1, 2, 4), (2, 0, 2), (0, 2, 2)]
    runs = [{"input0": normal(n, new, WIDTH), "input1": normal(n, past, WIDTH, seed=1)} for n, new, past in sizes]
    assert_same_in_each_run(model, target, runs)
