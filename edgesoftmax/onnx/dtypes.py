"""ONNX's numbers for the types that a head can hold."""

from __future__ import annotations

from onnx import TensorProto

from ..core.dtypes import DType, as_dtype, name_of
from ..core.errors import ArgumentError

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_CODES: dict[str, int] = {
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
    **{name: getattr(TensorProto, name.upper()) for name in ("float16", "bfloat16", "bool", *_INTEGERS)},
}


def code_of(dtype: DType) -> int:
    return _CODES[name_of(dtype)]


def dtype_of(code: int) -> DType:
    for name, known in _CODES.items():
        if known == code:
            return as_dtype(name)
    given = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
    raise ArgumentError(f"the ONNX type {given} is not supported; use one of {', '.join(_CODES)}")
