"""What the shape engine claims of a model's tensors is what ONNX Runtime finds in a run."""

import numpy as np
import pytest
from onnx import helper

from edgesoftmax.onnx.model_file import ModelFile
from edgesoftmax.onnx.shapes.facts import Facts
from edgesoftmax.onnx.shapes.runtime_operators import RESULTS

from .support import Builder, accelerated, normal, operators, run

MICROSOFT = "com.microsoft"
X, ROW, IDS = normal(2, 5, 32), normal(32), np.zeros((2, 5), np.int32)
BYTES, STEP = np.ones((2, 5, 32), np.uint8), (np.float32(0.1), np.uint8(0))
WEIGHTS, HEADS = np.ones((32, 96), np.int8), {"num_heads": 2}
NO_CACHE = None, None, np.int32([4, 4]), np.array(5, np.int32)

# The operator, its inputs and its attributes.
NODES = [
    *((name, [X], {}) for name in ("FastGelu", "Gelu", "QuickGelu")),
    ("BiasGelu", [X, ROW], {}),
    ("RotaryEmbedding", [X, np.int64([0]), normal(8, 8), normal(8, 8)], {}),
    ("QLinearSoftmax", [BYTES, *STEP, *STEP], {"opset": 13}),
    *((name, [BYTES, *STEP, *STEP], {}) for name in ("QLinearSigmoid", "QLinearLeakyRelu")),
    *((name, [BYTES[0, :, :1], *STEP, BYTES[:, :1], *STEP, *STEP], {}) for name in ("QLinearAdd", "QLinearMul")),
    *((name, [X, X, ROW], {}) for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")),
    ("EmbedLayerNormalization", [IDS, None, normal(9, 32), normal(7, 32), None, ROW, ROW], {}),
    (
        "QEmbedLayerNormalization",
        [IDS, IDS, *[BYTES[0]] * 3, *BYTES[0, :2], IDS, *np.repeat(STEP[0], 5), *np.repeat(STEP[1], 5)],
        {},
    ),
    ("QuantizeLinear", [X, *STEP], {}),
    ("DequantizeLinear", [BYTES, *STEP], {}),
    ("FusedMatMul", [X, normal(3, 1, 7, 32)], {"transB": 1}),
    ("FusedMatMul", [X, normal(5, 4)], {"transA": 1}),
    ("FusedGemm", [X[0], normal(7, 32)], {"transB": 1, "activation": "Relu"}),
    ("DynamicQuantizeMatMul", [X, WEIGHTS, STEP[0]], {}),
    ("MatMulIntegerToFloat", [BYTES, WEIGHTS, STEP[0], STEP[0]], {}),
    ("MatMulNBits", [X, np.ones((6, 1, 16), np.uint8), normal(6)], {"K": 32, "N": 6, "bits": 4, "block_size": 32}),
    ("Attention", [X, normal(32, 48), normal(48)], HEADS),
    ("Attention", [X, normal(32, 40), normal(40)], {**HEADS, "qkv_hidden_sizes": [16, 16, 8]}),
    ("QAttention", [BYTES, WEIGHTS, normal(96), STEP[0], STEP[0]], HEADS),
    ("MultiHeadAttention", [X, normal(2, 3, 32), normal(2, 3, 8)], HEADS),
    ("MultiHeadAttention", [X, normal(2, 2, 3, 16), normal(2, 2, 3, 16)], HEADS),
    ("GroupQueryAttention", [X, normal(2, 5, 16), normal(2, 5, 16), *NO_CACHE], {**HEADS, "kv_num_heads": 1}),
    ("GroupQueryAttention", [normal(2, 5, 64), None, None, *NO_CACHE], {**HEADS, "kv_num_heads": 1}),
    *((name, [X, ROW], {"domain": ""}) for name in ("LayerNormalization", "SimplifiedLayerNormalization")),
]


def facts_of(model):
    """The type and the shape of each output."""
    file = ModelFile.open(model)
    facts = Facts(file)
    return [(facts.types.get(value), facts.shapes.get(value)) for value in file.graph.outputs]


def test_each_of_the_runtimes_operators_has_a_case():
    theirs = [name for name in RESULTS if not name.startswith("edgesoftmax.")]  # ours are tested with their rules
    assert {name for name, _, _ in NODES} == {name.rpartition(".")[2] for name in theirs}


@pytest.mark.parametrize(("name", "inputs", "attributes"), NODES, ids=[name for name, _, _ in NODES])
def test_the_runtimes_own_operators(name, inputs, attributes):
    b, attributes = Builder(opset=16), {"domain": MICROSOFT, **attributes}
    getattr(b, name)(b.input(inputs[0]), *("" if each is None else each for each in inputs[1:]), **attributes)
    described = RESULTS[f"{attributes['domain']}.{name}".lstrip(".")]
    count = 3 if name == "GroupQueryAttention" else max(described) + 1  # it must give its cache
    b.nodes[0].output[:] = [f"y{position}" for position in range(count)]
    model = b.model(*(f"y{position}" for position in described))
    assert facts_of(model) == [(helper.np_dtype_to_tensor_dtype(y.dtype), y.shape) for y in run(model, b.feeds)]


def test_a_chain_after_the_runtimes_operators_is_fused(tmp_path):
    b, random = Builder(), np.random.default_rng(0)
    x = b.BiasGelu(b.input(X, ["batch", "tokens", 32]), ROW, domain=MICROSOFT)

    def heads(order):
        weights, sizes = random.integers(256, size=(32, 1, 16), dtype=np.uint8), {"K": 32, "N": 32, "block_size": 32}
        y = b.MatMulNBits(x, weights, normal(32) / 50, bits=4, **sizes, domain=MICROSOFT)
        return b.Transpose(b.Reshape(y, [0, 0, 4, -1]), perm=order)

    model = b.model(b.MatMul(b.Softmax(b.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))), heads([0, 2, 1, 3])))
    target, _ = accelerated(model, tmp_path)
    assert "EdgeAttention" in operators(target)
    np.testing.assert_allclose(run(target, b.feeds)[0], run(model, b.feeds)[0], atol=1e-4)


def test_sizes_are_equal_only_if_they_are_so_in_every_run():
    b = Builder()
    x = b.input(normal(5), ["n"])
    n, two = b.Shape(x), np.int64([2])
    lengths = b.Div(b.Mul(n, two), two), b.Mul(b.Div(n, two), two), b.Sub(b.Add(n, two), n), b.Div([-7], [-2])
    model = b.model(b.Identity(x), *(b.Expand(0.0, length) for length in lengths))
    (_, given), *others = facts_of(model)
    assert [shape == given for _, shape in others] == [True, False, False, False] and others[-1][1] == (3,)
    assert [len(y) for y in run(model, b.feeds)] == [5, 5, 4, 2, 3]
