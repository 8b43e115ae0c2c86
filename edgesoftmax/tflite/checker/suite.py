"""Which cases a check runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ...core.errors import ArgumentError
from .cases import Case, generated_cases
from .model_cases import model_cases


def select_cases(models: Sequence[str | os.PathLike[str]] = (), only: Sequence[str] = ()) -> list[Case]:
    """The generated cases and those of `models`; with `only`, just those whose names match one of its globs."""
    cases = generated_cases() + [case for model in models for case in model_cases(model)]
    for pattern in only:
        if not any(_matches(case, pattern) for case in cases):
            raise ArgumentError(f"no case matches {pattern!r}; use * with names such as {cases[0].name}")
    return [case for case in cases if not only or any(_matches(case, pattern) for pattern in only)]


def _matches(case: Case, pattern: str) -> bool:
    return case.name == pattern or fnmatchcase(case.name, pattern)
