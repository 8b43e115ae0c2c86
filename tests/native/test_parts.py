"""Parts of the C that stand alone, each linked with a program of its own and nothing else."""

import subprocess

import pytest

from tests.support.shared import ROOT


@pytest.mark.parametrize(
    ("program", "sources"), [("new_operation", "runtime/*.c"), ("kept_plans", "adapters/common/plans.c")]
)
def test_program(program, sources, tmp_path):
    files = [f"tests/native/{program}.c", *(ROOT / "native").glob(sources)]
    flags = ["-Wall", "-Wextra", "-Werror", "-Inative", "-Inative/include", "-pthread"]
    subprocess.run(["cc", *flags, *files, "-lm", "-o", tmp_path / program], cwd=ROOT, check=True)
    subprocess.run([tmp_path / program], check=True)
