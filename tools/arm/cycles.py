"""Prints the inner loops that an aarch64 job spends its instructions in, with llvm-mca's cycles.

python -m tools.arm.cycles int8 softmax 64x1000
"""

from __future__ import annotations

import argparse
import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    cycles: tuple[float, ...]  # for each core that was asked for


def hot_blocks(job: Job) -> list[Block]:
    log = replay(A53, [replace(job, runs=RUNS)], plugin())[1]
    return blocks_in(log, RUNS * np.prod(job.x.shape), CORES)


def blocks_in(log: str, elements: float, cores: Sequence[str]) -> list[Block]:
    """From the plugin's lines for some runs that do so many elements in all."""
    runs: Counter[str] = Counter()
    for count, code in re.findall(r"^block (\d+) (\w+)$", log, re.MULTILINE):
        runs[code] += int(count)
    listings = [_disassemble(code) for code in runs]
    cycles = zip(*(_model(listings, core) for core in cores))
    return [Block(assembly, count / elements, each) for assembly, count, each in zip(listings, runs.values(), cycles)]


def cycles_per_element(blocks: list[Block]) -> list[float]:
    return list(sum(block.runs_per_element * np.array(block.cycles) for block in blocks))


def _disassemble(code: str) -> list[str]:
    command, numbers = ["llvm-mc-19", "--disassemble", "-triple=aarch64", "-mattr=+all"], re.sub("(..)", r"0x\1 ", code)
    lines = re.findall(r"^\t([^./\n][^/\n]*)", subprocess.check_output(command, input=numbers, text=True), re.MULTILINE)
    # llvm-mca charges a call 100 cycles, and the callee's blocks are counted anyway.
    return [re.sub(r"^bl(r?)\t", r"b\1\t", line.strip()) for line in lines]


def _model(listings: list[list[str]], core: str) -> list[float]:
    regions = "".join("\n".join(["# LLVM-MCA-BEGIN", *lines, "# LLVM-MCA-END\n"]) for lines in listings)
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    command.append("-skip-unsupported-instructions=any")  # such as the marks for branch protection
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
