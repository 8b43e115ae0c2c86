"""The compiled libraries of edgesoftmax. Private."""

import os
import sys


def library_path(name: str) -> str:
    suffix = "dylib" if sys.platform == "darwin" else "so"
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), f"lib{name}.{suffix}")
