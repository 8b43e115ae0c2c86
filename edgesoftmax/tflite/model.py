"""Whole .tflite models, on the installed interpreter with our delegate."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

from ..core.arguments import as_threads
from ..core.errors import ArgumentError, BackendError, reported
from ..core.qtensor import label
from ..core.tensor_info import TensorInfo, quantization_of
from ..descriptors.softmax import MODES
from ..models.inputs import as_input, name_inputs
from ..support.forks import Lock
from .entry_points import EntryPoint, choose_by_names, find_signature, read_entry_points
from .interpreter import DelegateOptions, describe_interpreter
from .model_file import ModelFile, check_size, parse_model_file, read_model_file
from .placement import describe_placement
from .session import Ends, Session


class TfliteModel:
    """A `Model` whose attention, SOFTMAX and LOG_SOFTMAX run on our kernels, and all others on the interpreter's.

    With `int8`, so do its float FULLY_CONNECTED and its norms.
    Each run starts with the model's variable tensors, such as an LSTM's state, reset.
    Runs from several threads take turns. A copy or a pickle holds the file's bytes, and loads them anew.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        mode: str = "accurate",
        int8: bool = False,
        threads: int = 1,
        signature: str | None = None,
    ) -> None:
        if mode not in MODES:
            raise ArgumentError(f"mode {mode!r} is unknown; use one of {', '.join(MODES)}")
        if int8 and mode == "tflite":
            raise ArgumentError('int8 changes the results that mode="tflite" keeps; leave one of them out')
        threads = as_threads(threads)
        self._load(read_model_file(path), os.fspath(path), DelegateOptions(mode, int8), threads, signature)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._file.content, self._path, self._options, self._threads, self._default.signature

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        content, path, *settings = state
        self._load(parse_model_file(content, path), path, *settings)

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return MappingProxyType(self._ends_of(self._default).inputs)

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return MappingProxyType(self._ends_of(self._default).outputs)

    def inputs_among(self, names: Collection[str]) -> Mapping[str, TensorInfo]:
        """The inputs of the graph or signature that takes most of `names` and no others, or else `inputs`."""
        served = [
            entry for entry in (self._default, *self._entries) if entry.inputs and set(entry.inputs) <= set(names)
        ]
        chosen = max(served, key=lambda entry: len(entry.inputs), default=self._default)
        return MappingProxyType(self._ends_of(chosen).inputs)

    def run(self, inputs: Any) -> dict[str, Any]:
        entry = choose_by_names(self._entries, self._default, inputs)
        ends = self._ends_of(entry)
        given = name_inputs(inputs, ends.inputs)
        arrays = {
            entry.inputs[name]: as_input(name, given[name], info, check_size) for name, info in ends.inputs.items()
        }
        with self._lock, reported(BackendError, f"{self._path} failed to run"):
            results = self._intact_session().run(entry, arrays)
        return {name: label(results[name], quantization_of(info)) for name, info in ends.outputs.items()}

    def explain(self) -> str:
        int8 = ", int8=True" if self._options.int8 else ""
        lines = [f"{self._path} on {describe_interpreter()}, mode={self._options.mode}{int8}, threads={self._threads}"]
        lines += [f"input {name!r}: {info}" for name, info in self.inputs.items()]
        lines += [f"output {name!r}: {info}" for name, info in self.outputs.items()]
        lines += [
            f"signature {entry.signature!r}, subgraph {entry.subgraph}: {list(entry.inputs)} to {list(entry.outputs)}"
            for entry in self._entries[1:]
        ]
        return "\n".join(lines + describe_placement(self._file, self._session.main_graph, self._options))

    def profile(self) -> NoReturn:
        raise ArgumentError("a .tflite model keeps no times; profile applies to networks and .onnx files")

    def _load(self, file: ModelFile, path: str, options: DelegateOptions, threads: int, signature: str | None) -> None:
        self._file, self._path, self._options, self._threads = file, path, options, threads
        self._entries = read_entry_points(file.model)
        self._default = find_signature(self._entries, signature)
        self._ends: dict[str | None, Ends] = {}
        self._lock = Lock()
        with reported(ArgumentError, f"{path} is not a model that {describe_interpreter()} can load"):
            self._session = self._new_session()
        self._ends_of(self._default)

    def _ends_of(self, entry: EntryPoint) -> Ends:
        """A signature gets its memory at its first use, so one that cannot run does not stop the others."""
        if entry.signature not in self._ends:
            what = f"the signature {entry.signature!r} of {self._path}" if entry.signature else self._path
            with self._lock, reported(ArgumentError, f"{what} is not a model that {describe_interpreter()} can load"):
                session = self._intact_session()
                for each in self._entries:
                    if each.subgraph == entry.subgraph:  # now, before a run resizes it
                        self._ends[each.signature] = session.read_ends(each)
        return self._ends[entry.signature]

    def _intact_session(self) -> Session:
        if not self._session.is_intact:
            self._session = self._new_session()
        return self._session

    def _new_session(self) -> Session:
        return Session(self._file, self._options, self._threads)


class InterpreterAlone(TfliteModel):
    """The same without our delegate, to compare with."""

    def _new_session(self) -> Session:
        return Session(self._file, None, self._threads)
