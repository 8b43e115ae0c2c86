"""The C interface's structs and calls, without the Python layer's own checks in the way."""

import math

import numpy as np

from edgesoftmax.backends.cpu.library import ffi, lib
from tests.support.contract import is_quantized, stored, type_name

NULL = ffi.NULL


def struct(name, **fields):
    """A new struct, and the arrays that it points into: `struct(...)[0]` lives as long as the pair."""
    return ffi.new(f"{name} *", {"size": ffi.sizeof(name), **fields}), fields


def constant(name):
    return getattr(lib, f"ES_{name.upper()}")


def pointer(array):
    return ffi.cast("void *", array.ctypes.data)


def info_of(tensor):
    fields = {"type": constant(type_name(tensor))}
    if is_quantized(tensor) and tensor.channel_axis is None:
        fields.update(scale=tensor.scale, zero_point=tensor.zero_point)
    elif is_quantized(tensor):
        fields.update(
            channels=len(tensor.scale),
            channel_stride=math.prod(stored(tensor).shape[tensor.channel_axis + 1 :]),
            scales=ffi.new("double[]", tensor.scale),
            zero_points=ffi.new("int32_t[]", tensor.zero_point),
        )
    return struct("es_tensor_info", **fields)


def mask_of(mask, shape, **changes):
    full = np.broadcast_to(mask, shape)
    sizes, strides = ffi.new("size_t[]", shape), ffi.new("ptrdiff_t[]", full.strides)
    fields = {"data": pointer(full), "rank": len(shape), "shape": sizes, "strides": strides}
    return struct("es_mask", **{**fields, **changes})
