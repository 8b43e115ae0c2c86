"""Checksums of what TFLite's reference kernels give, for machines that have no interpreter.

The recipe is short in C too. Element i is the top 8 or 16 bits of the i-th state after 1 of
s = 1664525 s + 1013904223 (mod 2^32). Beta is 1, the zero point 0, and the checksum is the
32-bit FNV-1a of the output's little-endian bytes.
"""

import numpy as np

import edgesoftmax as es

SHAPE = (40, 25)
SCALES = {"int8": 3 / 64, "uint8": 3 / 64, "int16": 3 / 16384}

GOLDEN = {
    ("softmax", "int8", "int8"): 0x8E782D53,
    ("softmax", "uint8", "uint8"): 0x19F25097,
    ("softmax", "int8", "int16"): 0x9E65F2AB,
    ("softmax", "uint8", "int16"): 0xE26E89F6,
    ("softmax", "int16", "int16"): 0xA194A1D4,
    ("log_softmax", "int8", "int8"): 0x286B4A07,
    ("log_softmax", "uint8", "uint8"): 0xE201534E,
}


def golden_input(dtype):
    state, states = 1, []
    for _ in range(SHAPE[0] * SHAPE[1]):
        state = (1664525 * state + 1013904223) % 2**32
        states.append(state)
    tops = np.array(states, np.uint32) >> (32 - np.iinfo(dtype).bits)
    return es.QTensor(tops.astype(dtype).reshape(SHAPE), SCALES[dtype])


def checksum(array):
    value = 2166136261
    for byte in array.astype(array.dtype.newbyteorder("<")).tobytes():
        value = (value ^ byte) * 16777619 % 2**32
    return value
