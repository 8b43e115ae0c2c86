"""Rotary position embeddings."""

import numpy as np
import pytest
from onnx import helper

from tests.support.tensors import assert_same_bits

from .support import Builder, accelerated, assert_same_meaning, normal, operators, run, session

END = 2**63 - 1


def rotary(b, x, cos, sin, depth=16, *, late=None, early=None, axis=-1, negates="late"):
    late = b.Slice(x, *(late or ([depth // 2], [END], [-1])))
    early = b.Slice(x, *(early or ([0], [depth // 2], [-1], [1])))
    turned = b.Concat(*([b.Neg(late), early] if negates == "late" else [late, b.Neg(early)]), axis=axis)
    return b.Add(b.Mul(sin, turned), b.Mul(x, cos))


def as_exported(tokens=5):
    b = Builder()
    x = b.input(normal(2, tokens, 48), ["batch", "tokens", 48])
    cos, sin = (b.input(normal(1, 1, tokens, 16, seed=seed), ["batch", 1, "tokens", 16]) for seed in (1, 2))
    return b.model(rotary(b, b.Transpose(b.Reshape(x, [0, 0, 3, 16]), perm=[0, 2, 1, 3]), cos, sin)), b.feeds


@pytest.mark.parametrize("tokens", [0, 1, 400])
def test_it_takes_the_heads_apart_too_and_threads_change_no_bit(tmp_path, tokens):
    model, feeds = as_exported(tokens)
    target, report = assert_same_meaning(model, feeds, tmp_path, tolerance=1e-6)
    assert operators(target) == ["EdgeRotary"] and report.taken[0].detail == "rotary embedding"
    assert_same_bits(run(target, feeds, threads=3)[0], run(target, feeds)[0])


@pytest.mark.parametrize("shapes", [[(16,)] * 3, [(3, 16), (16,), (2, 1, 16)], [(2, 1, 4, 16), (5, 1, 16), (4, 16)]])
def test_its_inputs_broadcast(tmp_path, shapes):
    b = Builder()
    model = b.model(rotary(b, *(b.input(normal(*shape, seed=seed)) for seed, shape in enumerate(shapes))))
    assert operators(assert_same_meaning(model, b.feeds, tmp_path, tolerance=1e-6)[0]) == ["EdgeRotary"]


@pytest.mark.parametrize(
    ("depth", "width", "changes"),
    [
        (16, 16, {"negates": "early"}),
        (16, 16, {"late": ([6], [END], [-1]), "early": ([0], [6], [-1])}),
        (16, 16, {"late": ([1], [END], [-1], [2]), "early": ([0], [END], [-1], [2])}),
        (16, 16, {"late": ([8], [END], [0]), "early": ([0], [8], [0]), "axis": 0}),
        (16, 16, {"late": ([-1, 8], [-END, END], [0, 1], [-1, 1])}),
        (16, 1, {}),
        (12, 12, {}),
    ],
)
def test_near_misses_stay(tmp_path, depth, width, changes):
    b = Builder()
    inputs = (b.input(normal(16, size, seed=seed)) for seed, size in enumerate((depth, width, width)))
    model = b.model(rotary(b, *inputs, depth, **changes))
    assert "EdgeRotary" not in operators(assert_same_meaning(model, b.feeds, tmp_path)[0])


@pytest.mark.parametrize(("name", "value"), [("depth", 12), ("depth", -8), ("heads", 0), ("x_axes", [0, 1, 3, 2])])
def test_a_damaged_operator_is_an_error_when_the_session_is_made(tmp_path, name, value):
    target, _ = accelerated(as_exported()[0], tmp_path)
    (attribute,) = (each for each in target.graph.node[0].attribute if each.name == name)
    attribute.CopyFrom(helper.make_attribute(name, value))
    with pytest.raises(Exception, match=f"edgesoftmax: EdgeRotary: .*{name}"):
        session(target)


def test_inputs_that_do_not_fit_are_an_error_of_the_run(tmp_path):
    model, feeds = as_exported()
    with pytest.raises(Exception, match="must broadcast"):
        run(accelerated(model, tmp_path)[0], {**feeds, "input1": np.ones((1, 1, 4, 16), np.float32)})
