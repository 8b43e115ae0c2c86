"""Prints the inner loops that an aarch64 job spends its instructions in, with llvm-mca's cycles.

python -m tools.arm.cycles int8 softmax 64x1000
"""

from __future__ import annotations

import argparse
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .count import SHAPE, plugin, sample_job
from .machines import A53
from .replay import Job, replay

CORES = ("cortex-a53", "cortex-a55", "cortex-a72", "neoverse-n1")
RUNS = 20
ITERATIONS = 100


@dataclass(frozen=True)
class Block:
    """Straight-line code that ends in a branch, modelled as a loop whose data is in the L1 cache."""

    assembly: list[str]
    runs_per_element: float
    cycles: tuple[float, ...]  # for each of CORES


def hot_blocks(job: Job) -> list[Block]:
    runs: Counter[tuple[int, int]] = Counter()
    log = replay(A53, [replace(job, runs=RUNS)], plugin())[1]
    for address, instructions, count in re.findall(r"^block (\d+) (\d+) (\d+)$", log, re.MULTILINE):
        runs[int(address), int(instructions)] += int(count)
    listings = {place: _disassemble(*place) for place in sorted(runs)}
    cycles = zip(*(_model(list(listings.values()), core) for core in CORES))
    elements = RUNS * np.prod(job.x.shape)
    return [Block(assembly, runs[place] / elements, each) for (place, assembly), each in zip(listings.items(), cycles)]


def cycles_per_element(blocks: list[Block]) -> list[float]:
    return list(sum(block.runs_per_element * np.array(block.cycles) for block in blocks))


@cache
def _program() -> dict[int, str]:
    listing = subprocess.check_output(["llvm-objdump-19", "-d", "--no-show-raw-insn", A53.replayer], text=True)
    lines = re.findall(r"^ *([0-9a-f]+): *\t([^/\n]*)", listing, re.MULTILINE)
    return {int(address, 16): line.strip() for address, line in lines}


def _disassemble(address: int, instructions: int) -> list[str]:
    lines = [_program()[address + 4 * index] for index in range(instructions)]
    # llvm-mca charges a call 100 cycles, and the callee's blocks are counted anyway.
    return [re.sub(r"^bl(r?)\t", r"b\1\t", re.sub(r"0x[0-9a-f]+ <.*>", ".", line)) for line in lines]


def _model(listings: list[list[str]], core: str) -> list[float]:
    regions = "".join("\n".join(["# LLVM-MCA-BEGIN", *lines, "# LLVM-MCA-END\n"]) for lines in listings)
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input=regions, capture_output=True, text=True, check=True).stdout
    return [int(total) / ITERATIONS for total in re.findall(r"Total Cycles: +(\d+)", report)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dtype")
    parser.add_argument("op", choices=["softmax", "log_softmax"])
    parser.add_argument("shape", nargs="?", type=lambda text: tuple(map(int, text.split("x"))), default=SHAPE)
    parser.add_argument("--axis", type=int, default=-1)
    args = parser.parse_args()
    blocks = hot_blocks(sample_job(args.dtype, args.op, args.shape, args.axis))
    for block in blocks:
        print(
            f"\n{len(block.assembly) * block.runs_per_element:.2f} instructions per element; cycles per pass:", end=" "
        )
        print(_by_core(block.cycles), *block.assembly, sep="\n    ")
    print("\ncycles per element:", _by_core(cycles_per_element(blocks)))


def _by_core(cycles: tuple[float, ...] | list[float]) -> str:
    return ", ".join(f"{core} {each:.1f}" for core, each in zip(CORES, cycles))


if __name__ == "__main__":
    main()
