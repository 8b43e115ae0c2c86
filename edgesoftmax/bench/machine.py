"""What a benchmark ran on."""

from __future__ import annotations

import platform
import re
from pathlib import Path
from typing import NamedTuple

from ..backends.registry import get_backend
from ..core.version import __version__
from . import peers


class Machine(NamedTuple):
    cpu: str
    kernels: str
    version: str
    python: str
    peers: dict[str, str]


def describe_machine() -> Machine:
    return Machine(
        _cpu_name(), get_backend("cpu").describe(), __version__, platform.python_version(), peers.installed()
    )


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    # x86 names the processor; a Raspberry Pi names the board.
    named = cpuinfo.exists() and re.search(r"^(?:model name|Model)\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()
