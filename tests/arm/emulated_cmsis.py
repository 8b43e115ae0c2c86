"""The drop-in, against the real CMSIS-NN on the same emulated core."""

import ctypes
import itertools
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tools.arm import cmsis
from tools.arm.cmsis import Call, prepared_call
from tools.arm.count import count_in_c, sample_job
from tools.arm.firmware import (
    CORTEX_M0_PLUS,
    CORTEX_M4,
    CORTEX_M33,
    CORTEX_M55,
    CORTEX_M55_INTEGER,
    PC,
    PROGRAMS,
    SINGLE_FILE,
)
from tools.arm.footprint import footprint_of

LENGTHS = (1, 2, 3, 4, 5, 7, 12, 16, 17, 35, 64, 255, 256, 257, 511)
BUILDS = [
    *itertools.product((CORTEX_M4, CORTEX_M55), ("gcc", "clang"), ["-O2"]),
    (CORTEX_M55_INTEGER, "gcc", "-Os"),
    (CORTEX_M55, "gcc", "-O0"),
    (CORTEX_M33, "gcc", "-Ofast"),
    (CORTEX_M0_PLUS, "gcc", "-Os"),
    (PC, "clang", "-O2"),
]


def random_rows(rng, dtype, widest):
    """From flat rows to ones that span `widest`, anywhere in the type's range."""
    limits = np.iinfo(dtype)
    span = int(min(widest, limits.max - limits.min, rng.choice([0, 3, 2 ** rng.uniform(0, limits.bits), 65535])))
    low = rng.integers(limits.min, limits.max - span + 1)
    return rng.integers(low, low + span + 1, (rng.choice([1, 1, 2, 5]), rng.choice(LENGTHS))).astype(dtype)


def random_mult(rng):
    edges = [0, 1, 2**30 - 1, 2**30, 2**31 - 1, -1, 1 - 2**31]
    normal, any_size = rng.integers(2**30, 2**31), rng.integers(1 - 2**31, 2**31) >> rng.integers(31)
    return int(rng.choice([rng.choice(edges), any_size, normal], p=[0.15, 0.15, 0.7]))


def random_int8_call(rng, shift):
    # A difference that passes diff_min must not overflow when it is shifted.
    lowest = -(2**31 >> shift) if shift > 23 else -(2**31)
    diff_min = rng.choice([lowest, -((31 << 26) >> shift), max(lowest, rng.integers(-260, 3))])
    x, dtype = random_rows(rng, "int8", 255), rng.choice(["int8", "int16"])
    return Call(x, dtype, random_mult(rng), shift, int(diff_min), in_place=dtype == "int8" and rng.random() < 0.3)


def random_int16_call(rng, shift):
    x = random_rows(rng, "int16", (2**31 - 2**15) >> max(shift, 0))
    tables = prepared_call(x, "int16", 1).tables if rng.random() < 0.7 else rng.integers(2, 2**14, (2, 513))
    return Call(x, "int16", random_mult(rng), shift, tables=tables, in_place=rng.random() < 0.3)


def int16_sums(call):
    """The sum of each row's terms, in integers that do not overflow."""
    below = call.x.astype(np.int64) - call.x.max(axis=1, keepdims=True)
    scaled, right = ((below << max(call.shift, 0)) * call.mult + 2**30) >> 31, max(-call.shift, 0)
    piece, along = np.divmod(np.clip(65535 - ((-scaled + (1 << right >> 1)) >> right), 0, 65535), 128)
    exps = call.tables[0].astype(np.int64)
    return (exps[piece] + (((exps[piece + 1] - exps[piece]) * along + 64) >> 7)).sum(axis=1)


def overflows_in_rounding(call):
    """CMSIS-NN's int16 sum does if its leading 18 bits are all 1."""
    return call.x.itemsize == 2 and any((2**18 - 1) << int(s).bit_length() <= s << 18 for s in int16_sums(call))


