"""Saves the smallest failing model and input of each finding."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from ....core.errors import ArgumentError
from ....support.files import replacing
from ....support.outputs import NPY, TFLITE, FileName, check_outputs
from ..results import Finding

_ROLES = ("input", "expected", "got")


def save_examples(findings: Iterable[Finding], folder: Path, inputs: Collection[FileName] = ()) -> None:
    """Write the files, and list them in each finding. `inputs` are kept: a saved model may be under test again."""
    for finding in findings:
        if finding.example is None:
            continue
        problem, output = finding.example.problem(), finding.example.output
        folder.mkdir(parents=True, exist_ok=True)
        stem = _free_stem(folder / re.sub(r"\W+", "-", finding.cause.label.lower().replace("'", "")), inputs)
        with replacing(path := Path(f"{stem}.tflite"), TFLITE) as file:
            file.write(problem.case.model())
        finding.files.append(path)
        for role, values in zip(_ROLES, (problem.x, problem.expected, output)):
            if values is not None:
                with replacing(path := Path(f"{stem}.{role}.npy"), NPY) as file:
                    np.save(file, values)
                finding.files.append(path)


def _free_stem(wanted: Path, inputs: Collection[FileName]) -> str:
    """`wanted`, with a number if one of its files must stay. A refusal would lose the finding."""
    stem, numbers = str(wanted), itertools.count(2)
    while True:
        try:
            check_outputs([(f"{stem}.tflite", TFLITE), *((f"{stem}.{role}.npy", NPY) for role in _ROLES)], inputs)
            return stem
        except ArgumentError:
            stem = f"{wanted}-{next(numbers)}"
