"""Running a test's body in a new interpreter, where it may set limits, take signals or fork."""

import os
import subprocess
import sys
import textwrap

from .shared import ROOT


def run_python(code, **environment):
    """Runs `code` with `np` and `es` imported. Returns what it prints, and fails unless it exits with 0."""
    script = "import numpy as np, edgesoftmax as es\n" + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", script],
        capture_output=True,
        text=True,
        timeout=600,
        cwd=ROOT,
        env={**os.environ, **environment},
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stderr}"
    return done.stdout.strip()