@cache
def defined_calls(repeats):
    rng = np.random.default_rng(0)
    calls = [random_int8_call(rng, shift) for shift in [*range(32), *range(18, 27)] * 2 * repeats]
    calls += [random_int16_call(rng, shift) for shift in [*range(-30, 31), *range(-3, 8), *range(-3, 8)] * repeats]
    # Every gap, with the parameters of real models.
    every_gap = np.stack([np.full(256, 127), np.arange(-128, 128)], axis=1).astype(np.int8)
    for scale in np.geomspace(1e-4, 40, 3 * repeats):
        calls += [prepared_call(x, "int16", scale) for x in (every_gap, *every_gap.reshape(2, 128, 2))]
    calls += [Call(every_gap, "int16", -(2**31), shift, -min(2**31 >> shift, 255)) for shift in range(31)]
    for scale in (0.02, 0.1):
        x = rng.integers(-128, 128, (2, 2001), dtype=np.int8)
        calls += [prepared_call(x, dtype, scale) for dtype in ("int8", "int16")]
    calls.append(prepared_call(rng.integers(-32768, 32768, (1, 65001), dtype=np.int16), "int16", 0.001))
    return [call for call in calls if not overflows_in_rounding(call)]


@cache
def real_results(core, repeats):
    calls = defined_calls(repeats)
    # From int16, a probability of 1 wraps to -32768 in this copy. That of October 2026 saturates it, as we do.
    return [
        np.where(result == -32768, 32767, result) if call.x.itemsize == 2 else result
        for call, result in zip(calls, cmsis.real(core, "clang").replay(calls)[0])
    ]


def assert_same_integers(library, repeats):
    # On an M55 that is CMSIS-NN's own Helium code.
    expected = real_results(CORTEX_M55 if library.core == CORTEX_M55 else CORTEX_M4, repeats)
    calls = defined_calls(repeats)
    for call, ours, theirs in zip(calls, library.replay(calls)[0], expected):
        if not np.array_equal(ours, theirs):
            np.testing.assert_array_equal(ours, theirs, str(replace(call, tables=None)))


@pytest.mark.parametrize(("core", "compiler", "optimization"), BUILDS, ids=str)
def test_it_gives_the_integers_of_cmsis_nn(core, compiler, optimization):
    assert_same_integers(cmsis.drop_in(core, compiler, optimization), repeats=12)


@pytest.mark.full
@pytest.mark.parametrize("core", [CORTEX_M4, CORTEX_M55], ids=str)
def test_it_gives_the_integers_of_cmsis_nn_on_many_calls(core):
    assert_same_integers(cmsis.drop_in(core), repeats=500)


@pytest.mark.parametrize("core", [PC, CORTEX_M4, CORTEX_M55], ids=str)
def test_where_cmsis_nn_overflows_it_gives_a_softmax(core):
    rng = np.random.default_rng(0)
    bytes_, shorts = (rng.integers(-n, n, (3, 40)).astype(dtype) for n, dtype in [(128, "int8"), (32768, "int16")])
    cases = [(np.zeros((1, n), np.int8), dtype, 0.1) for n in (513, 5000, 9000, 70000) for dtype in ("int8", "int16")]
    cases += [(bytes_, "int8", scale) for scale in (1e-9, 0.5, 3, 100)]
    cases += [(shorts, "int16", scale) for scale in (1e-14, 6, 1e3, 1e7)]
    cases += [(np.zeros((1, 70000), np.int16), "int16", 0.001)]
    calls = [replace(prepared_call(*case), diff_min=-255) for case in cases]
    for (x, dtype, scale), result in zip(cases, cmsis.drop_in(core).replay(calls)[0]):
        terms = np.exp(scale * (x - x.max(axis=1, keepdims=True).astype(float)))
        limits, from_bytes = np.iinfo(dtype), x.itemsize == 1
        exact = terms / terms.sum(axis=1, keepdims=True) * 2.0 ** (limits.bits - (not from_bytes))
        # The int16 table's least term is 1 / 22026, and not 0.
        tolerance = 0.51 if from_bytes else 1 + 1.5 * x.shape[1] * (scale > 1)
        np.testing.assert_allclose(result, np.minimum(exact + limits.min * from_bytes, limits.max), atol=tolerance)


def test_a_sum_that_rounds_up_to_a_power_of_two():
    x = np.array([[0] * 8 + [-32768]], np.int16)
    call = prepared_call(x, "int16", 0.001)
    call.tables[0, :2], call.tables[0, -2:] = 7, 32767
    assert overflows_in_rounding(call)
    assert cmsis.drop_in(CORTEX_M4).replay([call])[0][0].tolist() == [[4096] * 8 + [1]]


