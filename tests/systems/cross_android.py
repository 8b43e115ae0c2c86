"""Android's four ABIs, with a stand-in for the NDK.

clang and lld get the NDK's own targets. The headers are musl's, and the C library is a stub of names that Android has.
So a link fails on any other name or library, such as libpthread.
Only armeabi-v7a's code is also run, so the other three are left to --full.
"""

import re
from functools import cache
from pathlib import Path

import pytest

from tests.support.shared import ROOT

from . import builds
from .builds import run

# The NDK's target, musl's name for the processor, and our instruction sets.
ABIS = {
    "arm64-v8a": ("aarch64-linux-android23", "aarch64", {"scalar", "neon"}),
    "armeabi-v7a": ("armv7a-linux-androideabi23", "arm", {"scalar", "neon"}),
    "x86": ("i686-linux-android23", "x86", {"scalar"}),
    "x86_64": ("x86_64-linux-android23", "x86_64", {"scalar", "avx2", "avx512"}),
}


def make_stubs(target, folder):
    names = re.sub("#.*", "", Path(__file__).with_name("bionic.txt").read_text()).split()
    folder.mkdir(parents=True, exist_ok=True)
    for library, functions in (("c", names), ("m", [])):
        source = folder / f"{library}.c"
        source.write_text("".join(f"void {name}(void) {{}}\n" for name in functions))
        flags = [f"--target={target}", "-w", "-fno-builtin", "-shared", "-nostdlib", "-fuse-ld=lld"]
        run("clang-19", *flags, source, f"-Wl,-soname,lib{library}.so", "-o", folder / f"lib{library}.so")


@cache
def build(abi):
    target, processor, _ = ABIS[abi]
    stubs, headers = builds.FOLDER / f"android-{abi}/stubs", builds.zig_folder() / "lib/libc/include"
    make_stubs(target, stubs)
    return builds.build(
        f"android-{abi}",
        *("-DCMAKE_SYSTEM_NAME=Android", "-DCMAKE_SYSTEM_VERSION=1"),  # 1 has CMake look for no NDK
        *("-DCMAKE_C_COMPILER=clang-19", f"-DCMAKE_C_COMPILER_TARGET={target}"),
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
        f'-DCMAKE_C_FLAGS=-nostdlibinc -isystem "{headers}/{processor}-linux-musl" -isystem "{headers}/generic-musl"',
        f'-DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld -nostdlib -Wl,--no-undefined -L"{stubs}" -lc',
    )


@pytest.mark.parametrize(
    "abi", [abi if abi == "armeabi-v7a" else pytest.param(abi, marks=pytest.mark.full) for abi in ABIS]
)
def test_the_libraries_link(abi):
    installed, exported = build(abi), ("--dynamic", "--defined-only")
    assert builds.symbols(installed / "lib/libedgesoftmax.so", *exported) == builds.API
    assert builds.symbols(installed / "lib/libedgesoftmax_delegate.so", *exported) == builds.DELEGATE_API
    assert builds.instruction_sets(installed) == ABIS[abi][2]
    assert "pthread" not in (installed / "lib/pkgconfig/edgesoftmax.pc").read_text()


@pytest.mark.full
def test_arm64_has_the_dot_products():
    assert "udot" in run("llvm-objdump-19", "-d", "--mattr=+dotprod", build("arm64-v8a") / "lib/libedgesoftmax.so")


@pytest.mark.parametrize(("core", "isa"), [("cortex-a7", "neon"), ("cortex-a9", "scalar")])
def test_armeabi_v7a_runs_under_qemu(core, isa, tmp_path):
    """Debian's armel passes floats as Android does, so its glibc can stand in at run time."""
    library, program = build("armeabi-v7a") / "lib/libedgesoftmax.a", tmp_path / "selftest"
    flags = [
        "--target=arm-linux-gnueabi",
        "-march=armv7-a",
        "-mfloat-abi=softfp",
        "-static",
        "-fuse-ld=lld",
        *builds.C_FLAGS,
    ]
    run("clang-19", *flags, *ROOT.glob("native/programs/selftest*.c"), library, "-lm", "-o", program)
    builds.assert_selftest_passed(run("qemu-arm", "-cpu", core, program, EDGESOFTMAX_ISA=""), isa)
