"""macOS and musl, through Zig. Left to --full are macOS, which is only linked, and the slower x86-64 builds."""

import pytest

from edgesoftmax.backends.cpu.library import selected_isa

from . import builds
from .builds import run

ISAS = {"aarch64": {"scalar", "neon"}, "x86_64": {"scalar", "avx2", "avx512"}}
EMULATORS = {"aarch64": ["qemu-aarch64", "-cpu", "cortex-a76"], "x86_64": []}

pytestmark = pytest.mark.parametrize("processor", ["aarch64", pytest.param("x86_64", marks=pytest.mark.full)])


@pytest.mark.full
def test_macos_links(processor):
    installed = builds.build_with_zig(f"{processor}-macos")
    for name, api in (("edgesoftmax", builds.API), ("edgesoftmax_delegate", builds.DELEGATE_API)):
        library = installed / f"lib/lib{name}.dylib"
        assert builds.symbols(library, "--extern-only", "--defined-only") >= {f"_{function}" for function in api}
        imports = run("llvm-nm-19", "--undefined-only", "-m", library).splitlines()
        assert imports and all(line.endswith("(from libSystem)") for line in imports)
    assert builds.instruction_sets(installed) == ISAS[processor]


def test_musl_links(processor):
    installed, exported = builds.build_with_zig(f"{processor}-linux-musl"), ("--dynamic", "--defined-only")
    assert builds.symbols(installed / "lib/libedgesoftmax.so", *exported) == builds.API
    assert builds.symbols(installed / "lib/libedgesoftmax_delegate.so", *exported) == builds.DELEGATE_API
    assert builds.instruction_sets(installed) == ISAS[processor]


def test_the_selftest_runs_on_musl(processor):
    program = builds.build_with_zig(f"{processor}-linux-musl") / "bin/edgesoftmax-selftest"
    printed = run(*EMULATORS[processor], program)
    builds.assert_selftest_passed(printed, "neon" if processor == "aarch64" else selected_isa())


@pytest.mark.parametrize(("source", "success"), list(builds.POOL_TESTS.items()))
def test_the_pool_runs_on_musl(processor, source, success, tmp_path):
    """Its threads have only 128 KiB of stack."""
    target = f"{processor}-linux-musl"
    program = builds.zig_cc(target, source, tmp_path / "a", builds.build_with_zig(target) / "lib/libedgesoftmax.a")
    assert success in run(*EMULATORS[processor], program)
