"""What a check can judge: a delegate's library, the interpreter's own XNNPACK, or a command."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping

from ...core.errors import ArgumentError
from .command import run_command, split_template
from .machines import describe_mismatch
from .processes import Run
from .runner import DEFAULT, WITHOUT_XNNPACK, Runner
from .trial import Trial

XNNPACK = "xnnpack"


class Subject(ABC):
    default_kernel = DEFAULT  # what the interpreter runs without it

    def __init__(self, name: str, options: Mapping[str, str] | None = None) -> None:
        self.name, self.options = name, dict(options or {})

    @abstractmethod
    def run(self, trial: Trial, runner: Runner, timed: bool = False) -> Run: ...


class Library(Subject):
    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        super().__init__(name, options)
        # dlopen takes a name without a slash from the system's folders, never from the current one.
        self._path = os.path.abspath(name) if os.path.isfile(name) else name

    def run(self, trial: Trial, runner: Runner, timed: bool = False) -> Run:
        kernel = {**WITHOUT_XNNPACK, "under_test": True, "library": self._path, "options": self.options}
        return runner.run(trial, kernel, timed)

    def why_not_loaded(self, run: Run) -> str:
        message = describe_mismatch(self._path) or run.message
        refusal = f"Failed to load delegate from {self._path}"  # and then the delegate's own words
        entry_point = re.search(r"tflite_plugin_(create|destroy)_delegate", message)
        if entry_point and not message.startswith(refusal):
            return f"{self.name} is not a TFLite delegate: it does not export {entry_point[0]}"
        reason = message.removeprefix(refusal).removeprefix(f"{self._path}:")
        reason = reason.strip() or " ".join(run.log.split())  # many delegates print theirs instead
        return f"cannot load {self.name} as a TFLite delegate: {reason or 'it gave no reason; check its options'}"


class Xnnpack(Subject):
    default_kernel = WITHOUT_XNNPACK

    def run(self, trial: Trial, runner: Runner, timed: bool = False) -> Run:
        return runner.run(trial, {**DEFAULT, "under_test": True}, timed)


class Command(Subject):
    def __init__(self, template: str) -> None:
        super().__init__(template)
        self._words = split_template(template)

    def run(self, trial: Trial, runner: Runner, timed: bool = False) -> Run:
        return run_command(self._words, trial, runner.command_folder, runner.timeout + trial.extra_seconds)


def choose_subject(library: str | None, options: Mapping[str, str], command: str | None = None) -> Subject:
    if library is not None and command is not None:
        raise ArgumentError(f"give a library or a command, not both; if {library!r} is part of the command, quote it")
    if command is not None:
        if options:
            raise ArgumentError("options are for a delegate's library; write a command's own into it")
        return Command(command)
    if library is None:
        raise ArgumentError(f"name what to check: a delegate's library, {XNNPACK}, or a command")
    if library.lower() != XNNPACK or os.path.isfile(library):
        return Library(library, options)
    if options:
        raise ArgumentError(f"options are for a delegate's library; the interpreter takes none for {XNNPACK}")
    return Xnnpack(XNNPACK)