def test_empty_calls_and_missing_tables_write_nothing(tmp_path):
    path = tmp_path / "drop_in.so"
    subprocess.run(["cc", "-shared", "-fPIC", SINGLE_FILE / "edgesoftmax_cmsis.c", "-o", path], check=True)
    library, table = ctypes.CDLL(str(path)), (ctypes.c_int16 * 513)()
    address, luts = ctypes.addressof(table), ctypes.c_void_p * 2
    for rows, length in [(0, 5), (5, 0), (-1, 5), (5, -1), (-1, -1)]:
        library.arm_softmax_s8(None, rows, length, 2**30, 20, -128, None)
        library.arm_softmax_s8_s16(None, rows, length, 2**30, 20, -128, None)
        assert library.arm_softmax_s16(None, rows, length, 2**30, 0, luts(address, address), None) == 0
    for missing in (None, luts(address, None), luts(None, address)):
        assert library.arm_softmax_s16(None, 1, 5, 2**30, 0, missing, None) == -1


def test_it_has_no_undefined_behaviour(tmp_path):
    checks = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    made = PC.compile("gcc", SINGLE_FILE / "edgesoftmax_cmsis.c", tmp_path, "-O1", *checks)
    library = cmsis.Library(PC, (made,), PC.link(PROGRAMS / "replay_cmsis.c", [made], tmp_path, *checks))
    assert_same_integers(library, repeats=12)
    extremes = (-(2**31), -33, -1, 0, 31, 32, 2**31 - 1)
    samples = [call for dtype in ("int8", "int16") for call in (cmsis.sample_call(dtype, n) for n in (12, 300))]
    library.replay(
        [
            replace(call, mult=mult, shift=shift, diff_min=diff_min)
            for call, mult, shift, diff_min in itertools.product(samples, extremes, extremes, extremes)
        ]
    )


def test_its_declarations_are_those_of_cmsis_nn(tmp_path):
    ours = (PROGRAMS.parent / "adapters/cmsis/cmsis_abi.h").read_text()
    functions = ours[ours.index("void arm_softmax_s8(") : ours.rindex("#endif")]
    same_layout = '_Static_assert(sizeof(arm_cmsis_nn_status) == 1 && ARM_CMSIS_NN_ARG_ERROR == -1, "");'
    (tmp_path / "both.c").write_text(f'#include "arm_nnfunctions.h"\n{functions}\n{same_layout}\n')
    CORTEX_M4.compile("gcc", tmp_path / "both.c", tmp_path, "-Werror", f"-I{cmsis.CMSIS_NN}/Include")


def test_linking_it_beside_the_archive_of_cmsis_nn_replaces_the_three(tmp_path):
    archive, ours = tmp_path / "libcmsis-nn.a", cmsis.drop_in(CORTEX_M4)
    subprocess.run(["arm-none-eabi-ar", "rc", archive, *cmsis.real(CORTEX_M4, "gcc").objects], check=True)
    both = replace(ours, program=CORTEX_M4.link(PROGRAMS / "replay_cmsis.c", [*ours.objects, archive], tmp_path))
    call = cmsis.sample_call("int8", 12)
    assert both.count(call) == ours.count(call)


@pytest.mark.parametrize("core", [CORTEX_M4, CORTEX_M55], ids=str)
def test_it_needs_no_ram_and_no_floats(core):
    used = footprint_of(core.cpu, cmsis.drop_in(core).objects, cmsis.FUNCTIONS)
    assert used.static_ram == 0 and not [name for name in used.symbols if name.startswith("__aeabi")]


@pytest.mark.parametrize(("core", "dtype"), cmsis.CONTESTS, ids=str)
def test_every_row_takes_fewer_instructions_than_in_cmsis_nn(core, dtype):
    for length in cmsis.LENGTHS:
        modes = ["accurate"] if dtype == "float32" else ["accurate", "tflite"]
        ours = {mode: count_in_c(core.machine, sample_job(dtype, "softmax", (1, length), mode=mode)) for mode in modes}
        if dtype != "float32":
            ours["drop-in"] = cmsis.drop_in(core).count(cmsis.sample_call(dtype, length))
        assert 0 < max(ours.values()) < cmsis.count_real(core, dtype, length), (length, ours)
