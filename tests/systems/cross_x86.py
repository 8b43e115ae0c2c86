"""Our reading of cpuid, on this CPU and on emulated or imitated ones that lack a feature."""

from pathlib import Path

import pytest

from . import builds
from .builds import run

AVX2, AVX512, AVX_VNNI, AVX512_VNNI = 1, 2, 4, 8
SOURCE = """
#include <stdio.h>
#include "runtime/x86_features.h"
int main(void) { printf("%d", es_read_cpu_features()); }
"""

# QEMU has no AVX-512, so this takes the registers from its arguments.
REGISTERS = ("leaf 1 ECX", "XCR0", "leaf 7 EAX", "leaf 7 EBX", "leaf 7 ECX", "leaf 7.1 EAX")
IMITATION = """
#include <cpuid.h>
#include <stdio.h>
#include <stdlib.h>
static unsigned given[6];
#define __get_cpuid(leaf, a, b, c, d) (*(a) = *(b) = *(d) = 0, *(c) = given[0], (leaf) == 1)
#define __builtin_ia32_xgetbv(index) ((index) ? 0 : given[1])
#define __get_cpuid_count(leaf, sub, a, b, c, d) \\
  (*(a) = given[(sub) ? 5 : 2], *(b) = (sub) ? 0 : given[3], *(c) = (sub) ? 0 : given[4], (leaf) == 7)
#include "runtime/x86_features.h"
int main(int count, char **words) {
  for (int i = 1; i < count; i++) given[i - 1] = (unsigned)strtoul(words[i], NULL, 10);
  printf("%d", es_read_cpu_features());
}
"""
# The features that are lost without each bit, as Intel numbers them.
NEEDS = {
    AVX2 | AVX512 | AVX_VNNI | AVX512_VNNI: {"leaf 1 ECX": (12, 27, 28, 29), "XCR0": (1, 2), "leaf 7 EBX": (3, 5, 8)},
    AVX512 | AVX512_VNNI: {"XCR0": (5, 6, 7), "leaf 7 EBX": (16, 17, 30, 31)},
    AVX_VNNI: {"leaf 7 EAX": (0,), "leaf 7.1 EAX": (4,)},
    AVX512_VNNI: {"leaf 7 ECX": (11,)},
}


@pytest.fixture(scope="module", params=["cc", "clang-19"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("x86")
    (folder / "features.c").write_text(SOURCE)
    run(request.param, *builds.C_FLAGS, folder / "features.c", "-o", folder / "features")
    return folder / "features"


def test_linux_agrees(program):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    names = {
        AVX2: "avx2 fma f16c bmi1 bmi2",
        AVX512: "avx512f avx512bw avx512dq avx512vl",
        AVX_VNNI: "avx_vnni",
        AVX512_VNNI: "avx512_vnni",
    }
    assert int(run(program)) == sum(feature for feature, needs in names.items() if flags >= set(needs.split()))


@pytest.mark.parametrize("lack", ["", "avx2", "fma", "f16c", "bmi2", "xsave"])
def test_avx2_needs_every_feature(program, lack):
    cpu = f"Haswell,-{lack}" if lack else "Haswell"
    assert int(run("qemu-x86_64", "-cpu", cpu, program).split()[-1]) == (0 if lack else AVX2)


def test_each_feature_needs_its_bits_and_no_others(tmp_path):
    (tmp_path / "features.c").write_text(IMITATION)
    run("cc", *builds.C_FLAGS, tmp_path / "features.c", "-o", tmp_path / "features")
    needed = {(name, bit): lost for lost, needs in NEEDS.items() for name, bits in needs.items() for bit in bits}

    def features_with(bits):
        values = [str(sum(1 << bit for name, bit in bits if name == register)) for register in REGISTERS]
        return int(run(tmp_path / "features", *values))

    assert features_with(needed) == max(NEEDS)
    assert {bit: max(NEEDS) ^ features_with(needed.keys() - {bit}) for bit in needed} == needed
