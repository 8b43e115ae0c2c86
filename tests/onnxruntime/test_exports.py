"""Blocks as PyTorch's exporter and ONNX Runtime's quantizers really write them."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from edgesoftmax.onnx.rewrite.attention import heads

from .support import Builder, accelerated, assert_same_meaning, normal, operators, run

HEADS, DEPTH = 4, 16


def bert(q, k, v, kept):
    scores = q @ k.transpose(-1, -2) / DEPTH**0.5 + (1.0 - kept.float()) * torch.finfo(torch.float32).min
    return scores.softmax(-1) @ v


def whisper(q, k, v, kept):
    return ((q * DEPTH**-0.25) @ (k.transpose(-1, -2) * DEPTH**-0.25)).softmax(-1) @ v


def masked_fill(q, k, v, kept):
    scores = q @ k.transpose(-1, -2) * DEPTH**-0.5
    return scores.masked_fill((~kept).expand_as(scores), -1e9).softmax(-1) @ v


def fused(q, k, v, kept):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, kept)


def shared_heads(q, k, v, kept):
    def repeat(x):
        batch, _, tokens, depth = x.shape
        return x[:, :2, None].expand(batch, 2, HEADS // 2, tokens, depth).reshape(batch, HEADS, tokens, depth)

    return fused(q, repeat(k), repeat(v), kept)


def causal(q, k, v, kept):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


class Block(torch.nn.Module):
    def __init__(self, attend):
        super().__init__()
        torch.manual_seed(0)
        self.attend = attend
        self.layers = torch.nn.ModuleList(torch.nn.Linear(HEADS * DEPTH, HEADS * DEPTH) for _ in range(4))

    def forward(self, x, kept):
        batch, tokens, _ = x.shape
        q, k, v = (layer(x * 2).view(batch, tokens, -1, DEPTH).transpose(1, 2) for layer in self.layers[:3])
        return self.layers[3](self.attend(q, k, v, kept[:, None, None]).transpose(1, 2).reshape(batch, tokens, -1))


def feeds(batch, tokens, padding=0):
    return {
        "x": normal(batch, tokens, HEADS * DEPTH),
        "kept": np.tile(np.arange(tokens) < tokens - padding, (batch, 1)),
    }


def export(attend, path, kind=Block, **options):
    sizes = {0: "batch", 1: "tokens"}
    options = {"dynamo": False, "dynamic_axes": {"x": sizes, "kept": sizes}, **options}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = tuple(map(torch.from_numpy, feeds(2, 5).values()))
        torch.onnx.export(kind(attend).eval(), example, path, input_names=["x", "kept"], verbose=False, **options)
    return onnx.load(path)


def inputs_of(model, given):
    return {value.name: given[value.name] for value in model.graph.input}


@pytest.mark.parametrize(
    "attend, opset", [(bert, 11), (bert, 17), (whisper, 17), (masked_fill, 13), (fused, 14), (shared_heads, 17)]
)
def test_the_tracing_exporter(attend, opset, tmp_path):
    model = export(attend, tmp_path / "block.onnx", opset_version=opset)
    for given in feeds(1, 1), feeds(3, 90, padding=40):
        target, report = assert_same_meaning(model, inputs_of(model, given), tmp_path)
        assert len(report.fused) == 1 and "Expand" not in operators(target), report
    assert "Transpose" not in operators(target) or attend is shared_heads


def test_the_graph_capturing_exporter(tmp_path):
    sizes = {0: "batch", 1: "tokens"}
    model = export(fused, tmp_path / "block.onnx", dynamo=True, dynamic_axes=None, dynamic_shapes=(sizes, sizes))
    target, report = assert_same_meaning(model, feeds(3, 90, padding=40), tmp_path)
    assert len(report.fused) == 1 and "Transpose" not in operators(target), report


@pytest.mark.parametrize("attend", [fused, shared_heads, causal])
def test_the_attention_operator_of_opset_23(attend, monkeypatch, tmp_path):
    def with_whole_mask(q, k, v, kept):  # ONNX Runtime takes no other
        return attend(q, k, v, kept.expand(-1, 1, q.shape[2], -1))

    monkeypatch.setattr(heads, "LEAST_PRODUCTS", 0)
    sizes = {0: "batch", 1: "tokens"}
    options = {"dynamo": True, "dynamic_axes": None, "dynamic_shapes": (sizes, sizes), "opset_version": 23}
    model = export(with_whole_mask, tmp_path / "block.onnx", **options)
    target, report = assert_same_meaning(model, inputs_of(model, feeds(3, 90, padding=40)), tmp_path)
    assert "Attention" in operators(model) and len(report.fused) == 1 and "Attention" not in operators(target), report
    assert "Transpose" not in operators(target) or attend is shared_heads


class BertLayer(Block):
    """The runtime's optimizer looks for attention between two norms."""

    def __init__(self, attend):
        super().__init__(attend)
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(HEADS * DEPTH) for _ in range(2))
        for parameter in self.norms.parameters():
            torch.nn.init.uniform_(parameter)

    def forward(self, x, kept):
        def parted(layer):
            return layer(x).view(*x.shape[:2], HEADS, DEPTH).permute(0, 2, 1, 3)

        x = self.norms[0](x + x.relu())
        y = self.attend(*map(parted, self.layers[:3]), kept.unsqueeze(1).unsqueeze(2)).permute(0, 2, 1, 3)
        return self.norms[1](self.layers[3](y.reshape(*x.shape[:2], HEADS * DEPTH)) + x)


