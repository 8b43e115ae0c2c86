"""Check that the compiler kept the softmax kernels' wide accesses, and that they use no atomics.

Usage: check_ptx.py SOFTMAX.ptx
"""

import re
import sys
from pathlib import Path

PAIRS_OF_TYPES = 9


def main(path: Path) -> None:
    ptx = path.read_text(encoding="utf-8")
    if re.search(r"\s(atom|red)\.", ptx):
        sys.exit("a kernel uses an atomic operation")
    # A mangled name ends in the pack's width; the kernels for other axes have 1.
    kernels = [text for text in ptx.split(".entry ") if re.match(r"\w*softmax\w*Li(4|8|16)E", text)]
    if len(kernels) != PAIRS_OF_TYPES:
        sys.exit(f"found {len(kernels)} kernels for the last axis, not {PAIRS_OF_TYPES}")
    for text in kernels:
        name = text.partition("(")[0]
        to_same_type = "S1_Li" in name  # otherwise a pack of the input is narrower than the output's
        if "st.global.v4" not in text or (to_same_type and "ld.global.v4" not in text):
            sys.exit(f"{name} lost its 16-byte accesses")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
