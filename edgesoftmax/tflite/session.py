"""One interpreter with our delegate: allocating and running the subgraphs of a model."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..core.arrays import HostArray
from ..core.tensor_info import TensorInfo
from ..support.forks import leak_if_forked
from .entry_points import EntryPoint
from .flatbuffer import Table
from .interpreter import DelegateOptions, list_nodes, new_interpreter
from .model_file import ModelFile, builtin_codes
from .placement import MainGraph
from .tensors import Details, info_of

_RESHAPE, _SHAPE, _RANK = 22, 77, 110  # builtin codes


class Ends(NamedTuple):
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]


class Session:
    """For one thread at a time. It raises the interpreter's own exceptions.

    It calls the interpreter's native object, since the public methods reach only the main graph.
    """

    def __init__(self, file: ModelFile, options: DelegateOptions | None, threads: int) -> None:
        self._interpreter = new_interpreter(file.content, options, threads)
        self._threads, self._process = threads, os.getpid()
        weakref.finalize(self, leak_if_forked, self._interpreter, self._process)
        self._in_use = False
        self._shapes: dict[int, dict[int, tuple[int, ...]]] = {}  # of each allocated subgraph's inputs
        graphs, codes = file.model["subgraphs"], builtin_codes(file.model)
        entered = {0, *(signature["subgraph"] for signature in file.model["signatures"])}
        # LiteRT 2.4 keeps the first run's shapes behind such a RESHAPE, until an input changes its size.
        self._always_reallocated = {index for index in entered if _reshapes_by_value(graphs[index], codes)}
        # ResetVariableTensors misses other signatures, or fails while one has no memory. An allocation resets too.
        stateful = {index for index in entered if _has_variables(graphs[index])}
        self._can_reset = stateful <= {0}
        if not self._can_reset:
            self._always_reallocated |= stateful
        nodes = list_nodes(self._interpreter)
        self._interpreter.allocate_tensors()
        self.main_graph = MainGraph(nodes, list_nodes(self._interpreter)[len(nodes) :])

    @property
    def is_intact(self) -> bool:
        """A forked child has neither the interpreter's workers nor a thread that was in the middle of a call."""
        return (self._threads == 1 and not self._in_use) or self._process == os.getpid()

    def read_ends(self, entry: EntryPoint) -> Ends:
        """After allocation, since only then do some operators give their outputs a shape."""
        self._in_use = True
        try:
            self._interpreter._interpreter.AllocateTensors(entry.subgraph)
            by_index = {details["index"]: details for details in self._details(entry)}
        finally:
            self._in_use = False
        self._shapes[entry.subgraph] = {index: tuple(by_index[index]["shape"]) for index in entry.inputs.values()}
        return Ends(
            {name: info_of(by_index[index]) for name, index in entry.inputs.items()},
            {name: info_of(by_index[index]) for name, index in entry.outputs.items()},
        )

    def run(self, entry: EntryPoint, arrays: Mapping[int, HostArray]) -> dict[str, HostArray]:
        """`arrays` are by tensor index. The results are copies, which the caller owns."""
        native, subgraph = self._interpreter._interpreter, entry.subgraph
        self._in_use = True
        try:
            self._resize(subgraph, {index: array.shape for index, array in arrays.items()})
            if self._can_reset and not subgraph:
                native.ResetVariableTensors()
            for index, array in arrays.items():
                native.SetTensor(index, array, subgraph)
            native.Invoke(subgraph)
            return {name: native.GetTensor(index, subgraph) for name, index in entry.outputs.items()}
        finally:
            self._in_use = False

    def _details(self, entry: EntryPoint) -> list[Details]:
        if not entry.subgraph:
            return [*self._interpreter.get_input_details(), *self._interpreter.get_output_details()]
        indices = [*entry.inputs.values(), *entry.outputs.values()]
        try:
            return [self._interpreter._get_tensor_details(index, entry.subgraph) for index in indices]
        except TypeError as error:  # where a signature runner would describe the main graph's tensors instead
            raise RuntimeError('it sees only the main graph; pip install "tflite-runtime>=2.13"') from error

    def _resize(self, subgraph: int, shapes: dict[int, tuple[int, ...]]) -> None:
        forced = subgraph in self._always_reallocated
        if not forced and shapes == self._shapes.get(subgraph):
            return
        native = self._interpreter._interpreter
        self._shapes.pop(subgraph, None)  # so that the next run tries again if this fails
        for index, shape in shapes.items():
            if forced:  # the interpreter ignores a resize to the present shape
                native.ResizeInputTensor(index, np.array((*shape, 1), np.int32), False, subgraph)
            native.ResizeInputTensor(index, np.array(shape, np.int32), False, subgraph)
        native.AllocateTensors(subgraph)
        self._shapes[subgraph] = shapes


def _has_variables(graph: Table) -> bool:
    return any(tensor["is_variable"] for tensor in graph["tensors"])


def _reshapes_by_value(graph: Table, codes: list[int]) -> bool:
    """Whether the values of an input, and not just its shape, can reach the shape operand of a RESHAPE."""
    varying = set(graph["inputs"].tolist())
    for node in graph["operators"]:
        code, inputs = codes[node["opcode_index"]], node["inputs"].tolist()
        if code == _RESHAPE and varying.intersection(inputs[1:]):
            return True
        if code not in (_SHAPE, _RANK) and varying.intersection(inputs):
            varying.update(node["outputs"].tolist())
    return False
