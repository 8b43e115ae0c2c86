"""The static builds' numbers, judged here on the PC."""

import itertools

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import lib
from tests.support import contract
from tests.support.cases import QUICK, SOFTMAXES, TABLE, Case, dtype_of
from tools.arm.count import BUDGETS, COLUMNS, SHAPE, count_in_c, sample_job
from tools.arm.machines import (
    A7,
    A7_WITHOUT_NEON,
    A9,
    A53,
    A76,
    BOARDS,
    HOST,
    M4,
    M4_ALL,
    M4_INT8,
    M55,
    M55_HALVES,
    M55_INT8,
    M55_INTEGER,
    N2,
)
from tools.arm.replay import Job, replay

SMALL = [M4, M55, M4_INT8, M55_INT8, M55_HALVES, M55_INTEGER]
EVERY_CASE = list(itertools.chain(*TABLE.values()))

# NEON's and Helium's own 8-bit kernels: lengths around their tiles, and tables of every extent.
BYTE_CASES = [
    Case(op, dtype, (7, length), scale=scale, beta=beta, result=result)
    for op in SOFTMAXES
    for length in (1, 3, 17, 33, 96, 112, 113, 128, 191, 257, 1000)
    for scale, beta, dtype, result in [
        (0.004, 1.0, "int8", None),
        (0.03, -1.0, "int8", None),
        (0.06, 1.0, "uint8", None),
        (0.02, 1.0, "int8", None),
        (0.11, 1.0, "uint8", "int8"),
        (0.7, 1.0, "int8", "uint8"),
        (0.1, 0.0, "int8", None),
    ]
] + [Case(op, "int8", (1, 50_000), values=kind) for op in SOFTMAXES for kind in ("normal", "one_above_flat", "flat")]

# Rests in one pass: a winner anywhere, every remainder, and guesses that miss.
REST_CASES = [
    Case(op, "float32", (21, length), values=kind)
    for op in ("log_softmax", "logsumexp")
    for length in (256, 257, 259, 260, 319, 323)
    for kind in ("mixed", "confident", "special", "low_ends", "far")
]

# The small builds' own softmax of int16 and of float32: every tail, gains of every size, and each limit.
WIDE_CASES = [
    Case("softmax", dtype, (7, length), scale=scale, beta=beta, values=kind)
    for length in (1, 2, 3, 4, 5, 12, 35, 1000, 2048, 2049)
    for dtype, scale in [("float32", None), *(("int16", scale) for scale in (1e-7, 0.0002, 0.001, 0.03, 40))]
    for beta, kind in [(1.0, "mixed"), (0.3, "one_above_flat")]
] + [
    *(Case("softmax", "float32", (21, length), values="special") for length in (3, 4, 9, 35)),
    *(Case("softmax", "float32", (1, 40_000), values=kind) for kind in ("normal", "one_above_flat", "flat")),
    *(Case("softmax", "int16", (6, 35), quantization=steps) for steps in [(2**-15, 9000), (0.01, -32768)]),
    *(Case(op, "int8", (2, 35, 3), axis=1, quantization=(0.001, 100)) for op in SOFTMAXES),
]


