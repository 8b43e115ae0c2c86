"""A small sample of the table that needs only NumPy, for emulators."""

from tests.support.cases import QUICK, assert_cases


def test_quick_cases_meet_the_contract(cpu_backend):
    assert_cases(QUICK, [cpu_backend])
