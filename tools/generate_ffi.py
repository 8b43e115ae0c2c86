"""Write cffi's out-of-line ABI module for the marked declarations of C headers.

Usage: generate_ffi.py OUTPUT.py HEADER...
"""

import sys
from pathlib import Path

import cffi


def declarations(header: Path) -> str:
    text = header.read_text(encoding="utf-8")
    return text[text.index("/* BEGIN DECLARATIONS") : text.index("/* END DECLARATIONS")]


def main(output: Path, *headers: Path) -> None:
    ffi = cffi.FFI()
    for header in headers:
        ffi.cdef(declarations(header))
    ffi.set_source(f"_edgesoftmax.{output.stem}", None)
    ffi.emit_python_code(str(output))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