@pytest.mark.parametrize("name", ["Attention", "QAttention", "MultiHeadAttention"])
def test_what_the_runtimes_optimizer_writes(name, monkeypatch, tmp_path):
    monkeypatch.setattr(heads, "LEAST_PRODUCTS", 0)
    path, options = tmp_path / "block.onnx", optimizer.FusionOptions("bert")
    options.use_multi_head_attention = name == "MultiHeadAttention"
    exact = export(bert, path, BertLayer, opset_version=17)
    optimizer.optimize_by_fusion(exact, "bert", HEADS, HEADS * DEPTH, options).save_model_to_file(str(path))
    if name == "QAttention":
        choices = {"op_types_to_quantize": ["Attention"], "extra_options": {"DefaultTensorType": 1}}
        quantization.quantize_dynamic(path, path, per_channel=True, reduce_range=True, **choices)
    model = onnx.load(path)
    target, report = assert_same_meaning(model, feeds(3, 90, padding=40), tmp_path)
    assert name in operators(model) and len(report.fused) == 1 and name not in operators(target), report


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("activations", ["QInt8", "QUInt8", "dynamic", "raised opset"])
def test_a_quantized_block_is_fused_and_no_further_from_the_float_one(activations, tmp_path):
    source, path = tmp_path / "block.onnx", tmp_path / "quantized.onnx"
    exact = export(bert, source, opset_version=11)
    if activations == "raised opset":
        onnx.save(onnx.version_converter.convert_version(exact, 13), source)
    if activations == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        dtype = quantization.QuantType["QUInt8" if " " in activations else activations]
        options = {"op_types_to_quantize": ["MatMul", "Softmax"], "reduce_range": True}
        samples = Samples([feeds(2, 99), feeds(2, 101)])
        quantization.quantize_static(source, path, samples, activation_type=dtype, **options)
    model, given = onnx.load(path), feeds(2, 100)
    target, report = accelerated(model, tmp_path)
    assert ("float32" if activations == "dynamic" else "int8") in report.fused[0].detail, report
    assert "Transpose" not in operators(target)
    before, after = (np.linalg.norm(run(each, given)[0] - run(exact, given)[0]) for each in (model, target))
    assert after <= before * (1.001 if activations == "dynamic" else 1)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("fill", [0, -300, -1e4])
@pytest.mark.parametrize("limits", [("", 2.0), (-5.1, 5.1), (-80.0, 8.0), (0.0, ""), ("", 1e3), None])
def test_a_clip_that_the_quantizer_folds_into_a_range_is_kept(limits, fill, symmetric, tmp_path):
    b = Builder()
    q, k, v = (b.input(2 * normal(*shape, seed=i)) for i, shape in enumerate([(2, 64, 16), (2, 16, 64), (2, 64, 16)]))
    scores = b.Mul(b.MatMul(q, k), 0.25)
    if fill:  # a mask makes the range coarse
        scores = b.Add(scores, b.input(np.where(np.arange(64) < 50, 0, fill).astype("f")))
    exact = b.model(b.MatMul(b.Softmax(b.Clip(scores, *limits) if limits else b.Relu(scores)), v))
    exact.graph.output[0].type.CopyFrom(exact.graph.input[0].type)
    onnx.save(exact, tmp_path / "exact.onnx")
    path, options = tmp_path / "quantized.onnx", {"ActivationSymmetric": symmetric}
    quantization.quantize_static(tmp_path / "exact.onnx", path, Samples([b.feeds]), extra_options=options)
    model = onnx.load(path)
    target, report = accelerated(model, tmp_path)
    before, after = (np.linalg.norm(run(each, b.feeds)[0] - run(exact, b.feeds)[0]) for each in (model, target))
    assert report.fused and after <= before, report


@pytest.mark.parametrize("attend", [bert, fused])
def test_dynamic_quantization_after_accelerating(attend, tmp_path):
    exact, given = export(attend, tmp_path / "block.onnx", opset_version=17), feeds(2, 100, padding=9)
    accelerated(exact, tmp_path)
    quantization.quantize_dynamic(tmp_path / "target.onnx", tmp_path / "quantized.onnx", reduce_range=True)
    model = onnx.load(tmp_path / "quantized.onnx")
    assert [operators(model).count(op) for op in ("EdgeAttention", "MatMulInteger")] == [1, 4]
    np.testing.assert_allclose(run(model, given)[0], run(exact, given)[0], atol=0.1)
