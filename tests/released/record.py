"""Records a release: `python tests/released/record.py CHECKOUT FOLDER`, with that checkout's package on the path.

First add what the release brings to the lists and models below. Afterwards point NEWEST at the folder, and leave only
the .onnx and .npz files in the folder before it.
"""

import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from names import signature

import edgesoftmax as es

# The manual shows all of `es.__all__`, each method of a Network, and these.
ALSO_SHOWN = {
    "edgesoftmax.QTensor": "dequantize",
    "edgesoftmax.Plan": "__call__ bind",
    "edgesoftmax.Model": "run explain",
    "edgesoftmax.backends": "Device Operation SoftmaxDescriptor Workload register_backend",
    "edgesoftmax.decoders": "decoder_for encoder_for",
    "edgesoftmax.torch": "softmax log_softmax scatter_softmax scatter_log_softmax scatter_logsumexp",
    "edgesoftmax.tflite.delegate": "counters",
    "edgesoftmax.tflite.checker.testing": "Tolerance delegate_tests",
}
NEVER_CONSTRUCTED = {"Plan", "Model", "Device", "Operation", "SoftmaxDescriptor", "Workload"}
PROGRAM = re.compile(r"^(?: *<!-- needs: [^\n]* -->\n+)? *```(?:python|c)\n.*?^ *```", re.MULTILINE | re.DOTALL)

# Each operator and attribute that `accelerate` writes. Sizes vary, so that small inputs reach a replaced softmax.
WHOLE_MODEL = """
<ir_version: 8, opset_import: ["": 17]>
whole (float[B,2,L,8] q, float[B,S,2,8] k, float[B,2,S,8] v, float[B,1,L,S] bias, bool[B,1,1,S] keep, float[B,L,128] x)
   => (float[B,L,2,8] masked, float[B,2,L,8] quantized, float[B,L,128] p, float[B,L,128] logp,
       uint8[B,L,128] p8, int8[B,L,128] logp8)
<float beta = {0.35}, float fill = {-10000}, float step = {0.03}, int8 signed = {-3}, uint8 unsigned = {131},
 float p_step = {0.00390625}, uint8 p_zero = {0}, float logp_step = {0.0625}, int8 logp_zero = {127}> {
    kt = Transpose<perm = [0, 2, 3, 1]>(k)
    products = MatMul(q, kt)
    scaled = Mul(products, beta)
    filled = Where(keep, scaled, fill)
    scores = Add(filled, bias)
    weights = Softmax(scores)
    heads = MatMul(weights, v)
    masked = Transpose<perm = [0, 2, 1, 3]>(heads)

    q8 = QuantizeLinear(q, step, signed)
    k8 = QuantizeLinear(k, step, unsigned)
    v8 = QuantizeLinear(v, step, signed)
    qr = DequantizeLinear(q8, step, signed)
    kr = DequantizeLinear(k8, step, unsigned)
    vr = DequantizeLinear(v8, step, signed)
    krt = Transpose<perm = [0, 2, 3, 1]>(kr)
    products8 = MatMul(qr, krt)
    weights8 = Softmax(products8)
    quantized = MatMul(weights8, vr)

    p = Softmax(x)
    logp = LogSoftmax(x)

    xu = QuantizeLinear(x, step, unsigned)
    xur = DequantizeLinear(xu, step, unsigned)
    pr = Softmax(xur)
    p8 = QuantizeLinear(pr, p_step, p_zero)
    xs = QuantizeLinear(x, step, signed)
    xsr = DequantizeLinear(xs, step, signed)
    logpr = LogSoftmax(xsr)
    logp8 = QuantizeLinear(logpr, logp_step, logp_zero)
}
"""


