"""Which cases a check runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Protocol, TypeVar

from ...core.errors import ArgumentError
from .cases import Case, generated_cases
from .model_cases import model_cases


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Item = TypeVar("_Item", bound=_Named)


def select_cases(models: Sequence[str | os.PathLike[str]] = (), only: Sequence[str] = ()) -> list[Case]:
    """The generated cases and those of `models`; with `only`, just those whose names match one of its globs."""
    cases = generated_cases() + [case for model in models for case in model_cases(model)]
    return matching(cases, only, "case") if only else cases


def required_cases(selected: Sequence[Case], require: Sequence[str]) -> list[Case]:
    """Those that a delegate must not decline."""
    return matching(selected, require, "selected case")


def matching(cases: Sequence[_Item], patterns: Sequence[str], noun: str) -> list[_Item]:
    """A glob that matches nothing is an error, or a mistyped one would check nothing."""
    for pattern in patterns:
        if not any(_matches(case, pattern) for case in cases):
            raise ArgumentError(f"no {noun} matches {pattern!r}; use * with names such as {cases[0].name}")
    return [case for case in cases if any(_matches(case, pattern) for pattern in patterns)]


def _matches(case: _Named, pattern: str) -> bool:
    return case.name == pattern or fnmatchcase(case.name, pattern)
