import shlex

from edgesoftmax.cli import main


class Terminal:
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
