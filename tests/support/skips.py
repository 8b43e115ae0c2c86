"""The one way to skip a test that CI accepts."""

import pytest

UNAVAILABLE = "unavailable: "


def skip_unavailable(reason):
    """Skip for want of hardware, of ../shared, or of a tool that only another CI step has."""
    __tracebackhide__ = True
    pytest.skip(UNAVAILABLE + reason, allow_module_level=True)
