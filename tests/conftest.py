"""Fixtures for every area, the switches, and the rule that a skip needs an accepted reason."""

import importlib.util
import os

import pytest

from tests.support.backends import CPU_BACKENDS, HOST_BACKENDS, pinned_backends
from tests.support.skips import UNAVAILABLE


@pytest.fixture
def cpu_backends():
    """The names of the cpu backend on each instruction set that runs here."""
    with pinned_backends():
        yield CPU_BACKENDS


@pytest.fixture
def backends(request, cpu_backends):
    """The name of the reference backend, and `cpu_backends`."""
    return cpu_backends if request.config.getoption("no_reference") else HOST_BACKENDS


@pytest.fixture(params=HOST_BACKENDS)
def backend(request, backends):
    """Each of `backends` in turn, for `backend=`."""
    return request.param


@pytest.fixture(params=CPU_BACKENDS)
def cpu_backend(request, backends):
    """The cpu backend on each instruction set in turn, such as "cpu-avx2"."""
    return request.param


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long campaigns")
    parser.addoption("--no-reference", action="store_true", help="leave out the reference backend, which runs no C")


def pytest_configure(config):
    if importlib.util.find_spec("hypothesis"):
        from hypothesis import HealthCheck, settings

        examples = 5000 if config.getoption("full") else 100
        settings.register_profile(
            "seeded", max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
        )
        settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full") and "full" not in config.getoption("markexpr"):
        _deselect(config, items, lambda item: item.get_closest_marker("full"))
    if config.getoption("no_reference"):
        _deselect(config, items, _runs_the_reference)


def _runs_the_reference(item):
    return hasattr(item, "callspec") and item.callspec.params.get("backend") == "reference"


def _deselect(config, items, is_unwanted):
    config.hook.pytest_deselected(items=list(filter(is_unwanted, items)))
    items[:] = [item for item in items if not is_unwanted(item)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    _refuse_unexplained_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _refuse_unexplained_skip((yield).get_result())


def _refuse_unexplained_skip(report):
    if os.environ.get("EDGESOFTMAX_STRICT_SKIPS") and report.skipped and UNAVAILABLE not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped, but not through skip_unavailable: {report.longrepr}"
