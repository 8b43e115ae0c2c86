"""Saves the smallest failing model and input of each finding."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ....core.files import replacing
from ..results import Finding


def save_examples(findings: Iterable[Finding], folder: Path) -> None:
    """Write the files, and list them in each finding."""
    for finding in findings:
        if finding.example is None:
            continue
        problem, result = finding.example
        folder.mkdir(parents=True, exist_ok=True)
        stem = re.sub(r"\W+", "-", finding.cause.label.lower().replace("'", ""))
        finding.files.append(folder / f"{stem}.tflite")
        with replacing(finding.files[-1]) as file:
            file.write(problem.case.model())
        for role, values in (("input", problem.x), ("expected", problem.expected), ("got", result.output)):
            if values is not None:
                finding.files.append(folder / f"{stem}.{role}.npy")
                with replacing(finding.files[-1]) as file:
                    np.save(file, values)
