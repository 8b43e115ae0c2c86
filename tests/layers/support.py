"""Inputs, and what the linear layer should make of them, from docs/linear.md alone."""

import math

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def errors(y, x, matrix):
    """In units of the contract: the lengths of the row and of the output's weights, over the root of the inputs."""
    x, matrix = np.float64(x), np.float64(matrix)
    unit = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(matrix, axis=1)) / math.sqrt(x.shape[1])
    return (y - x @ matrix.T) / unit


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def depth_of(inputs):
    unit = next((size for size in (32, 64, 128, 256) if 12 * size >= inputs), 512)
    return math.ceil(inputs / unit) * unit


def unpacked(w):
    """The scales, the sums and the integers, each with a row for each output."""
    (outputs, inputs), padded = w.shape, math.ceil(w.shape[0] / 64) * 64
    scales, sums = (np.frombuffer(w.packed, kind, outputs, 64 + at) for kind, at in (("<f4", 0), ("<i4", 4 * padded)))
    panels = np.frombuffer(w.packed, np.int8, offset=64 + 8 * padded).reshape(-1, depth_of(inputs) // 4, 16, 4)
    return scales, sums, panels.swapaxes(1, 2).reshape(-1, depth_of(inputs))[:outputs].astype(np.int64)


def is_negated(position):
    h = (position + 1) * 0x9E3779B1 % 2**32
    h = (h ^ h >> 15) * 0x85EBCA6B % 2**32
    return (h ^ h >> 13) * 0xC2B2AE35 % 2**32 >= 2**31


def rotated(x):
    """Sixteen times the rotation of each row, in the type of `x` and in the kernels' order."""
    depth = depth_of(x.shape[1])
    rest, blocks = np.zeros((len(x), depth), x.dtype), []
    rest[:, : x.shape[1]] = np.where([is_negated(i) for i in range(x.shape[1])], -x, x)
    while rest.shape[1]:
        size = next(size for size in (512, 256, 128, 64, 32) if size <= rest.shape[1])
        block, rest = rest[:, :size] * x.dtype.type(16 / math.sqrt(size)), rest[:, size:]
        for stage in range(size.bit_length() - 1):
            a, b = np.moveaxis(block.reshape(len(x), -1, 2, 2**stage), 2, 0)
            block = np.stack([a + b, a - b], 2).reshape(len(x), size)
        blocks.append(block)
    return np.hstack(blocks)


def in_integers(x, w, bias=0):
    """The very bits of a linear layer without an activation, for ordinary rows."""
    scales, _, integers = unpacked(w)
    rows = rotated(x)
    largest = abs(rows).max(1, keepdims=True)
    sums = np.rint(rows * (np.float32(127) / largest)).astype(np.int64) @ integers.T
    return np.float32(sums) * (largest / np.float32(127 * 16)) * scales + np.float32(bias)
