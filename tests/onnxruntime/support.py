"""Writing small ONNX models, and running them in ONNX Runtime before and after `accelerate`."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import edgesoftmax as es


class Builder:
    """`builder.MatMul(a, b)` adds a node and returns its output. An operand that is no name becomes a constant."""

    def __init__(self, opset=17, rounds=True):
        """Without `rounds`, a Q/DQ pair inside a chain only saturates."""
        self.rounds = rounds
        self.opset, self.nodes, self.constants, self.declared, self.feeds = opset, [], [], [], {}

    def input(self, value, shape=None):
        name = f"input{len(self.feeds)}"
        self.feeds[name] = value
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.declared.append(helper.make_tensor_value_info(name, code, value.shape if shape is None else shape))
        return name

    def constant(self, value):
        if isinstance(value, str):
            return value
        value = np.float32(value) if isinstance(value, float) else np.asarray(value)
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, **attributes):
            name = f"{op}{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, list(map(self.constant, inputs)), [name], name, **attributes))
            return name

        return add

    def rounded(self, x, scale, zero_point):
        steps = np.float32(scale), zero_point
        return self.DequantizeLinear(self.QuantizeLinear(x, *steps), *steps)

    def inner_pair(self, x, scale, zero_point):
        if self.rounds:
            return self.rounded(x, scale, zero_point)
        limits = np.iinfo(zero_point.dtype)
        return self.Clip(x, *(float((end - int(zero_point)) * scale) for end in (limits.min, limits.max)))

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.declared, results, self.constants)
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(d, 1) for d in {n.domain for n in self.nodes} if d),
        ]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def session(model, threads=1, optimized=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.register_custom_ops_library(es.onnxruntime_path())
    return onnxruntime.InferenceSession(
        model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options
    )


def run(model, feeds, **options):
    return session(model, **options).run(None, feeds)


def accelerated(model, folder, **options):
    """The rewritten model and the report."""
    onnx.save(model, folder / "source.onnx")
    report = es.accelerate(folder / "source.onnx", folder / "target.onnx", **options)
    return onnx.load(folder / "target.onnx"), report


def assert_same_meaning(model, feeds, folder, truth=None, tolerance=3e-5):
    """`truth` is the model to compare with, if not the source itself."""
    target, report = accelerated(model, folder)
    for ours, theirs in zip(run(target, feeds), run(truth or model, feeds, optimized=False)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(
            ours,
            theirs,
            0,
            tolerance * max(1, abs(theirs).max(initial=0, where=np.isfinite(theirs))),
            err_msg=str(report),
        )
    return target, report


def operators(model):
    return [node.op_type for node in model.graph.node]


def normal(*shape, seed=None):
    return np.random.default_rng(shape if seed is None else seed).normal(size=shape).astype(np.float32)


def qkv(builder, queries=20, keys=24, depth=8, heads=3):
    """As the products read them."""
    shapes = (2, heads, queries, depth), (2, heads, depth, keys), (2, heads, keys, depth)
    return [builder.input(normal(*shape, seed=seed)) for seed, shape in enumerate(shapes)]


def block(builder=None):
    """A whole model, which is no head."""
    b = builder or Builder()
    x = b.input(normal(2, 20, 16), ["batch", "tokens", 16])
    q, k, v = (b.MatMul(x, normal(16, 16, seed=seed) / 4) for seed in range(3))
    return b.model(b.MatMul(b.Softmax(b.MatMul(q, b.Transpose(k, perm=[0, 2, 1]))), v)), b.feeds
