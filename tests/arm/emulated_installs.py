"""What `make lib` leaves, used as a C programmer would."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tools.arm.footprint import footprint
from tools.arm.machines import A7, A53, HOST, M4, M4_INT8, M55, M55_INT8, ROOT

CMAKE = ROOT / ".venv-cross/bin/cmake"
COMPILERS = {HOST: "cc", A53: "aarch64-linux-gnu-gcc", A7: "arm-linux-gnueabihf-gcc"}
# A Cortex-M0+, whose code an M4 also runs, with no FPU and a system name of its vendor's.
FIRMWARE = f"""
cmake_minimum_required(VERSION 3.18)
set(CMAKE_SYSTEM_NAME Generic-ELF)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT -mcpu=cortex-m0plus)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(firmware LANGUAGES C)
add_compile_options(-Ofast -ffast-math)
set(EDGESOFTMAX_TYPES int8,float32)
set(EDGESOFTMAX_PROGRAMS ON)
add_subdirectory("{ROOT}" library)
"""


def run(*command, **variables):
    return subprocess.check_output(command, text=True, env={**os.environ, **variables})


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "examples/c", tmp_path / "example")


def assert_spots_the_keyword(machine, program):
    exps = np.exp(0.14 * np.array([-20, 3, -31, 9, -8, 41, -17, -25, -12, -40, -60, 28]))
    steps = np.rint(256 * exps / exps.sum())
    assert (
        machine.run_program(program, program.parent).stdout == f"on {steps[5]:.0f}/256\nunknown {steps[11]:.0f}/256\n"
    )


@pytest.mark.parametrize("machine", COMPILERS, ids=str)
def test_the_example_builds_with_cmake_from_a_moved_install(machine, example, tmp_path):
    prefix = shutil.copytree(machine.install, tmp_path / "moved install")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
    run(CMAKE, "-S", example, "-B", example, *options, CC=COMPILERS[machine])
    run(CMAKE, "--build", example)
    assert_spots_the_keyword(machine, example / "keyword")


@pytest.mark.parametrize("machine", COMPILERS, ids=str)
def test_the_delegate_is_installed(machine):
    assert "tflite_plugin_create_delegate" in run("nm", "-D", machine.install / "lib/libedgesoftmax_delegate.so")


def test_the_delegate_runs_in_a_32_bit_tflite_2_13(tmp_path, monkeypatch):
    folder, program = A7.install / "lib", tmp_path / "interpreter"
    flags = ["-Wall", "-Werror", f"-I{ROOT}/native/adapters/tflite", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    run(COMPILERS[A7], *flags, ROOT / "tests/arm/tflite_2_13.c", "-ledgesoftmax_delegate", "-o", program)
    monkeypatch.setenv("QEMU_LD_PREFIX", "/usr/arm-linux-gnueabihf")
    assert A7.run_program(program, tmp_path).stdout == f"edgesoftmax {1 / (1 + np.e):.4f} {1 / (1 + 1 / np.e):.4f}\n"


def test_the_example_links_the_shared_library_with_pkg_config(example):
    folder = HOST.install / "lib"
    flags = run("pkg-config", "--cflags", "--libs", "edgesoftmax", PKG_CONFIG_PATH=str(folder / "pkgconfig")).split()
    run(
        "cc", "-std=c11", "-Wall", "-Werror", example / "keyword.c", *flags, f"-Wl,-rpath,{folder}", "-o", example / "a"
    )
    assert "[libedgesoftmax.so.1]" in run("readelf", "-d", example / "a")
    assert_spots_the_keyword(HOST, example / "a")


@pytest.mark.parametrize("machine", [M4_INT8, M55_INT8], ids=str)
def test_the_example_runs_on_bare_metal(machine, example):
    board = ROOT / "native/programs/mps"
    flags = run("pkg-config", "--cflags", "--libs", "edgesoftmax", PKG_CONFIG_PATH=f"{machine.install}/lib/pkgconfig")
    run(
        *("arm-none-eabi-gcc", f"-mcpu={machine.target}", "-mfloat-abi=hard", "-O2", "-Wl,--gc-sections"),
        *("--specs=rdimon.specs", "-nostartfiles", f"-T{board}/memory.ld", board / "startup.c"),
        *(example / "keyword.c", *flags.split(), "-o", example / "a"),
    )
    assert_spots_the_keyword(machine, example / "a")


def test_a_firmware_project_with_fast_math_gets_right_numbers(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(FIRMWARE)
    run(CMAKE, "-S", tmp_path, "-B", tmp_path)
    run(CMAKE, "--build", tmp_path, "--target", "edgesoftmax-selftest")
    printed = M4.run_program(tmp_path / "library/native/programs/edgesoftmax-selftest.elf", tmp_path).stdout
    assert "20 of 20 checks passed" in printed


@pytest.mark.parametrize("flags", ["-Ofast", "-ffinite-math-only", "-funsafe-math-optimizations"])
def test_another_build_system_is_refused_fast_math(flags):
    command = ["cc", flags, "-fsyntax-only", "-I.", "-Inative", "-Inative/include", "native/runtime/running.c"]
    assert "compile it with -fno-fast-math" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr


@pytest.mark.parametrize("machine", [M4_INT8, M55_INT8], ids=str)
def test_int8_alone_fits_in_8_kib(machine):
    used = footprint(machine)
    assert used.flash <= 8192 and used.static_ram == 0


@pytest.mark.parametrize("machine", [M4, M55], ids=str)
def test_bare_metal_needs_no_heap(machine):
    used = footprint(machine)
    assert "es_run" in used.symbols
    assert not [name for name in used.symbols if re.search("malloc|sbrk|getenv|pthread", name)]


def test_a_missing_compiler_is_named_with_its_package(tmp_path):
    toolchain = ROOT / "cmake/toolchains/armv7.cmake"
    hidden = ["-DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=OFF", "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"]
    done = subprocess.run([CMAKE, "-S", ROOT, "-B", tmp_path, "--toolchain", toolchain, *hidden], capture_output=True)
    assert done.returncode and b"sudo apt-get install gcc-arm-linux-gnueabihf" in done.stderr


def test_our_feature_bits_are_the_kernels():
    ours = re.findall(r"1ul << (\d+) /\* (HWCAP2?_\w+) \*/", (ROOT / "native/runtime/arm_features.h").read_text())
    macros = "".join(
        run(COMPILERS[cpu], "-dM", "-E", "-include", "asm/hwcap.h", "-xc", os.devnull) for cpu in (A7, A53)
    )
    assert len(ours) == 4
    for bit, name in ours:
        assert f"#define {name} (1 << {bit})" in macros
