"""The names of classes: one a line, numbered or not, or in JSON."""

from __future__ import annotations

import csv
import io
import re
import reprlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import ArgumentError
from .text_files import read_json, read_text

_NUMBER = re.compile("[0-9]{1,18}")
# A mark between digits belongs to the label, as in 12:30 and 1,000.
_NUMBERED_LINE = re.compile(rf"\s*({_NUMBER.pattern})(?:\s*[:,;](?![0-9])|\.?\s|$)(.*)")
_QUOTED_ROW = re.compile(rf'^"?{_NUMBER.pattern}"?,".*"$', re.MULTILINE)
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_JSON_FORMS = 'give a list of strings, an object such as {"0": "cat"}, or a config.json that has id2label'

_Pairs = Sequence[tuple[int, str]]


def read_labels(path: Path, *counts: int) -> dict[int, str]:
    """Each class's label, for as many classes as one of `counts`, if any is given. Numbered labels may have gaps."""
    pairs = _json_labels(path) if path.suffix.lower() == ".json" else _line_labels(path, counts)
    labels = dict(pairs)
    if len(labels) < len(pairs):
        ((number, _),) = Counter(number for number, _ in pairs).most_common(1)
        raise ArgumentError(f"{path} has two labels for class {number}; give it one")
    if counts and class_count(labels) not in counts:
        classes = " or ".join(map(str, sorted(set(counts))))
        found = f"{len(labels)} labels" + (
            f" numbered up to {max(labels)}" if class_count(labels) > len(labels) else ""
        )
        raise ArgumentError(f"{path} has {found}, but there are {classes} classes; give a label for each, from class 0")
    return labels


def class_count(labels: Mapping[int, str]) -> int:
    return max(labels, default=-1) + 1


def _line_labels(path: Path, counts: Collection[int]) -> _Pairs:
    rows, delimiter = _rows(path)
    lines = [delimiter.join(row) for row in rows]
    # A space can be a label, as in a CTC alphabet, so a line of spaces stays if the count needs it.
    while lines and (not lines[-1] or (lines[-1].isspace() and len(lines) not in counts)):
        lines.pop()
    pairs = _numbered(rows, delimiter)
    if not pairs and any(map(_cell_number, rows)):
        odd = next((line for line, row in zip(lines, rows) if line and not _cell_number(row)), lines[0])
        raise ArgumentError(
            f"{path} numbers its labels, but {reprlib.repr(odd)} is not a class's number and its label; "
            "leave out any header, and quote each label that holds a comma"
        )
    if not pairs:
        return list(enumerate(lines))
    numbers = [number for number, _ in pairs]
    if len(numbers) not in counts or (min(numbers) == 0 and max(numbers) < len(numbers)):
        return pairs
    # There is a line for each class, and the numbers are not the classes': they may be text, as in "30 km/h".
    if numbers != sorted(numbers) == list(range(1, len(numbers) + 1)):
        raise ArgumentError(
            f"{path} is numbered from 1 and out of order; number the classes from 0 or, "
            "if the numbers are part of the labels, give a JSON list"
        )
    return list(enumerate(lines))


def _rows(path: Path) -> tuple[list[list[str]], str]:
    """The cells of each line, and what stands between them. Plain text keeps its quotes, as a vocabulary needs."""
    text = read_text(path)
    delimiter = _DELIMITERS.get(path.suffix.lower(), "," if _QUOTED_ROW.search(text) else "")
    if not delimiter:
        return [[line] for line in text.split("\n")], delimiter
    try:
        rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, strict=True))
    except csv.Error as error:
        raise ArgumentError(
            f"cannot read {path} as a table ({error}); quote each label that holds a quote, or give a JSON list"
        ) from error
    for row in rows:
        while row and not row[-1]:  # a spreadsheet pads its rows to one width
            row.pop()
    return rows, delimiter


def _numbered(rows: Sequence[Sequence[str]], delimiter: str) -> _Pairs:
    """Each line's number and label. Empty unless every line has a number, and some line has more."""
    pairs = []
    for row in rows:
        line = delimiter.join(row)
        if number := _cell_number(row):
            label = delimiter.join(row[1:])
        elif match := _NUMBERED_LINE.fullmatch(line):
            number, label = match.groups()
        elif line.strip():
            return []
        else:
            continue
        pairs.append((int(number), label.strip() or label))
    return pairs if any(label.strip() for _, label in pairs) else []


def _cell_number(row: Sequence[str]) -> str | None:
    """The class that a table's first cell holds. A column of floats writes 1 as 1.0."""
    match = re.fullmatch(rf"\s*({_NUMBER.pattern})(?:\.0+)?\s*", row[0]) if len(row) > 1 else None
    return match[1] if match else None


def _json_labels(path: Path) -> _Pairs:
    content = read_json(path)
    if isinstance(content, dict):
        content = content.get("id2label", content)
    if isinstance(content, list):
        return [_checked(path, str(number), label) for number, label in enumerate(content)]
    if not isinstance(content, dict):
        raise ArgumentError(f"{path} holds no labels; {_JSON_FORMS}")
    if all(isinstance(number, float) for number in content.values()):  # a vocabulary, from label to number
        return [_checked(path, str(number).removesuffix(".0"), label) for label, number in content.items()]
    return [_checked(path, number, label) for number, label in content.items()]


def _checked(path: Path, number: str, label: Any) -> tuple[int, str]:
    if not (_NUMBER.fullmatch(number) and isinstance(label, str)):
        found = f"{reprlib.repr(number)}: {reprlib.repr(label)}"
        raise ArgumentError(f"{path} holds {found}, which is not a class's number and its label; {_JSON_FORMS}")
    return int(number), label
