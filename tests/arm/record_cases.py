"""Runs the sample of the case table inside an Arm Python, and pickles each case with its inputs and result.

emulated_wheels.py judges them on the PC, because the oracle takes far longer under QEMU than the kernels do.
"""

import pickle
import sys
from pathlib import Path


def record(path):
    sys.path.append(str(Path(__file__).resolve().parents[2]))  # last, so that edgesoftmax is the wheel's
    from tests.support.cases import QUICK

    runs = []
    for case in QUICK:
        x, mask = case.inputs()
        runs.append((case, x, mask, case.run(x, mask, backend="cpu")))
    Path(path).write_bytes(pickle.dumps(runs))


if __name__ == "__main__":
    record(sys.argv[1])
