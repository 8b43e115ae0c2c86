"""A caller's inputs to a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arrays import HOST, HostArray, device_of
from ..core.dtypes import DType, is_float
from ..core.errors import ArgumentError
from ..core.qtensor import unlabel
from ..core.quantization import Quantization, to_stored
from ..core.tensor_info import TensorInfo, quantization_of, shape_fits


def name_inputs(given: Any, expected: Mapping[str, TensorInfo]) -> dict[str, Any]:
    """The argument of `Model.run` as one value for each expected name."""
    if not isinstance(given, Mapping):
        if len(expected) != 1:
            raise ArgumentError(f"the model has the inputs {list(expected)}; pass a dict with those keys")
        return dict.fromkeys(expected, given)
    if given.keys() != expected.keys():
        missing = [f"{name!r} is missing" for name in expected if name not in given]
        unknown = [f"{name!r} is unknown" for name in given if name not in expected]
        raise ArgumentError(f"input {', '.join(missing + unknown)}; the model takes {list(expected)}")
    return dict(given)


def as_input(
    name: str, value: Any, info: TensorInfo, check_size: Callable[[str, Sequence[int], int], None] | None = None
) -> HostArray:
    """The caller's value as the engine stores it: floats are quantized, and stored integers pass as they are."""
    argument = f"input {name!r}"
    array, given = unlabel(value, argument)
    if device_of(array) != HOST:
        raise ArgumentError(f"{argument} is in {device_of(array)} memory; copy it to the host first")
    if not shape_fits(array.shape, info.shape):
        raise ArgumentError(f"{argument} has the shape {array.shape}, but the model takes {info.shape}")
    if check_size:
        check_size(argument, array.shape, info.dtype.itemsize)
    if (array.dtype.kind, info.dtype.kind) == ("U", "S"):
        array = np.char.encode(array, "utf-8")
    wanted = quantization_of(info)
    same_type = array.dtype.newbyteorder("=") == info.dtype
    if given is not None and not (same_type and wanted is not None and _agree(given, wanted)):
        raise ArgumentError(
            f"{argument} is {TensorInfo(array.shape, array.dtype, *given)}, but the model takes {info}; "
            "pass its .dequantize()"
        )
    if wanted is not None and is_float(array.dtype):
        reals = array.astype(np.float64)
        if np.isnan(reals).any():
            raise ArgumentError(f"{argument} holds a NaN, which {info.dtype} cannot store; replace it")
        array = to_stored(reals, info.dtype, wanted)
    elif not same_type and (wanted is not None or not _converts(array, info.dtype)):
        also = "" if wanted is None else ", or floats to be quantized"
        raise ArgumentError(f"{argument} is {array.dtype}, but the model takes {info.dtype}{also}")
    return np.require(array, info.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _agree(given: Quantization, wanted: Quantization) -> bool:
    """A model file holds its scales as float32."""
    return given[1:] == wanted[1:] and np.allclose(given.scale, wanted.scale, rtol=2**-23, atol=0)


def _converts(array: HostArray, dtype: DType) -> bool:
    """Whether casting keeps the meaning. Narrow integers may be quantized, so they never become floats."""
    if is_float(dtype):
        return is_float(array.dtype) or (array.dtype.kind == "i" and array.itemsize >= 4)
    if dtype.kind in "iu":
        return array.dtype.kind in "iu" and np.array_equal(array.astype(dtype), array)
    return array.dtype.kind == dtype.kind
