"""Windows: a wheel and the C programs from Zig, run under Wine, with conda-forge's Python and PyPI's LiteRT."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from edgesoftmax.backends.cpu.library import selected_isa, supported_isas
from tests.support.shared import ROOT

from . import builds
from .builds import run

TARGET, PYTHON_VERSION = "x86_64-windows", "3.11"  # 3.12 calls a function that Wine 8 lacks
FOLDER = builds.FOLDER / TARGET
WINE = {
    "WINEPREFIX": str(builds.FOLDER / "wine"),
    "WINEDEBUG": "-all",
    # NumPy needs the real C runtime, which comes with Python. A crash must start no debugger, and nothing a download.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
    "PYTHONPATH": "",
    "PYTHONDONTWRITEBYTECODE": "",  # the checker starts Python for each case
}


@pytest.fixture(scope="module")
def wine():
    # Start Wine's own processes first, or they would hold the first program's output open, and write into it.
    Path(WINE["WINEPREFIX"]).mkdir(parents=True, exist_ok=True)
    apart = {"env": {**os.environ, **WINE}, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent=600"], **apart)  # which fails if this prefix's still runs
    subprocess.run(["wine", "winecfg", "-v", "win10"], check=True, **apart)
    yield lambda *command, cwd=None, **variables: run("wine", *command, cwd=cwd, **WINE, **variables)
    subprocess.run(["wineserver", "--kill"], **apart)


@pytest.fixture(scope="module")
def has_avx512(request):
    """Where it cannot run, it would only be linked."""
    return request.config.getoption("full") or "avx512" in supported_isas()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, has_avx512):
    folder = tmp_path_factory.mktemp("wheel")
    defines = [f"EDGESOFTMAX_ZIG={TARGET}", "EDGESOFTMAX_WERROR=ON", "EDGESOFTMAX_PROGRAMS=ON"]
    defines.append(f"EDGESOFTMAX_AVX512={has_avx512}")
    settings = [
        f"-Cbuild-dir={FOLDER}",
        "-Ccmake.toolchain-file=cmake/toolchains/zig.cmake",
        *(f"-Ccmake.define.{each}" for each in defines),
    ]
    command = ["python", "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, *settings]
    run(*command, cwd=ROOT, _PYTHON_HOST_PLATFORM="win-amd64")
    (path,) = folder.glob("edgesoftmax-*-py3-none-win_amd64.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel):
    """The C side of the wheel's build."""
    return builds.install(FOLDER)


@pytest.fixture(scope="module")
def python(wine, wheel):
    prefix = builds.FOLDER / "windows-python"
    if not (prefix / "complete").exists():
        conda = ["--quiet", "--yes", "--platform", "win-64", "--channel", "conda-forge", "--prefix", prefix]
        run("micromamba", "create", *conda, f"python={PYTHON_VERSION}")
        pip = ["--no-compile", "--only-binary=:all:", "--platform", "win_amd64", "--python-version", PYTHON_VERSION]
        packages = ["pip", "numpy", "cffi", "ai-edge-litert", "pytest", "colorama"]
        run("python", "-m", "pip", "install", *pip, "--target", prefix / "Lib/site-packages", *packages)
        (prefix / "complete").touch()
    wine(prefix / "python.exe", "-m", "pip", "install", "--no-index", "--no-deps", "--force-reinstall", wheel)
    return prefix / "python.exe"


def names(library, kind):
    return set(re.findall(r"^  Name: (\S+)", run("llvm-readobj-19", f"--coff-{kind}", library), re.MULTILINE))


def assert_dlls_are_sound(installed):
    for name, api in (("edgesoftmax", builds.API), ("edgesoftmax_delegate", builds.DELEGATE_API)):
        library = installed / f"bin/lib{name}.dll"
        assert names(library, "exports") == api
        assert {each for each in names(library, "imports") if not each.startswith("api-ms-win-crt-")} == {
            "KERNEL32.dll"
        }


def test_the_dlls_export_their_interfaces_and_need_only_windows(installed, has_avx512):
    assert_dlls_are_sound(installed)
    assert builds.instruction_sets(installed) == {"scalar", "avx2", *["avx512"] * has_avx512}


@pytest.mark.full
def test_arm64_links():
    installed = builds.build_with_zig("aarch64-windows")
    assert_dlls_are_sound(installed)
    assert builds.instruction_sets(installed) == {"scalar", "neon"}


@pytest.mark.parametrize("isa", ["", "scalar"])
def test_the_selftest(wine, installed, isa):
    printed = wine(installed / "bin/edgesoftmax-selftest.exe", EDGESOFTMAX_ISA=isa)
    builds.assert_selftest_passed(printed, isa or selected_isa())


@pytest.mark.parametrize(("source", "success"), list(builds.POOL_TESTS.items()))
def test_the_pool(wine, installed, source, success, tmp_path):
    assert success in wine(builds.zig_cc(TARGET, source, tmp_path / "a.exe", installed / "lib/libedgesoftmax.a"))


def test_the_dll_can_be_freed(wine, installed, tmp_path):
    program = builds.zig_cc(TARGET, "tests/systems/unload.c", tmp_path / "a.exe")
    assert "unload: ok" in wine(program, "libedgesoftmax.dll", cwd=installed / "bin")


def test_the_example_links_the_dll(wine, installed, tmp_path):
    program = builds.zig_cc(TARGET, "examples/c/keyword.c", tmp_path / "a.exe", installed / "lib/libedgesoftmax.dll.a")
    assert "libedgesoftmax.dll" in names(program, "imports")
    assert wine(program, cwd=installed / "bin").startswith("on 2")


def test_the_wheel_does_the_main_job(wine, python, tmp_path):
    assert wine(python, "-I", ROOT / "tests/install/use_installed.py", cwd=tmp_path).endswith(": ok\n")


def test_the_checker_and_the_command_line(wine, python, tmp_path):
    flags = ["-shared", "-Wno-unused-parameter", f"-I{ROOT}/native/adapters/tflite"]
    builds.zig_cc(TARGET, "tests/checker/faulty_delegate.c", tmp_path / "faulty.dll", *flags)
    tests = ROOT / "tests/systems/on_windows.py"
    options = ["--noconftest", "--import-mode=importlib", "-p", "no:cacheprovider"]  # so the checkout is not imported
    assert " passed in " in wine(python, "-I", "-m", "pytest", "-q", *options, tests, cwd=tmp_path)
