"""The case table against exact maths, on every backend and instruction set."""

import pytest

from tests.support.cases import MILLIONS, TABLE, assert_cases


@pytest.mark.parametrize("family", TABLE)
def test_family_meets_the_contract(family, backends):
    assert_cases(TABLE[family], backends)


@pytest.mark.parametrize("case", MILLIONS, ids=lambda case: f"{case.op}-{case.dtype}")
def test_rows_of_a_million_do_not_drift(case, backends):
    assert_cases([case], backends)
