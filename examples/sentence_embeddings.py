"""Embeds sentences with all-MiniLM-L6-v2, on NumPy and edgesoftmax alone.

pip install huggingface_hub safetensors tokenizers   # to fetch and read the model
python examples/sentence_embeddings.py "How do I boil an egg?" "Cook eggs in hot water." "It is raining."
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import edgesoftmax as es

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, MAX_TOKENS, EPSILON = 6, 12, 256, 1e-12


class MiniLM:
    def __init__(self):
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.parameters = p = load_file(hf_hub_download(MODEL, "model.safetensors"))
        for at in (f"encoder.layer.{layer}." for layer in range(LAYERS)):
            for kind in ("weight", "bias"):  # q, k and v are one product
                parts = [p.pop(f"{at}attention.self.{part}.{kind}") for part in ("query", "key", "value")]
                p[f"{at}qkv.{kind}"] = np.concatenate(parts)
            for name in ("qkv", "attention.output.dense", "intermediate.dense", "output.dense"):
                p[f"{at}{name}.weight"] = es.Weights(p[f"{at}{name}.weight"])

    def linear(self, x, name, **options):
        return es.linear(x, self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"], **options)

    def norm(self, x, name):
        return es.layer_norm(x, self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"], epsilon=EPSILON)

    def embed(self, sentences):
        """A vector of length 1 for each sentence."""
        encodings = self.tokenizer.encode_batch(sentences)
        tokens = np.array([each.ids for each in encodings])
        is_real = np.array([each.attention_mask for each in encodings], bool)
        words, places, kinds = (
            self.parameters[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        x = self.norm(words[tokens] + places[: tokens.shape[1]] + kinds[0], "embeddings.LayerNorm")

        for at in (f"encoder.layer.{layer}." for layer in range(LAYERS)):
            q, k, v = self.linear(x, f"{at}qkv").reshape(*tokens.shape, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
            mixed = np.empty_like(x)  # attention writes each head straight into its place
            heads = mixed.reshape(*tokens.shape, HEADS, -1).swapaxes(1, 2)
            es.attention(q, k, v, mask=is_real[:, None, None], int8=True, out=heads)
            x = self.linear(mixed, f"{at}attention.output.dense", residual=x)
            x = self.norm(x, f"{at}attention.output.LayerNorm")
            wide = self.linear(x, f"{at}intermediate.dense", activation="gelu")
            x = self.norm(self.linear(wide, f"{at}output.dense", residual=x), f"{at}output.LayerNorm")

        sums = x.sum(1, where=is_real[..., None])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    sentences = sys.argv[1:] or ["How do I boil an egg?", "Cook eggs in hot water for ten minutes.", "It is raining."]
    vectors = MiniLM().embed(sentences)
    print(f"Likeness to: {sentences[0]}")
    for sentence, vector in zip(sentences[1:], vectors[1:]):
        print(f"  {vector @ vectors[0]:5.2f}  {sentence}")
