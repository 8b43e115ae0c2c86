"""The emulated machines, and how to start what `make arm-builds` left for each."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BOARDS = {"cortex-m4": "mps2-an386", "cortex-m55": "mps3-an547", "cortex-m55-nofp": "mps3-an547"}
NO_DEVICES = ["-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"]
TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Machine:
    target: str  # as in `make lib TARGET=`
    cpu: str = ""  # as in `qemu -cpu`
    types: str = ""  # as in `make lib TYPES=`
    single_file_replayer: Path | None = None  # which then stands in for that of `make lib`

    def __str__(self) -> str:
        return "-".join(filter(None, [self.cpu or self.target, self.types]))

    @property
    def variant(self) -> str:
        return "-".join(filter(None, [self.target, self.types.replace(",", "-")]))

    @property
    def install(self) -> Path:
        return ROOT / "dist" / self.variant

    @property
    def replayer(self) -> Path:
        return self.single_file_replayer or ROOT / f"build/lib-{self.variant}/native/programs/edgesoftmax-replay"

    @property
    def python(self) -> Path:
        return ROOT / f"build/python-{self.target}/python"

    def run_program(
        self, program: Path, folder: Path, plugin: Path | None = None, arguments: Sequence[str | Path] = ()
    ) -> subprocess.CompletedProcess[str]:
        """Run a program in `folder`. Only one for Linux takes arguments."""
        if self.target in BOARDS:
            qemu, last = (
                ["qemu-system-arm", "-M", BOARDS[self.target], *NO_DEVICES, "-semihosting"],
                ["-kernel", program],
            )
        else:
            name = {"aarch64": "qemu-aarch64", "armv7": "qemu-arm"}.get(self.target)
            qemu, last = [name, "-cpu", self.cpu] if name else [], [program, *arguments]
        return _run([*qemu, *(["-plugin", plugin] if plugin else []), *last], folder)

    def run_python(self, *arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run the Python that has the cross-built wheel, in the checkout but without importing from it."""
        return _run([self.python, *arguments], ROOT, QEMU_CPU=self.cpu, PYTHONSAFEPATH="1", **variables)


def _run(command: Sequence[str | Path], folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "EDGESOFTMAX_ISA": "", **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}:\n{done.stdout[-6000:]}{done.stderr[-3000:]}")
    return done


HOST = Machine("host")
A53 = Machine("aarch64", "cortex-a53")
A76 = Machine("aarch64", "cortex-a76")
# This QEMU has no named core with i8mm, so its newest one stands in for a Neoverse N2, without that core's SVE.
N2 = Machine("aarch64", "max,sve=off,sme=off,pauth=off")
A7 = Machine("armv7", "cortex-a7")
A7_WITHOUT_NEON = Machine("armv7", "cortex-a7,neon=off")
A9 = Machine("armv7", "cortex-a9")
M4 = Machine("cortex-m4")
M55 = Machine("cortex-m55")
M55_INTEGER = Machine("cortex-m55-nofp")
M4_INT8 = Machine("cortex-m4", types="int8")
M55_INT8 = Machine("cortex-m55", types="int8")
M4_ALL = Machine("cortex-m4", types="all")
M55_HALVES = Machine("cortex-m55", types="uint8,float16,bfloat16")
