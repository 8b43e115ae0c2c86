"""Count the instructions that softmax and log-softmax spend on an element, in the machine code for sm_90.

The count is that of the shortest way through a kernel that does all the work of a block's thread with a full share,
no mask and aligned buffers. It fails if a kernel is over its budget or has lost its 16-byte accesses, or if any uses an
atomic operation.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# For each codec: the values of a thread's share, and the bytes of one.
SHARES = {"Float32": (32, 4), "Float16": (64, 2), "BFloat16": (64, 2), "Byte": (128, 1)}
# A row of the table: its name, its codec, and its finishers of softmax and log-softmax.
ROWS = [(codec, codec, ("Softmax", "LogSoftmax")) for codec in SHARES]
ROWS.append(("coarse", "Byte", ("Softmax", "CoarseLogSoftmax")))
BUDGET_FOR_A_BYTE = 20  # what an H100 can issue while it copies one; an estimate from its data sheet

WORK = re.compile(r"MUFU\.EX2|FMNMX|VIMNMX3?\.U16|FFMA|(LDG|STG)\.E\.128|SHFL")
# A branch is taken if one in this many of its instructions is work. The passes and the reductions have one in six or
# more; masks and clusters have one in thirty or fewer.
WORTH = 12
NARROW_ACCESS = re.compile(r"(LDG|STG)\.E(?!\.128)")

Code = dict[int, str]


def kernels(listing: str) -> Iterator[tuple[str, Code]]:
    for text in listing.split("Function : ")[1:]:
        lines = re.findall(r"^\s+/\*([0-9a-f]{4,})\*/\s+(.*?) ?;", text, re.MULTILINE)
        yield text.split()[0], {int(address, 16): instruction for address, instruction in lines}


def main_path(code: Code) -> list[str]:
    """The way from the entry to an exit that has the most work for its length. A loop runs once."""
    scores: dict[int, float] = {}
    successors: dict[int, int] = {}
    for address, text in sorted(code.items(), reverse=True):
        conditional = text.startswith("@") or re.search(r"BRA\S* !?U?P\d", text)
        target = re.search(r"\bBRA\b.*0x([0-9a-f]+)", text)
        options = [int(target[1], 16)] if target else []
        options += [address + 16] if conditional or not target else []
        ahead = [option for option in options if option in scores]
        if "EXIT" in text and not conditional:
            scores[address] = 0
        elif ahead:
            successors[address] = max(ahead, key=scores.__getitem__)
            worth = WORTH if WORK.search(text) else -len(code) if NARROW_ACCESS.search(text) else 0
            scores[address] = scores[successors[address]] + worth - 1
    path = [min(code)]
    while path[-1] in successors:
        path.append(successors[path[-1]])
    return [code[address] for address in path]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libedgesoftmax_cuda.so; cuobjdump and nvdisasm must be on the path")
    listing = subprocess.check_output(["cuobjdump", "-sass", "-arch", "sm_90", parser.parse_args().library], text=True)
    found = dict(kernels(listing))
    faults = [
        f"{name} is atomic" for name, code in found.items() if re.search(r"\b(ATOM|RED)", " ".join(code.values()))
    ]
    print(f"{'':10}{'softmax':>12}{'log-softmax':>12}{'budget':>12}")
    for row, codec, finishers in ROWS:
        (values, size), counts = SHARES[codec], []
        for finisher in finishers:
            (code,) = (
                code for name, code in found.items() if re.search(rf"PackedShare.*\d{codec}E.*\d{finisher}E", name)
            )
            path = main_path(code)
            counts.append(len(path) / values)
            if any(
                sum(access in text for text in path) != values * size // 16 for access in ("LDG.E.128", "STG.E.128")
            ):
                faults.append(f"{finisher} of {codec} lost its 16-byte accesses")
            if counts[-1] > BUDGET_FOR_A_BYTE * size:
                faults.append(f"{finisher} of {codec} is over its budget")
        print(f"{row:10}{counts[0]:12.1f}{counts[1]:12.1f}{BUDGET_FOR_A_BYTE * size:12}")
    print(*faults, sep="\n", end="\n" * bool(faults))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
