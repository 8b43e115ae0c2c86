"""Reading the inputs of `run`, each in the format that its file's name says."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from ..core.arrays import HostArray
from ..core.dtypes import DType, as_storage_dtype, is_float, is_quantized
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..core.tensor_info import TensorInfo, shape_fits
from ..formats.tensor_files import is_npy, list_names, names_in_npz, read_npy, read_npz, read_raw
from ..formats.text_tensors import DELIMITERS, read_lists, read_table

TENSOR_SUFFIXES = (".npy", ".npz", ".json", *DELIMITERS)
_EXACT_INTEGERS = 2**53  # of float64, in which text is read


class _HasInputs(Protocol):
    @property
    def inputs(self) -> Mapping[str, TensorInfo]: ...


def split_source(source: str) -> tuple[Path, str | None]:
    """A file, and the name of an array in it if that is written as in scores.npz:logits."""
    match = re.fullmatch(r"(.*?\.(?:npz|json)):(.*)", source, re.IGNORECASE)
    return (Path(match[1]), match[2]) if match and not os.path.exists(source) else (Path(source), None)


def find_inputs(words: Sequence[str], model: _HasInputs) -> tuple[Mapping[str, str], Mapping[str, TensorInfo]]:
    """The source of each input, and what the model takes there. The words are NAME=FILE, or one .npz of them all."""
    inputs_among = getattr(model, "inputs_among", lambda names: model.inputs)  # only a .tflite model has signatures
    if len(words) == 1 and words[0].lower().endswith(".npz") and os.path.exists(words[0]):
        held = names_in_npz(Path(words[0]))
        infos = inputs_among(held)
        if all(name in held for name in infos):
            return {name: f"{words[0]}:{name}" for name in infos}, infos
        if len(infos) > 1:
            raise ArgumentError(
                f"{words[0]} holds the arrays {list_names(held)}, but the model takes {list_names(infos)}; "
                f"save them under those names, or write NAME={words[0]}:ARRAY for each"
            )
    sources = by_name(words, model.inputs, "input")
    return sources, inputs_among(sources)


def by_name(words: Sequence[str], names: Collection[str], role: str) -> Mapping[str, str]:
    """Read NAME=FILE words. Names and files may hold "=", so `names` split the words."""
    files: dict[str, str] = {}
    for word in words:
        name = max((name for name in names if word.startswith(f"{name}=")), key=len, default=None)
        if name is None and role == "input" and "=" in word and not os.path.exists(split_source(word)[0]):
            name = word.partition("=")[0]  # the model judges it, since it may also take its signatures' names
        if name is None and len(names) != 1:
            raise ArgumentError(
                f"the model has the {role}s {list(names)}; write {word!r} as NAME=FILE with one of them"
            )
        name, file = (next(iter(names)), word) if name is None else (name, word[len(name) + 1 :])
        if name in files:
            raise ArgumentError(f"the {role} {name!r} has two files; give it one")
        files[name] = file
    return files


def read_tensor(source: str, args: argparse.Namespace, wanted: TensorInfo | None = None) -> HostArray | QTensor:
    """`wanted` is what a model takes, which supplies the type and the leading axes that text lacks."""
    data = _read_array(source, args, wanted)
    if args.scale is None and args.zero_point is None:
        return data
    if not is_quantized(data.dtype):
        raise ArgumentError(
            f"--scale and --zero-point describe an int8, uint8 or int16 input, but {source} is {data.dtype}; "
            "for text or a raw dump, give --input-dtype"
        )
    if args.scale is None:
        raise ArgumentError("--zero-point needs --scale")
    return QTensor(data, args.scale, args.zero_point or 0)


def _read_array(source: str, args: argparse.Namespace, wanted: TensorInfo | None) -> HostArray:
    path, name = split_source(source)
    dtype = as_storage_dtype(args.input_dtype) if args.input_dtype else None
    if args.shape and dtype is not None:
        return read_raw(path, args.shape, dtype)
    suffix = ".npy" if is_npy(path) else path.suffix.lower()
    is_text = suffix == ".json" or suffix in DELIMITERS
    if args.shape or (dtype is not None and not is_text):
        raise ArgumentError("a raw dump needs both --shape and --input-dtype; other files know their shape")
    if not is_text:
        return read_npz(path, name) if suffix == ".npz" else read_npy(path)

    values = read_lists(path, name) if suffix == ".json" else read_table(path, DELIMITERS[suffix])
    if wanted is not None:
        values = _with_rank_of(wanted, values)
        dtype = _type_for(wanted, values, source) if dtype is None else dtype
    return values if dtype is None else _convert(values, dtype, source)


def _with_rank_of(wanted: TensorInfo, values: HostArray) -> HostArray:
    """Adds or drops leading axes of size 1, where that makes the shape fit."""
    padded = (1,) * len(wanted.shape) + values.shape
    dropped, shape = padded[: values.ndim], padded[values.ndim :]
    return values.reshape(shape) if set(dropped) <= {1} and shape_fits(shape, wanted.shape) else values


def _type_for(wanted: TensorInfo, values: HostArray, source: str) -> DType:
    if wanted.scale is None:
        return wanted.dtype
    if np.array_equal(values, np.rint(values)):
        raise ArgumentError(
            f"{source} holds whole numbers, which may be the input's stored {wanted.dtype} or real values; "
            f"give --input-dtype {wanted.dtype} or float32, or a .npy file"
        )
    return values.dtype


def _convert(values: HostArray, dtype: DType, source: str) -> HostArray:
    """Floats may round. Nothing else may change."""
    if not is_float(dtype) and dtype.kind not in "biu":
        raise ArgumentError(f"{source} holds real numbers, but the model takes {dtype}")
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
        if is_float(dtype):
            changed = np.isfinite(values) & ~np.isfinite(converted)
        else:
            changed = (converted != values) | (abs(values) >= _EXACT_INTEGERS)
    if changed.any():
        raise ArgumentError(f"{source} holds {values[changed][0]:g}, which cannot be read as {dtype}")
    return converted
