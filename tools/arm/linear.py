"""The linear layer beside its peers under QEMU: instructions, and llvm-mca's cycles, for 100 products."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from edgesoftmax.bench.peers import litert, onnx_runtime

from .count import profile_calls
from .cycles import blocks_in, cycles_per_element
from .machines import A7, A53, A76, N2, Machine

# Rows, inputs and outputs: a decoder's token, a short and a longer text in MiniLM, and that one in BERT-base.
SHAPES = [(1, 576, 1536), (16, 384, 384), (128, 384, 384), (128, 768, 768)]
# Each core's name, its model in llvm-mca, its part number, and its features beyond those that all have.
CORES = {
    A53: ("Cortex-A53", "cortex-a53", 0xD03, ""),
    A76: ("Cortex-A76", "neoverse-n1", 0xD0B, "fphp asimdhp asimdrdm asimddp "),
    N2: ("Neoverse N2", "neoverse-n2", 0xD49, "fphp asimdhp asimdrdm asimddp i8mm "),
    A7: ("Cortex-A7", None, 0xC07, ""),
}


def costs(machine: Machine, runtime: str) -> list[tuple[float, float | None]]:
    """For each of SHAPES."""
    with tempfile.TemporaryDirectory() as folder, identified(machine):
        calls = [_write_call(Path(folder, str(number)), runtime, *shape) for number, shape in enumerate(SHAPES)]
        profiles = profile_calls(machine, runtime, calls)
    hundreds = np.prod(SHAPES, axis=1) / 100
    return [(count / each, _cycles(machine, log, count / each)) for (count, log), each in zip(profiles, hundreds)]


def _cycles(machine: Machine, log: str, instructions: float) -> float | None:
    """The code outside the busy blocks is taken to need as many cycles for each instruction as they do."""
    model = CORES[machine][1]
    if model is None:
        return None
    blocks = blocks_in(log, 1, [model])
    return (
        instructions
        * cycles_per_element(blocks)[0]
        / sum(len(each.assembly) * each.runs_per_element for each in blocks)
    )


@contextmanager
def identified(machine: Machine) -> Iterator[None]:
    """The peers choose their kernels by /proc/cpuinfo, so for a while it tells of this core."""
    _, _, part, features = CORES[machine]
    file = machine.python.with_name("root") / "proc/cpuinfo"
    usual = file.read_text()
    file.write_text(re.sub(r"0xd03", hex(part), usual).replace("asimd ", f"asimd {features}"))
    try:
        yield
    finally:
        file.write_text(usual)


def _write_call(stem: Path, runtime: str, rows: int, inputs: int, outputs: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    x, weights, bias = (
        rng.standard_normal(shape, np.float32) for shape in ((rows, inputs), (outputs, inputs), outputs)
    )
    np.savez(stem, x, weights, bias)
    if runtime == "onnxruntime":
        stem.write_bytes(onnx_runtime.linear_model(weights, bias, rows))
    else:
        stem.write_bytes(litert.linear_model(weights, bias, rows, per_channel=runtime == "ai_edge_litert"))
    return {"op": "linear", "model": str(stem), "values": f"{stem}.npz", "scale": None}
