"""A transformer's block, written once for a network, for the functions and for PyTorch."""

from functools import partial
from types import SimpleNamespace

import numpy as np

import edgesoftmax as es

WIDTH, HEADS = 48, 4
TOKENS = es.TensorInfo((None, None, WIDTH), "float32")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def matrix(outputs, inputs, seed=0):
    return normal(outputs, inputs, seed=seed) / np.float32(inputs**0.5)


def parameters(pack=es.Weights):
    shapes = {**dict.fromkeys("qkvo", (WIDTH, WIDTH)), "up": (80, WIDTH), "down": (WIDTH, 80)}
    return {name: pack(matrix(*shape, seed)) for seed, (name, shape) in enumerate(shapes.items())}


def block(ops, x, w):
    """`ops` is a network, or has the same methods."""
    normed = ops.layer_norm(x, normal(WIDTH, seed=1), normal(WIDTH, seed=2), epsilon=1e-3)
    heads = [ops.reshape(ops.linear(normed, w[name]), (None, None, HEADS, WIDTH // HEADS)) for name in "qkv"]
    mixed = ops.attention(*(ops.transpose(each, (0, 2, 1, 3)) for each in heads), beta=0.1, causal=True, int8=True)
    x = ops.linear(ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (None, None, WIDTH)), w["o"], residual=x)
    wide = ops.linear(ops.rms_norm(x, normal(WIDTH, seed=3)), w["up"], normal(80), activation="gelu")
    return ops.linear(wide, w["down"], normal(WIDTH, seed=4), residual=x)


def encoder(w, blocks=2):
    """Its blocks share the weights `w`."""
    net = es.Network()
    x = net.input("x", TOKENS)
    for _ in range(blocks):
        x = block(net, x, w)
    net.output("y", x)
    return net


def _reshape(x, shape):
    return x.reshape(*x.shape[:2], *shape[2:])


def functions(backend):
    names = "linear", "layer_norm", "rms_norm", "attention"
    layers = {name: partial(getattr(es, name), backend=backend) for name in names}
    return SimpleNamespace(**layers, reshape=_reshape, transpose=np.transpose)


def in_pytorch(x):
    """What `encoder(parameters())` stands for, in float64."""
    import torch
    from torch.nn import functional

    def wide(array):
        return torch.as_tensor(array, dtype=torch.float64)

    def linear(x, w, bias=0, activation=None, residual=0):
        y = x @ w.T + wide(bias)
        return (functional.gelu(y) if activation else y) + residual

    ops = SimpleNamespace(
        linear=linear,
        layer_norm=lambda x, weight, bias, epsilon: functional.layer_norm(
            x, [WIDTH], wide(weight), wide(bias), epsilon
        ),
        rms_norm=lambda x, weight: x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * wide(weight),
        attention=lambda *qkv, beta, causal, int8: functional.scaled_dot_product_attention(
            *qkv, scale=beta, is_causal=causal
        ),
        reshape=_reshape,
        transpose=torch.permute,
    )
    w = parameters(wide)
    return block(ops, block(ops, wide(x), w), w).numpy()


def relative_error(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)
