"""Where the checkout is, and the public models and data that may lie beside it."""

from pathlib import Path

from .skips import skip_unavailable

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def shared_path(name):
    """The path of `name` in ../shared. Skips the test if that folder is absent."""
    __tracebackhide__ = True
    if not SHARED.is_dir():
        skip_unavailable(f"../shared, which holds {name}")
    return SHARED / name
