"""Cross builds in build/systems. `make test-systems` puts CMake, Ninja and Zig's Python first on the PATH."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

from tests.support.shared import ROOT

FOLDER = ROOT / "build/systems"
C_FLAGS = [
    "-std=gnu11",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Werror",
    f"-I{ROOT}",
    f"-I{ROOT}/native",
    f"-I{ROOT}/native/include",
]
POOL_TESTS = {"tests/systems/pool.c": "pool: ok", "tests/native/shared_plans.c": "shared plans: ok"}

API = set(re.findall(r"\b(es_\w+)\(", (ROOT / "native/include/edgesoftmax.h").read_text()))
DELEGATE_API = {
    *("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"),
    *("es_delegate_nodes_taken", "es_delegate_nodes_run"),
}


def run(*command, cwd=None, **variables):
    """What a command prints, which must succeed."""
    # Each file is compiled once, so ccache would only add its own pass over it.
    environment = {**os.environ, "CMAKE_C_COMPILER_LAUNCHER": "", **variables}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, text=True, errors="replace", **streams)
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def build(name, *options):
    """Builds the libraries and every adapter, and returns the folder in which they are installed."""
    folder = FOLDER / name
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "-DEDGESOFTMAX_WERROR=ON", *options)
    run("cmake", "--build", folder)
    return install(folder)


def install(folder):
    run("cmake", "-E", "rm", "-rf", folder / "installed")
    run("cmake", "--install", folder, "--prefix", folder / "installed")
    return folder / "installed"


@cache
def build_with_zig(target):
    toolchain = f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/cmake/toolchains/zig.cmake"
    return build(target, toolchain, f"-DEDGESOFTMAX_ZIG={target}", "-DEDGESOFTMAX_PROGRAMS=ON")


@cache
def zig_folder():
    return Path(run("python", "-c", "import ziglang; print(ziglang.__path__[0], end='')"))


def zig_cc(target, source, output, *arguments):
    flags = ["-target", target, "-g0", *C_FLAGS]
    # From a folder above its own, Zig names its C library by other paths, and spends a minute compiling it again.
    run(zig_folder() / "zig", "cc", *flags, ROOT / source, *arguments, "-o", output, cwd=output.parent)
    return output


def symbols(library, *flags):
    return set(run("llvm-nm-19", "--just-symbol-name", *flags, library).split())


def instruction_sets(installed):
    names = " ".join(symbols(installed / "lib/libedgesoftmax.a", "--defined-only"))
    return set(re.findall(r"es_dense_kernels_(\w+)_f32", names))


def assert_selftest_passed(printed, isa):
    assert f" on {isa}\n" in printed
    assert re.search(r"^(\d+) of \1 checks passed$", printed, re.MULTILINE)
