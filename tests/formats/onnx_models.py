"""ONNX models made with ONNX's own helpers, and ONNX Runtime as their oracle."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import edgesoftmax as es
from tests.graph.networks import stored


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(","), [output], **attributes)


def make_model(nodes, shape=(None, 6, 10), dtype="float32", opset=18, **constants):
    """Its input is "x" and its output "y"."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_in_onnxruntime(model, inputs, optimize=False):
    """`model` is a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString() if hasattr(model, "graph") else model, options)
    results = session.run(None, {name: stored(value) for name, value in inputs.items()})
    return dict(zip((output.name for output in session.get_outputs()), results))


def load(model, **cut):
    return es.load(es.import_onnx(model, **cut))
