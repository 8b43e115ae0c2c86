"""The storage types, held as NumPy dtypes in native byte order."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from .errors import ArgumentError, missing_extra

DType = np.dtype[Any]

FLOAT_NAMES = ("float64", "float32", "float16", "bfloat16")
QUANTIZED_NAMES = ("int8", "uint8", "int16")
STORAGE_NAMES = FLOAT_NAMES + QUANTIZED_NAMES

BOOL: DType = np.dtype("bool")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")


def as_dtype(spec: Any, argument: str = "dtype") -> DType:
    """Read a name, a NumPy type or a PyTorch type."""
    if isinstance(spec, np.dtype) and spec.isnative:
        return spec
    if type(spec).__module__ == "torch":
        spec = str(spec).removeprefix("torch.")
    if isinstance(spec, str) and spec == "bfloat16":
        try:
            from ml_dtypes import bfloat16
        except ImportError as error:
            raise missing_extra("ml_dtypes", "bfloat16", "bfloat16", error) from error
        spec = bfloat16
    try:
        dtype: DType = np.dtype(spec)
    except (TypeError, ValueError, SyntaxError):
        raise ArgumentError(f"{argument} {spec!r} is not a type; use one of {', '.join(STORAGE_NAMES)}") from None
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_storage_dtype(spec: Any, argument: str = "dtype") -> DType:
    """Read a type that the operations can decode and encode."""
    dtype = as_dtype(spec, argument)
    if name_of(dtype) not in STORAGE_NAMES:
        raise ArgumentError(f"{argument} is {dtype}; use one of {', '.join(STORAGE_NAMES)}")
    return dtype


@lru_cache(maxsize=64)
def name_of(dtype: DType) -> str:
    """`dtype.name`, which NumPy otherwise rebuilds in Python on every access."""
    return dtype.name


@cache
def shared_instance(dtype: DType) -> DType:
    """The very object that NumPy gives new arrays of this type. It lives for good, so its address identifies it."""
    return np.empty(0, dtype.type).dtype


def is_float(dtype: DType) -> bool:
    return name_of(dtype) in FLOAT_NAMES


def is_quantized(dtype: DType) -> bool:
    return name_of(dtype) in QUANTIZED_NAMES


def integer_range(dtype: DType) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return int(limits.min), int(limits.max)
