import os
import shlex
import subprocess
import sys

from edgesoftmax.cli import main

# Enough of each kind of file for a command to be willing to replace it.
OLD_NPY, OLD_ONNX = b"\x93NUMPY old", b"\x08\x08\x12\x03old"


def spawn(*words, environment=(), **options):
    """Run a command in a real process."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run(
        [sys.executable, "-m", "edgesoftmax", *words], env={**os.environ, **dict(environment)}, **options
    )


class Terminal:
    """Runs commands in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def succeeds(self, command):
        """Returns what it printed."""
        status, (out, err) = main(shlex.split(command)), self._capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    def refuses(self, command):
        """Returns its one line."""
        status, (_, err) = main(shlex.split(command)), self._capsys.readouterr()
        assert status == 2
        assert err.startswith("edgesoftmax: ") and err.count("\n") == 1
        return err
