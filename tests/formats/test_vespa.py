"""The emitted text, parsed and evaluated by Vespa's grammar. No Vespa runs here."""

import re

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.formats.vespa import identifiers
from tests.formats.vespa_evaluator import evaluate
from tests.graph.networks import F32, Q8, assert_close, chain, sample, stored
from tests.support.contract import exact

DIMENSIONS = ("d0", "d1", "d2")


def run(net, x):
    names, result = evaluate(es.to_vespa(net)["y"], x=(DIMENSIONS, stored(x)))
    assert names == DIMENSIONS
    return result


def test_the_evaluator_follows_vespas_rules():
    x = (("b", "a"), [[1, 2], [3, 4]])
    assert evaluate("1 - 2 * -3 / 4e0 - 1")[1] == 1.5
    assert evaluate("reduce(x, sum)", x=x)[1] == 10
    assert evaluate("join(x, reduce(x, max, a), f(p,q)(p - q))", x=x)[1].tolist() == [[-1, -1], [0, 0]]
    with pytest.raises(KeyError):
        evaluate("map(x, f(a)(a * x))", x=x)
    for text in ("x x", "x; x", "map(x, f(a,b)(a))", "map(x, f(x)(x))", "reduce(x, max, x)"):
        with pytest.raises(AssertionError):
            evaluate(text, x=x)


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [-1, 0, (0, 2), None, ()])
@pytest.mark.parametrize("beta", [1.0, 1e-5, -2.0, 0.0])
def test_softmax_with_its_maximum_subtracted(op, axis, beta):
    x = sample(F32) + np.float32(5000)
    x[0, 0, 0] = -np.inf
    result = run(chain(F32, (op, axis, {"beta": beta})), x)
    np.testing.assert_allclose(result, exact(op, x, axis, beta), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("info", "steps"),
    [
        (Q8, [("softmax",)]),
        (Q8, [("dequantize",), ("scale", -0.5), ("softmax",), ("log",), ("quantize", "uint8", 1 / 16, 255)]),
        (F32, [("scale", -0.25), ("exp",), ("softmax", 1), ("log_softmax",), ("cast", "float64")]),
        (F32, [("transpose", (1, 2, 0)), ("softmax", 0)]),
        (F32, [("reshape", (-1, 60)), ("softmax",), ("reshape", (-1, 6, 10))]),
    ],
)
def test_glue(info, steps):
    net, x = chain(info, *steps), sample(info)
    expected = es.load(net).run(x)["y"]
    assert_close(run(net, x).astype(expected.dtype), expected)


def test_quantize_saturates_and_rounds_ties_to_even():
    x = np.float32([0.5, 1.5, -0.5, -1.5, -2.5, 1e9, -np.inf, np.inf, np.nan]).reshape(1, 1, -1)
    net = chain(es.TensorInfo(x.shape, "float32"), ("quantize", "int8", 1.0, -3))
    assert run(net, x).ravel().tolist() == [-3, -1, -3, -5, -5, 127, -128, 127, -128]


def test_dimensions_sort_in_the_order_of_the_axes():
    info = es.TensorInfo((2,) * 11, "float32")
    names, x = [f"d{axis:02}" for axis in range(11)], sample(info)
    _, result = evaluate(es.to_vespa(chain(info, ("softmax", 2)))["y"], x=(names, x))
    np.testing.assert_allclose(result, exact("softmax", x, 2), rtol=1e-12)


def test_names_stay_text():
    names = ["a_b", "a.b", "a b", "a_b_2", "x), 0) + query(secret", "exp", "f", "1e3", "é\n}#", "_"]
    safe = identifiers(names)
    assert list(safe.values())[:4] == ["a_b", "a_b_3", "a_b_4", "a_b_2"]
    assert len(set(safe.values())) == len(names)
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in safe.values())

    net, info = es.Network(), es.TensorInfo((2, 3), "float32")
    for name in names:
        net.output(f"{name}!", net.softmax(net.input(name, info)))
    expressions = es.to_vespa(net, dimensions={name: ["batch", "max)"] for name in names})
    inputs = {safe[name]: (("batch", "max_"), sample(info, seed)) for seed, name in enumerate(names)}
    for name in names:
        expected = exact("softmax", inputs[safe[name]][1])
        np.testing.assert_allclose(evaluate(expressions[f"{name}!"], **inputs)[1], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("names", "dimensions", "mapped"),
    [
        (["d2"], DIMENSIONS, ["d2_2"]),
        (["d0"], DIMENSIONS, ["d0"]),
        (["d2", "d2_2", "x"], DIMENSIONS, ["d2_3", "d2_2", "x"]),
        (["my doc"], ("a", "b", "my_doc"), ["my_doc_2"]),
        (["a", "b", "_a"], DIMENSIONS, ["a", "b", "t__a"]),
    ],
)
def test_no_input_captures_a_dimension_or_a_variable(names, dimensions, mapped):
    net = es.Network()
    for name in names:
        net.output(f"{name}!", net.log_softmax(net.input(name, F32)))
    expressions = es.to_vespa(net, dimensions=dict.fromkeys(names, dimensions))
    inputs = {identifier: (dimensions, sample(F32, seed)) for seed, identifier in enumerate(mapped)}
    for name, (_, x) in zip(names, inputs.values()):
        np.testing.assert_allclose(evaluate(expressions[f"{name}!"], **inputs)[1], exact("log_softmax", x), atol=1e-12)


def test_no_input_captures_a_renamed_dimension():
    net, x = es.Network(), sample(F32)
    net.output("y", net.transpose(net.input("d0", F32), (1, 2, 0)))
    np.testing.assert_array_equal(evaluate(es.to_vespa(net)["y"], d0_2=(DIMENSIONS, x))[1], x.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([("reshape", (-1,))], {}, "layer 'reshape_1': reshape has no Vespa form"),
        ([("scatter_softmax", [0] * 10)], {}, "scatter_softmax has no Vespa form"),
        ([("linear", es.Weights(np.eye(10)))], {}, "layer 'linear_1': linear has no Vespa form"),
        ([("rms_norm",)], {}, "rms_norm has no Vespa form"),
        ([("quantize", "int8", [1] * 10, 0, 2)], {}, "each channel"),
        ([("softmax",)] * 40, {}, "past 10000000 characters"),
        ([("softmax",)] * 6 + [("log",)] * 1000, {}, "past 10000000 characters"),
        ([], {"dimensions": {"x": ["a", "b"]}}, "3 different names"),
        ([], {"dimensions": {"z": []}}, "dimensions names 'z'"),
        ([], {"dimensions": ["batch", "doc", "expert"]}, "dimensions must be a dict"),
    ],
)
def test_what_vespa_cannot_express_is_an_error(steps, options, message):
    with pytest.raises(es.ArgumentError, match=message):
        es.to_vespa(chain(F32, *steps), **options)
