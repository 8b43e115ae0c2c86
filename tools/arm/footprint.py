"""What a Cortex-M program gains by linking the library."""

from __future__ import annotations

import subprocess
import tempfile
from dataclasses import dataclass

from .machines import Machine

ENTRIES = ("es_plan_size", "es_create", "es_workspace_size", "es_run", "es_destroy")
GIVEN = ("memcpy", "memset")  # every program has these


@dataclass(frozen=True)
class Footprint:
    flash: int
    static_ram: int
    symbols: frozenset[str]


def footprint(machine: Machine) -> Footprint:
    """Of ENTRIES with all that they pull in from newlib-nano and libgcc, but for GIVEN."""
    with tempfile.NamedTemporaryFile() as image:
        core = [f"-mcpu={machine.target}", "-mthumb", "-mfloat-abi=hard", "--specs=nano.specs"]
        roots = ["-nostartfiles", "-Wl,--gc-sections,--entry=es_run", *(f"-u{name}" for name in ENTRIES)]
        given = [f"-Wl,--defsym={name}=es_run" for name in GIVEN]
        _tool("gcc", *core, *roots, *given, str(machine.install / "lib/libedgesoftmax.a"), "-lm", "-o", image.name)
        text, data, bss = map(int, _tool("size", image.name).splitlines()[1].split()[:3])
        return Footprint(text + data, data + bss, frozenset(_tool("nm", "-j", image.name).split()))


def _tool(name: str, *arguments: str) -> str:
    return subprocess.run([f"arm-none-eabi-{name}", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
