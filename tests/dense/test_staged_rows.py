"""Rows that are staged in a way of their own: interleaved ones, and per-channel ones."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.cases import OPS, SOFTMAXES, Case, assert_cases
from tests.support.contract import Exact
from tests.support.tensors import assert_same_bits


@pytest.mark.parametrize("inner", range(2, 8))
def test_a_narrow_inner(inner, cpu_backends):
    shapes = [
        (70, 9, inner),
        (13, 8 * inner + 16, inner),
        (7, 71, inner),
        (3, 4100 // inner - 16, inner),
        (2, 6200 // inner, inner),
    ]
    variants = [
        {"dtype": "float32", "values": "special"},
        {"dtype": "float32", "values": "special", "mask": "random", "beta": -0.5},
        {"dtype": "float16"},
        {"dtype": "int8", "mask": "random"},
    ]
    cases = [Case(op, shape=shape, axis=1, **each) for op in OPS[:3] for shape in shapes for each in variants]
    assert_cases(cases, cpu_backends)


@pytest.mark.parametrize("shape", [(70, 9), (5, 3, 37), (9, 1000), (3, 9001)], ids=str)
@pytest.mark.parametrize(("dtype", "scale"), [("int8", None), ("uint8", 9.0), ("int16", None), ("int16", 0.05)])
def test_per_channel_rows(dtype, scale, shape, cpu_backends):
    cases = [
        Case(op, dtype, shape, result=result, scale=scale, channel_axis=axis, **more)
        for op in SOFTMAXES
        for axis in range(len(shape))
        for result, more in [("float32", {}), ("float32", {"mask": "random", "beta": -0.7}), (None, {})]
    ]
    assert_cases(cases, cpu_backends)


@pytest.mark.parametrize("length", [40, 9001])
@pytest.mark.parametrize("op", SOFTMAXES)
def test_large_logits_of_many_channels_keep_their_small_differences(op, length, cpu_backend):
    """Each is about 2,000, where a float32 would be off by 1e-4. A masked one lies far above them."""
    rng = np.random.default_rng(0)
    steps = rng.integers(100, 121, (1, length))
    scales = (2000 + rng.normal(0, 2, length)) / (steps[0] + 100)
    steps[0, 5], mask = 127, np.arange(length) != 5
    x = es.QTensor(steps.astype(np.int8), scales, -100, channel_axis=1)
    plan = es.plan(getattr(es, op), x, dtype="float32", backend=cpu_backend)
    assert "channel_rows" in plan.kernel
    Exact(op, x, mask=mask).check(plan(x, mask=mask))


@pytest.mark.parametrize("op", SOFTMAXES)
def test_threads_share_a_per_channel_row(op, cpu_backend):
    case = Case(op, "int8", (1, 70_001), result="float32", values="rising", channel_axis=1)
    x, _ = case.inputs()
    shared = case.run(x, backend=cpu_backend, threads=2)
    case.checker(x)(shared)
    assert_same_bits(shared, case.run(x, backend=cpu_backend))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_long_rows_that_each_have_one_scale(dtype, cpu_backends):
    cases = [
        Case(op, dtype, shape, result=result, channel_axis=axis, **more)
        for op in SOFTMAXES
        for shape, axis in [((3, 8200), 0), ((2, 2, 9000), 0), ((2, 2, 9000), 1), ((1, 70_001), 0)]
        for result in (None, "float32", "float16")
        for more in ({}, {"beta": -0.4}, {"mask": "random"})
    ]
    assert_cases(cases, cpu_backends, threads=2)


@pytest.mark.parametrize("op", SOFTMAXES)
def test_one_of_those_scales_may_be_too_fine_for_a_float(op, cpu_backend):
    case = Case(op, "int8", (3, 8200), result="float32", channel_axis=0, mask="last_axis")
    steps, mask = case.inputs()
    x = es.QTensor(steps.data, [0.1, 1e-60, 0.3], 5, channel_axis=0)
    case.checker(x, mask)(case.run(x, mask, backend=cpu_backend))


def test_a_result_just_above_the_smallest_float_survives_its_chunks_shift(cpu_backend):
    """The two scales' heads round in opposite ways, so neither chunk's maximum is its shift."""
    scales, steps = np.ones(8200), np.full((1, 8200), -128, np.int8)
    scales[[0, -1]], steps[0, [0, -1]] = np.array([15250 - 0.49, 15222 + 0.49]) / 256, [127, 126]
    x = es.QTensor(steps, scales, -128, channel_axis=1)
    Exact("softmax", x).check(es.softmax(x, dtype="float32", backend=cpu_backend))
