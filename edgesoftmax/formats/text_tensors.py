"""Tensors as text: a table with a row on each line, or nested lists in JSON. They are read as float64."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..core.arguments import MAX_RANK
from ..core.arrays import HostArray
from ..core.errors import ArgumentError
from ..support.outputs import Kind
from .tensor_files import choose_array
from .text_files import read_json, read_text

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_DELIMITER_NAMES = {",": "commas", "\t": "tabs", " ": "spaces"}

# Labels and settings come in files of the same suffixes, so only numbers make a file one of these.
TABLE = Kind("a table of numbers", rb"(?:\xef\xbb\xbf)?(?:[-+.,\deE\s]|nan|inf|(?:n|na|i|in)\Z)*\Z")
LISTS = Kind("a JSON list of numbers", rb"(?:\xef\xbb\xbf)?[-+.,\deE\s\[\]]*\Z")


def read_table(path: Path, delimiter: str) -> HostArray:
    """A matrix. A lone column is a vector, as numpy.savetxt writes one."""
    lines = _data_lines(read_text(path), delimiter)
    if not lines:
        raise ArgumentError(f"{path} holds no numbers; give a row of them on each line")
    rows = list(lines.values())
    try:
        values = _parse(rows, delimiter)
    except ValueError as error:
        raise ArgumentError(f"{path}, {_first_fault(lines, delimiter) or error}") from error
    _refuse_numbering(path, values, rows, delimiter)
    return values[:, 0] if values.shape[1] == 1 else values


def read_lists(path: Path, name: str | None = None) -> HostArray:
    """Nested lists: the whole file, an object's member of that name, or its only list."""
    lists = read_json(path)
    if isinstance(lists, dict):
        lists = lists[choose_array(path, [key for key, value in lists.items() if isinstance(value, list)], name)]
    elif name is not None:
        raise ArgumentError(f"{path} has no names for its arrays; leave out :{name}")
    uneven = f"{path} has lists of different lengths, or more than {MAX_RANK} deep; give each row as many numbers"
    try:
        cells = np.array(lists, object)  # asked for floats, NumPy would take null, true and "1" too
    except ValueError as error:
        raise ArgumentError(uneven) from error
    for cell in cells.ravel():
        if isinstance(cell, list):
            raise ArgumentError(uneven)
        if not isinstance(cell, float):
            found = "an object" if isinstance(cell, dict) else json.dumps(cell)[:40]
            raise ArgumentError(f"{path} holds {found} where a number belongs; give nested lists of plain numbers")
    return cells.astype(np.float64)


def write_table(file: BinaryIO, array: HostArray, delimiter: str) -> None:
    if any(size != 1 for size in array.shape[:-2]):
        raise ArgumentError(f"a table has rows and columns, but the result is {array.shape}; save it as .npy or .json")
    np.savetxt(file, _plain_numbers(array).reshape(array.shape[-2:] or 1), "%s", delimiter)


def write_lists(file: BinaryIO, array: HostArray) -> None:
    values = _plain_numbers(array)
    if not np.isfinite(values).all():
        raise ArgumentError("the result holds NaN or infinity, which JSON lacks; save it as .csv or .npy")
    file.write(f"{json.dumps(values.tolist())}\n".encode())


def _plain_numbers(array: HostArray) -> HostArray:
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise ArgumentError(f"the result holds {array.dtype} values; only real numbers can be saved")
    return array.astype(np.uint8) if array.dtype.kind == "b" else array


def _data_lines(text: str, delimiter: str) -> dict[int, str]:
    """By line number. A comment needs the space after #, or a spreadsheet's #NUM! would hide its row."""
    lines = {
        number: line.rstrip(" ")
        for number, line in enumerate(text.split("\n"), 1)
        if line.replace(delimiter, "").strip() and not line.startswith("# ")
    }
    if all(line.endswith(delimiter) for line in lines.values()):  # as a loop of printf leaves them
        return {number: line[:-1] for number, line in lines.items()}
    return lines


def _parse(lines: Sequence[str], delimiter: str, dtype: type = float) -> HostArray:
    separator = None if delimiter == " " else delimiter
    return np.loadtxt(lines, dtype, comments=None, delimiter=separator, quotechar='"', ndmin=2)


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in _parse([line], delimiter, object)[0]]


def _first_fault(lines: Mapping[int, str], delimiter: str) -> str | None:
    """NumPy's own message counts neither blank lines nor from 1, and advises its own arguments."""
    width = len(_cells(next(iter(lines.values())), delimiter))
    for number, line in lines.items():
        cells = _cells(line, delimiter)
        for column, cell in enumerate(cells, 1):
            try:
                float(cell)
            except ValueError:
                return (
                    f"line {number}, column {column}: {reprlib.repr(cell)} is not a number; give only numbers such as "
                    f"-1.5, with {_DELIMITER_NAMES[delimiter]} between them, and no header or row names"
                )
        if len(cells) != width:
            return f"line {number}: it has {len(cells)} values, but the rows before it have {width}; make them equal"
    return None


def _refuse_numbering(path: Path, values: HostArray, rows: Sequence[str], delimiter: str) -> None:
    """pandas numbers the columns and the rows from 0, which would pass for logits."""
    if len(rows) == 1 or not any("." in row or "e" in row for row in rows):
        return
    for part, numbers in (("row", values[0]), ("column", values[:, 0])):
        if np.array_equal(numbers, np.arange(len(numbers))) and _cells(rows[0], delimiter)[0] == "0":
            raise ArgumentError(
                f"the first {part} of {path} counts from 0, as a header or an index does; "
                "delete it or, if those are values, write the first as 0.0"
            )
