"""The command line. This file imports next to nothing, so that Ctrl-C gets its one line from the start."""

from __future__ import annotations

import sys
from collections.abc import Sequence

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return its exit status."""
    try:
        from .commands import run_command

        return run_command(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        from .messages import complain

        complain("interrupted")
        return _INTERRUPTED
