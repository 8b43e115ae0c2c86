"""What `explain` says of a softmax outside the main graph, against the delegate's count of what it ran."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.delegate import counters
from edgesoftmax.tflite.interpreter import describe_interpreter
from tests.support.skips import skip_unavailable
from tests.tflite import files
from tests.tflite.support import result_info

FLOATS = es.TensorInfo((2, 5), "float32")


@pytest.fixture
def composites():
    if not describe_interpreter().startswith("ai-edge-litert"):
        skip_unavailable("LiteRT, since tflite-runtime has no STABLEHLO_COMPOSITE")


def placement_and_runs(model):
    before = counters().run
    model.run({name: np.ones(info.shape, info.dtype) for name, info in model.inputs.items()})
    return [line for line in model.explain().splitlines() if "SOFTMAX" in line], counters().run - before


@pytest.mark.parametrize(
    "name, ending, runs",
    [
        ("test.attention", ", float32 to float32: edgesoftmax", 1),
        ("odml.scaled_dot_product_attention", ": the interpreter, whose XNNPACK runs the whole composite", 0),
    ],
)
def test_a_composite_is_credited_to_whoever_runs_it(load, composites, name, ending, runs):
    line = f"subgraph 1 (composite {name!r}) node 5 SOFTMAX{ending}"
    assert placement_and_runs(load(files.attention(name))) == ([line], runs)


def test_a_composite_inside_another(load, composites):
    *callers, inner = graphs = files.subgraphs(3)
    outputs = [[files.composite(g, [g.input(FLOATS)], FLOATS, index)] for index, g in enumerate(callers, 1)]
    model = load(files.serialize(graphs, [*outputs, [inner.softmax(inner.input(FLOATS), FLOATS)]]))
    (line,), runs = placement_and_runs(model)
    assert runs == 1 and line.startswith("subgraph 2 ")
    assert line.endswith(": edgesoftmax, except where XNNPACK runs the whole composite")


def test_the_branches_of_an_if(load):
    main, taken, other = graphs = files.subgraphs(3)
    y = main.node(files.IF, [main.input(es.TensorInfo((1,), "bool")), main.input(FLOATS)], FLOATS, [1, 2])
    source = es.TensorInfo((2, 5), "int8", 0.1, 0)
    steps = taken.node(builder.QUANTIZE, [taken.softmax(taken.input(FLOATS), FLOATS, beta=1e-35)], source)
    outputs = [
        [y],
        [taken.node(builder.DEQUANTIZE, [taken.softmax(steps, result_info("softmax", source))], FLOATS)],
        [other.softmax(other.input(FLOATS), FLOATS, log=True)],
    ]
    lines, runs = placement_and_runs(load(files.serialize(graphs, outputs)))
    assert runs == 1
    assert lines == [
        "subgraph 1 node 0 SOFTMAX: the interpreter; its beta is neither 0 nor from 1e-30 to 1e30 in size",
        "subgraph 1 node 2 SOFTMAX, int8 to int8: edgesoftmax",
        "subgraph 2 node 0 LOG_SOFTMAX, float32 to float32: edgesoftmax",
    ]
