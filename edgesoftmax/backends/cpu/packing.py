"""`es_pack_weights` on an array."""

from __future__ import annotations

import numpy as np

from ...core.arrays import HostArray
from ...core.errors import ArgumentError, OutOfMemoryError
from ...core.packed import new_bytes
from ...core.tensor_info import TensorInfo
from ...decoders import decoder_for
from .library import check, ffi, lib, struct
from .native_plan import info_struct


def pack(matrix: HostArray, info: TensorInfo) -> HostArray:
    """`matrix` is read through its strides, so a transpose costs no copy."""
    size = ffi.new("size_t *")
    check(lib.es_weights_size(*matrix.shape, size))
    try:
        packed = new_bytes(size[0])
    except MemoryError as error:
        raise OutOfMemoryError(f"no memory for packed weights of {size[0]} bytes") from error
    described, shape, strides = (
        info_struct(info),
        ffi.new("size_t[]", matrix.shape),
        ffi.new("ptrdiff_t[]", matrix.strides),
    )
    data = ffi.cast("void *", matrix.__array_interface__["data"][0])
    operand = struct("es_operand", info=described[0], data=data, rank=2, shape=shape, strides=strides)
    status = lib.es_pack_weights(operand, ffi.from_buffer(packed), len(packed), ffi.new("es_weights *"))
    if status == lib.ES_ERROR_WEIGHT:
        with np.errstate(all="ignore"):
            reals = decoder_for(info).decode(matrix)
        output, column = np.argwhere(~(abs(reals) <= np.finfo(np.float32).max))[0]
        raise ArgumentError(
            f"matrix[{output}, {column}] is {reals[output, column]}; each weight must be a finite float32"
        )
    check(status)
    return packed
