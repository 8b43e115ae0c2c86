"""Results as text."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.arrays import HostArray
from ..core.qtensor import QTensor


def describe(tensor: HostArray | QTensor) -> str:
    """Type and shape, and what the integers of a quantized tensor stand for."""
    text = f"{tensor.dtype} {tensor.shape}"
    if isinstance(tensor, QTensor):
        text += f", scale {tensor.scale}, zero point {tensor.zero_point}"
        if tensor.channel_axis is not None:
            text += f", along axis {tensor.channel_axis}"
    return text


def reals(tensor: HostArray | QTensor) -> HostArray:
    return tensor.dequantize() if isinstance(tensor, QTensor) else tensor


def ranking(values: HostArray, indices: HostArray, axis: int, heading: str, labels: Sequence[str]) -> Iterator[str]:
    """The lines of a table of each row's best classes, which lie along `axis`. A lone row has no row column."""
    values, indices = np.moveaxis(values, axis, -1), np.moveaxis(indices, axis, -1)
    rows = values.shape[:-1]
    row_width = 0 if values.size == values.shape[-1] else max(len("row"), len(",".join(map(str, rows))))

    def line(row: str, index: object, value: str, label: str) -> str:
        columns = f"{index:>6}  {value:>15}  {label}".rstrip()
        return f"{row:<{row_width}}  {columns}" if row_width else columns

    yield line("row", "class", heading, "label" if labels else "")
    for row in np.ndindex(*rows):
        for value, index in zip(values[row].tolist(), indices[row].tolist()):
            yield line(",".join(map(str, row)), index, f"{value:.6g}", _visible(labels[index]) if labels else "")


def _visible(label: str) -> str:
    """Quoted where it is blank, or holds characters that a terminal would obey rather than show."""
    has_controls = any(unicodedata.category(character) == "Cc" for character in label)
    return repr(label) if has_controls or not label.strip() else label