def record_names(manual, folder):
    layers = [name for name, member in vars(es.Network).items() if callable(member) and name[0] != "_"]
    shown = {"edgesoftmax": es.__all__, "edgesoftmax.Network": layers}
    shown.update({owner: names.split() for owner, names in ALSO_SHOWN.items()})
    lines = []
    for owner, names in shown.items():
        for name in names:
            assert name == "__call__" or re.search(rf"\b{name}\b", manual), f"the manual never shows {name}"
            entry = None if name in NEVER_CONSTRUCTED else signature(f"{owner}.{name}")
            lines.append(f'"{owner}.{name}": {json.dumps(entry)}')
    (folder / "names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_programs(pages, checkout, folder):
    """Each page without its prose."""
    (folder / "manual").mkdir(exist_ok=True)
    for name, text in pages.items():
        if blocks := PROGRAM.findall(text):
            (folder / "manual" / name).write_text("\n\n".join(map(textwrap.dedent, blocks)) + "\n", encoding="utf-8")
    shutil.copyfile(checkout / "examples/c/keyword.c", folder / "manual/keyword.c")


def every_layer():
    """A network with each kind of layer and each operator of our ONNX domain, and inputs for it."""
    net, rng = es.Network(), np.random.default_rng(0)
    x, dy = (net.input(name, es.TensorInfo((None, 3, 4), "float32")) for name in ("x", "dy"))
    q = net.input("q", es.TensorInfo((2, 4), "int8", [0.1, 0.3], [1, -2], 0))
    cache = net.input("cache", es.TensorInfo((1, None, 4), "int8", 0.04, 3))
    index = net.input("index", es.TensorInfo((4,), "int64"))
    mask = net.input("mask", es.TensorInfo((3, 4), "bool"))
    targets = net.input("targets", es.TensorInfo((None, 3), "int64"))
    groups, keep, bias = [2, 0, 2], np.array([True, False, True, True]), np.float32([0.5, 0, -np.inf, -1])
    results = {
        "softmax": net.softmax(x, (0, 2), beta=-0.3),
        "log_softmax": net.log_softmax(q, dtype="int16"),
        "masked_softmax": net.softmax(x, mask=mask, dtype="uint8", scale=0.005, zero_point=7),
        "biased_softmax": net.softmax(x, 1, bias=dy),
        "masked_log_softmax": net.log_softmax(x, beta=0.5, mask=keep, bias=bias),
        "logsumexp": net.logsumexp(x, (1, 2), beta=2, keepdims=True),
        "masked_logsumexp": net.logsumexp(x, mask=mask, bias=bias),
        "cross_entropy": net.cross_entropy(x, targets, beta=0.5, bias=dy, ignore_index=-1),
        "masked_cross_entropy": net.cross_entropy(q, np.int64([3, 0]), mask=keep),
        "attention": net.attention(x, dy, dy, causal=True),
        "masked_attention": net.attention(x, cache, cache, beta=0.2, mask=mask, bias=bias),
        "quantized_attention": net.attention(cache, cache, cache, dtype="uint8", scale=0.05, zero_point=120),
        "softmax_grad": net.softmax_grad(dy, x, 1, beta=0.7),
        "log_softmax_grad": net.log_softmax_grad(dy, x),
        "scatter_softmax": net.scatter_softmax(x, index, -1, 5, 0.25, beta=2),
        "scatter_log_softmax": net.scatter_log_softmax(x, groups, 1, dtype="int8"),
        "scatter_softmax_grad": net.scatter_softmax_grad(dy, x, groups, 1),
        "scatter_log_softmax_grad": net.scatter_log_softmax_grad(dy, x, index),
        "glue": net.quantize(net.log(net.exp(net.scale(net.dequantize(q), 0.1))), "uint8", 0.02, 128),
        "channels": net.quantize(x, "int8", [0.05, 0.1, 0.2], [0, 5, -5], 1),
        "layout": net.cast(net.reshape(net.transpose(x), (4, -1)), "float16"),
    }
    rankings = {
        "top_k": net.top_k(x, 2, mask=mask, bias=dy),
        "log_top_k": net.top_k(x, 2, 1, beta=0.5, log=True, dtype="float16", index_dtype="int32"),
        "quantized_top_k": net.top_k(q, 1, dtype="uint8", index_dtype="uint8"),
        "quantized_log_top_k": net.top_k(x, 3, bias=bias, log=True, dtype="int16", index_dtype="uint16"),
    }
    for name, pair in rankings.items():
        results[f"{name}_values"], results[f"{name}_indices"] = pair
    for name, tensor in results.items():
        net.output(name, tensor)
    return net, {
        **{name: rng.normal(0, 2, (2, 3, 4)).astype(np.float32) for name in ("x", "dy")},
        "q": rng.integers(-60, 60, (2, 4), np.int8),
        "cache": rng.integers(-60, 60, (1, 4, 4), np.int8),
        "index": np.int64([4, 1, 1, 4]),
        "mask": ~np.eye(3, 4, dtype=bool),
        "targets": np.int64([[0, 3, -1], [2, 1, 1]]),
    }


def record_network(folder):
    """A quantized result is stored as its integers, and as `NAME.real`, which holds it to its scale and zero point."""
    net, arrays = every_layer()
    es.export_onnx(net, folder / "network.onnx")
    for name, result in es.load(folder / "network.onnx", ["reference"]).run(arrays).items():
        if isinstance(result, es.QTensor):
            arrays[f"{name}.real"], result = result.dequantize(), result.data
        arrays[name] = result
    np.savez_compressed(folder / "network.npz", **arrays)


def record_accelerated(folder):
    onnx.save(onnx.parser.parse_model(WHOLE_MODEL), folder / "original.onnx")
    report = es.accelerate(folder / "original.onnx", folder / "accelerated.onnx")
    assert (len(report.fused), len(report.replaced), len(report.left)) == (2, 4, 0), report

    rng = np.random.default_rng(0)
    shapes = {"q": (1, 2, 9, 8), "k": (1, 11, 2, 8), "v": (1, 2, 11, 8), "bias": (1, 1, 9, 11), "x": (1, 9, 128)}
    inputs = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    inputs["keep"] = rng.random((1, 1, 1, 11)) < 0.7
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(es.onnxruntime_path())
    session = onnxruntime.InferenceSession(folder / "accelerated.onnx", options)
    results = dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs)))
    np.savez_compressed(folder / "accelerated.npz", **inputs, **results)


def record(checkout, folder):
    assert checkout.resolve() in Path(es.__file__).resolve().parents, f"{es.__file__} is not the release's"
    paths = [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]
    pages = {path.name: path.read_text(encoding="utf-8") for path in paths}
    folder.mkdir(exist_ok=True)
    record_names("\n".join(pages.values()), folder)
    record_programs(pages, checkout, folder)
    record_network(folder)
    record_accelerated(folder)


if __name__ == "__main__":
    record(*map(Path, sys.argv[1:]))
