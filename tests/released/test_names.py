"""The names that the newest release's manual shows."""

import ctypes
import json
import pkgutil

import numpy as np
import pytest

import edgesoftmax as es

from . import NEWEST
from .names import signature

NAMES = json.loads((NEWEST / "names.json").read_text())


@pytest.mark.parametrize("path", NAMES)
def test_a_name_takes_its_released_arguments(path):
    value, released = pkgutil.resolve_name(path), NAMES[path]
    if released is None:  # a class that users never construct
        assert isinstance(value, type)
        return
    today = signature(path)
    released = [entry for entry in released if "VAR_" not in entry]  # no caller can write such a name
    if path.startswith("edgesoftmax.Plan.") and "VAR_KEYWORD" in today[-1]:
        return  # the next test passes it each keyword
    assert set(released) <= set(today)
    positional = [entry for entry in released if "POSITIONAL" in entry]
    assert today[: len(positional)] == positional
    if not path.endswith("Error"):
        required = {entry for entry in today if "VAR_" not in entry and len(entry.split()) == 2}
        assert required <= set(released)


def test_a_plan_takes_its_released_keywords():
    x, options = np.zeros(3), {"mask": np.array([True, True, False]), "bias": np.log([1, 3, 1]), "stream": None}
    plan, called, bound = es.plan(es.softmax, x, bias=x), np.zeros(3), np.zeros(3)
    plan(x, out=called, **options)
    plan.bind(x, out=bound, **options)()
    np.testing.assert_allclose([called, bound], [[0.25, 0.75, 0]] * 2)


def test_tensors_and_plans_have_their_attributes():
    q = es.QTensor(np.int8([[1, 2], [3, 4]]), 0.5, 1)
    assert (q.scale, q.zero_point, q.channel_axis, q.shape, q.dtype) == (0.5, 1, None, (2, 2), np.int8)
    assert q[1].data.tolist() == [3, 4]
    assert es.sparse_softmax(es.CooTensor([[0], [1]], [7.0], (2, 2))).values.tolist() == [1]

    plan, bias = es.plan(es.softmax, q, dtype="float32"), np.float32([0, 0])
    assert plan.backend == "cpu" and isinstance(plan.kernel, str)
    assert plan.inputs == (es.TensorInfo((2, 2), "int8", 0.5, 1),)
    assert plan.outputs == (es.TensorInfo((2, 2), "float32"),)
    assert len(es.plan(es.softmax, q, bias=bias).inputs) == 2


def test_networks_and_models_have_their_attributes():
    net, info = es.Network(), es.TensorInfo((1, 2), "float32")
    y = net.softmax(net.input("x", info), name="head")
    assert (y.name, y.info) == ("head", info)
    net.output("y", y)

    model = es.load(net, profile=True)
    model.run(np.float32([[0, 0]]))
    assert (dict(model.inputs), dict(model.outputs)) == ({"x": info}, {"y": info})
    (layer,) = json.loads(model.profile().to_json())["layers"]
    assert {"layer", "backend", "kernel", "runs", "total_us", "best_us"} <= set(layer)


def test_the_delegate_exports_its_counters():
    library = ctypes.CDLL(es.delegate_path())
    assert library.es_delegate_nodes_taken and library.es_delegate_nodes_run
