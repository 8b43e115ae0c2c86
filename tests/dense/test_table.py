"""The case table against exact maths, on every backend and instruction set."""

import re

import numpy as np
import pytest

from tests.support.cases import MILLIONS, TABLE, assert_cases
from tests.support.shared import ROOT


@pytest.mark.parametrize("family", TABLE)
def test_family_meets_the_contract(family, backends):
    assert_cases(TABLE[family], backends)


@pytest.mark.parametrize("case", MILLIONS, ids=lambda case: f"{case.op}-{case.dtype}")
def test_rows_of_a_million_do_not_drift(case, backends):
    assert_cases([case], backends)


def test_the_table_reaches_every_dense_kernel_family(cpu_backend):
    sources = [
        *(ROOT / "native/kernels/rows/dense").glob("*.c"),
        ROOT / "native/kernels/rows/exact_channels/per_channel.c",
    ]
    isa = cpu_backend.removeprefix("cpu-")
    # A file of kernels for one instruction set has that name in front.
    texts = [path.read_text() for path in sources if path.stem.split("_")[0] not in {"avx2", "avx512", "neon"} - {isa}]
    families = set(re.findall(r'es_kernel [\w()]+ = \{\s*(?:\.family = )?"(\w+)"', "".join(texts)))
    if isa == "scalar":  # one lane has no use for the families that put a row in each
        families -= {"short_rows", "byte_tiles"}
    sample = [case for cases in TABLE.values() for case in cases[::19] if np.prod(case.shape) < 20_000] + MILLIONS[:1]
    names = {case.plan(case.inputs()[0], backend=cpu_backend).kernel for case in sample}
    assert {re.fullmatch(r".*?_b?[fq]\d+_(\w+)_[a-z0-9]+", name)[1] for name in names} - {"empty"} == families
