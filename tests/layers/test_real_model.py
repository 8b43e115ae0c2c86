"""all-MiniLM-L6-v2: each layer on its real weights and activations, and the example beside PyTorch."""

import runpy

import numpy as np
import pytest
import torch
import transformers

import edgesoftmax as es
from tests.support.shared import ROOT

from .support import errors, rms

EXAMPLE = runpy.run_path(str(ROOT / "examples/sentence_embeddings.py"))
SENTENCES = [
    "Turn on the kitchen light.",
    "Yes",
    "The train to Leeds leaves at 7:45, from platform 2.",
    "Why does bread go stale more quickly in the fridge?",
    "A quiet, patient film that earns its last scene.",
    "Der Zug hat zwanzig Minuten Verspätung.",
    "Water the basil tomorrow morning, and remind me to buy more soil. " * 18,
]


@pytest.fixture(scope="module")
def in_float():
    """The embeddings, and each layer with its input and its output."""
    model, seen = transformers.AutoModel.from_pretrained(EXAMPLE["MODEL"], add_pooling_layer=False), []
    for layer in model.modules():
        if isinstance(layer, (torch.nn.Linear, torch.nn.LayerNorm)):
            layer.register_forward_hook(lambda layer, x, y: seen.append((layer, x[0][kept].numpy(), y[kept].numpy())))
    batch = transformers.AutoTokenizer.from_pretrained(EXAMPLE["MODEL"])(SENTENCES, padding=True, return_tensors="pt")
    kept = batch.attention_mask.bool()
    with torch.no_grad():
        sums = (model(**batch).last_hidden_state * kept[..., None]).sum(1)
    return torch.nn.functional.normalize(sums).numpy(), seen


def test_each_layer_keeps_its_contract(in_float):
    assert len(in_float[1]) == 6 * 8 + 1
    for layer, x, y in in_float[1]:
        weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
        if isinstance(layer, torch.nn.Linear):
            assert rms(errors(es.linear(x, es.Weights(weight)), x, weight)) <= 0.018
        else:
            np.testing.assert_allclose(es.layer_norm(x, weight, bias, epsilon=layer.eps), y, rtol=1e-5, atol=1e-5)


def test_the_example_gives_the_embeddings_of_the_float_model(in_float):
    cosines = (EXAMPLE["MiniLM"]().embed(SENTENCES) * in_float[0]).sum(1)
    assert cosines.mean() >= 0.999 and cosines.min() >= 0.995