def extreme_case(rng):
    """A job for a small build's own kernels, with any gain and output quantization that they take."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    dtype = pick("int8", "uint8", "int16", "float32")
    shape, beta = (7, pick(1, 2, 3, 4, 5, 17, 300)), pick(1.0, 1.0, 0.0, -1.0, 10 ** rng.uniform(-3, 3))
    if dtype == "float32":
        return Case("softmax", dtype, shape, beta=10 ** rng.uniform(-29, 29), values=pick("mixed", "special"))
    op, result, finest = ("softmax", dtype, 2**-15) if dtype == "int16" else (pick(*SOFTMAXES), "uint8", 1e-3)
    limits, step = np.iinfo(result), finest * pick(1, 2 ** rng.uniform(0, 5), 2 ** rng.uniform(0, 30))
    scale = 10 ** pick(rng.uniform(-8, 8), rng.uniform(-5, 0))
    return Case(op, dtype, shape, -1, result, beta, scale=scale, quantization=(step, pick(limits.min, 0, limits.max)))


def job_of(case):
    x, mask = case.inputs()
    shape = list(case.shape)
    if case.op not in SOFTMAXES:
        shape[case.axis] = 1 if case.op == "logsumexp" else case.k
    quantization = ()
    if case.result_type.endswith(("int8", "int16")):
        quantization = case.quantization or contract.default_quantization(case.op, case.dtype, case.result_type)
    result = es.TensorInfo(tuple(shape), dtype_of(case.result_type), *quantization)
    return Job(case.op, x, result, case.axis, case.beta, mask)


def is_promised(case, machine):
    if case.channel_axis is not None or not isinstance(case.axis, int):
        return False  # the replay program has neither
    if machine not in SMALL and not machine.single_file_replayer:
        return True
    types = (machine.types or "int8,uint8,int16,float32").split(",")
    factors = [case.beta or 1, case.scale or 1, *(case.quantization or [1])[:1]]
    return (
        case.op in SOFTMAXES
        and case.mask is None
        and {case.dtype, case.result_type} <= set(types)
        and (all(1e-8 < abs(factor) < 1e8 for factor in factors) or case.dtype == case.result_type == "float32")
    )


def fits(case, machine):
    """A Cortex-M has 440 KB for the tensors, the mask, the plan and the workspace."""
    element_bytes = dtype_of(case.dtype).itemsize + dtype_of(case.result_type).itemsize + bool(case.mask)
    return machine.target not in BOARDS or np.prod(case.shape) * element_bytes <= 400_000


def assert_replayed(machine, cases):
    cases = [case for case in cases if is_promised(case, machine) and fits(case, machine)]
    jobs = [job_of(case) for case in cases]
    assert jobs
    failures = []
    for case, job, outcome in zip(cases, jobs, replay(machine, jobs)[0]):
        try:
            assert (outcome.status, outcome.overran) == (lib.ES_OK, False)
            case.checker(job.x, job.mask)(outcome.result)
        except AssertionError as error:
            failures.append(f"{case} by {outcome.kernel}: {error}")
    assert not failures, "\n".join([f"{len(failures)} of {len(cases)} failed", *failures[:12]])


@pytest.mark.parametrize("machine", SMALL, ids=str)
def test_small_builds_keep_the_contract(machine):
    assert_replayed(machine, QUICK + TABLE["special_values"] + TABLE["betas"] + TABLE["output_int8"])


def test_the_whole_library_keeps_the_contract_on_bare_metal():
    assert_replayed(M4_ALL, QUICK)


@pytest.mark.parametrize("machine", [M4, M55, M55_INTEGER], ids=str)
def test_the_small_builds_own_kernels_keep_the_contract(machine):
    assert_replayed(machine, WIDE_CASES)


@pytest.mark.parametrize("machine", [M4, M55], ids=str)
def test_they_keep_it_at_extreme_parameters(machine):
    assert_replayed(machine, [extreme_case(np.random.default_rng(seed)) for seed in range(400)])


@pytest.mark.parametrize("machine", [M4, M55], ids=str)
def test_int16_terms_too_small_to_show_still_add_up(machine):
    for levels in np.arange(-32768, -24000, 200, dtype=np.int16).reshape(2, -1, 1):
        rows = np.repeat(levels, 2048, axis=1)
        rows[:, 0] = -10000
        job = Job("softmax", es.QTensor(rows, 0.001), es.TensorInfo(rows.shape, "int16", 2**-15, 0))
        (outcome,), _ = replay(machine, [job])
        terms = np.exp(0.001 * (rows + 10000.0))
        exact = np.minimum(32768 * terms / terms.sum(axis=1, keepdims=True), 32767)
        assert outcome.kernel.startswith("q16") and np.abs(outcome.result.data - exact).max() <= 0.55


@pytest.mark.parametrize("machine", [A53, A7, M4, M55, M55_INTEGER], ids=str)
def test_tuned_kernels_keep_the_contract(machine):
    assert_replayed(machine, BYTE_CASES + REST_CASES)


@pytest.mark.full
@pytest.mark.parametrize("machine", [A53, A7, A7_WITHOUT_NEON, M4, M55], ids=str)
def test_the_whole_table(machine):
    assert_replayed(machine, EVERY_CASE)


@pytest.mark.parametrize("machine", [A53, A76, A7, A7_WITHOUT_NEON, M4, M55, M55_INTEGER], ids=str)
def test_tflite_mode_gives_the_integers_of_the_pc(machine):
    pairs = [("softmax", name, None) for name in ("int8", "uint8", "int16")]
    pairs += [("softmax", "int8", "int16"), ("log_softmax", "int8", None), ("log_softmax", "uint8", None)]
    jobs, expected = [], []
    layouts = [((14, 1), 1), ((14, 12), 1), ((14, 35), 1), ((14, 300), 1), ((6, 5), 0)]
    gains = [(2e-6, 1), (0.0007, 1), (0.03, 1), (0.4, 1), (30, 1), (0.01, -1)]
    for (op, dtype, result), (shape, axis), (scale, beta) in itertools.product(pairs, layouts, gains):
        x = es.QTensor(Case(op, dtype, shape).inputs()[0].data, scale)
        y = getattr(es, op)(x, axis, beta=beta, dtype=result, mode="tflite")
        jobs.append(Job(op, x, es.TensorInfo(y.shape, y.dtype, y.scale, y.zero_point), axis, beta, mode="tflite"))
        expected.append(y.data)
    for outcome, integers in zip(replay(machine, jobs)[0], expected):
        np.testing.assert_array_equal(outcome.result.data, integers, outcome.kernel)


@pytest.mark.parametrize("machine", [HOST, A53, A76, N2, A7, A7_WITHOUT_NEON, M4_ALL, *SMALL], ids=str)
def test_the_self_test_passes(machine, tmp_path):
    printed = machine.run_program(machine.install / "bin/edgesoftmax-selftest", tmp_path).stdout
    checks = 42 if machine not in SMALL else 10 if machine.types else 40
    assert f"{checks} of {checks} checks passed" in printed


@pytest.mark.parametrize(
    ("machine", "isa"),
    [
        (A53, "neon"),
        (A7, "neon"),
        (A7_WITHOUT_NEON, "scalar"),
        (A9, "scalar"),
        (M4, "scalar"),
        (M55, "helium"),
        (M55_INTEGER, "helium"),
    ],
    ids=str,
)
def test_each_core_gets_its_instruction_set(machine, isa):
    (outcome,), _ = replay(machine, [sample_job("int8", "softmax", (2, 100))])
    assert outcome.kernel.endswith(isa)


def test_a_small_build_refuses_what_it_left_out():
    left_out = [
        Case("softmax", "float32", (2, 5)),
        Case("softmax", "int8", (2, 5), result="int16"),
        Case("top_k", "int8", (2, 5)),
        Case("softmax", "int8", (2, 5), scale=1e100),
        Case("softmax", "int8", (2, 5), mask="random"),
    ]
    outcomes, _ = replay(M4_INT8, [job_of(case) for case in left_out])
    assert [outcome.status for outcome in outcomes] == [lib.ES_ERROR_UNSUPPORTED] * 4 + [lib.ES_ERROR_MASK]


@pytest.mark.parametrize("machine", [A53, A7], ids=str)
def test_instruction_budgets(machine):
    counts = [count_in_c(machine, sample_job(*column, SHAPE)) / np.prod(SHAPE) for column in COLUMNS]
    assert all(0 < count <= budget for count, budget in zip(counts, BUDGETS[machine.target])), counts
