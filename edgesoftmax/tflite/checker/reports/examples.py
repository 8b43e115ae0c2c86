"""Saves the smallest failing model and input of each finding, and each failing layer."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from ....core.errors import ArgumentError
from ....support.files import replacing
from ....support.outputs import NPY, TFLITE, FileName, check_outputs
from ..layers.results import Example, Outcome
from ..results import Finding

_ROLES = ("input", "expected", "got")


def save_examples(findings: Iterable[Finding], folder: Path, inputs: Collection[FileName] = ()) -> None:
    """Write the files, and list them in each finding. `inputs` are kept: a saved model may be under test again."""
    for finding in findings:
        if finding.example:
            problem, output = finding.example.problem(), finding.example.output
            example = Example(problem.case.model(), [problem.x], [problem.expected], [] if output is None else [output])
            name = re.sub(r"\W+", "-", finding.cause.label.lower().replace("'", ""))
            finding.files.extend(_save(example, folder / name, inputs))


def save_layers(failures: Iterable[Outcome], folder: Path, inputs: Collection[FileName] = ()) -> None:
    """The same for layers. Their names are ours, and hold no text from the model."""
    for failure in failures:
        if failure.example:
            failure.files.extend(_save(failure.example, folder / failure.name, inputs))


def _save(example: Example, wanted: Path, inputs: Collection[FileName]) -> Iterator[Path]:
    arrays = {
        f"{role}{position if len(group) > 1 else ''}": values
        for role, group in zip(_ROLES, (example.inputs, example.expected, example.got))
        for position, values in enumerate(group)
    }
    wanted.parent.mkdir(parents=True, exist_ok=True)
    stem = _free_stem(wanted, arrays, inputs)
    with replacing(path := Path(f"{stem}.tflite"), TFLITE) as file:
        file.write(example.model)
    yield path
    for role, values in arrays.items():
        with replacing(path := Path(f"{stem}.{role}.npy"), NPY) as file:
            np.save(file, values)
        yield path


def _free_stem(wanted: Path, roles: Collection[str], inputs: Collection[FileName]) -> str:
    """`wanted`, with a number if one of its files must stay. A refusal would lose the finding."""
    stem, numbers = str(wanted), itertools.count(2)
    while True:
        try:
            check_outputs([(f"{stem}.tflite", TFLITE), *((f"{stem}.{role}.npy", NPY) for role in roles)], inputs)
            return stem
        except ArgumentError:
            stem = f"{wanted}-{next(numbers)}"
