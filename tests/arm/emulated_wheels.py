"""The cross-built wheels, installed in Debian's Arm Pythons."""

import pickle
import re
import subprocess
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite.builder import softmax_model
from tests.support.shared import shared_path
from tools.arm.machines import A7, A7_WITHOUT_NEON, A53, A76, N2, ROOT

CORES = [A53, A76, A7, A7_WITHOUT_NEON]
# Importing the package first keeps pytest from finding the checkout's.
PYTEST = ["-c", "import edgesoftmax, pytest; raise SystemExit(pytest.main())", "-p", "no:cacheprovider"]


class Suite(NamedTuple):
    """Files of tests, the cores that run them, and what `pytest -k` chooses from them, without and with --full."""

    files: list
    cores: list
    quick: str = ""
    full: str = ""


DRAWS = "test_the_contract and not at_length and (float32 or 2049-int8 or 700-float64)"
ORDERS = "(any_k and float32 and not 9001) or plus_infinity"
SHORT_ATTENTION = "quick or (cpu and (known or excluded or without_a))"
SHORT_DELEGATE = "not (random_chains or oracle or resizing_and_threads)"
SUITES = [
    Suite(["interface/test_direct_call.py", "arm/on_board.py"], CORES, "not delegate", "not delegate"),
    Suite(["dense/test_bias.py", "dense/test_cross_entropy.py"], [A53, A7], "every_type_and_family and float32"),
    Suite(
        ["sampling/test_draws.py", "dense/test_top_k.py"],
        [A53, A7],
        f"not reference and (known or misleads or histogram or ({DRAWS}) or {ORDERS})",
        "not (hugging or bfloat16)",
    ),
    Suite(
        ["attention/test_table.py", "native/test_chain_rules.py"],
        [A53, A76, A7],
        f"{SHORT_ATTENTION} or (neon and (ends_of_a_row or (both_ranges and types1)))",
    ),
    Suite(["attention/test_int8.py"], [A76], "neon and not threads", "not reference"),
    Suite(["layers/test_linear_kernels.py"], [*CORES, N2], "not reference", "not reference"),
    Suite(["layers/test_norms.py"], [A53, A7], "not reference", "not reference"),
    Suite(["tflite/test_delegate.py", "tflite/test_attention.py"], [A7], SHORT_DELEGATE, SHORT_DELEGATE),
    Suite(["tflite/test_int8.py", "tflite/test_keras.py"], [A53, A7], "whole_block or resized", "not converted"),
]


def run_python(machine, *arguments):
    """On the instruction set that the core chooses. The cores without NEON cover the scalar one."""
    return machine.run_python(*arguments, EDGESOFTMAX_ISA="scalar" if machine == A7_WITHOUT_NEON else "neon")


def run_tests(machine, chosen, *options):
    """`chosen` has a `-k` for each file. They share one process, since pytest takes seconds to start under QEMU."""
    keywords = " or ".join(f"({Path(file).name} and ({words or 'test'}))" for file, words in chosen.items())
    printed = run_python(machine, *PYTEST, *(f"tests/{file}" for file in chosen), "-k", keywords, *options).stdout
    assert set(re.findall(r"^tests/(\S+) s*\.", printed, re.MULTILINE)) == set(chosen)


@pytest.mark.parametrize("machine", [*CORES, N2], ids=str)
def test_the_suites(machine, request):
    suites, full = [suite for suite in SUITES if machine in suite.cores], request.config.getoption("full")
    run_tests(machine, {file: suite.full if full else suite.quick for suite in suites for file in suite.files})


# For these operations an A76 runs the very code that an A53 does.
@pytest.mark.parametrize("machine", [A53, pytest.param(A76, marks=pytest.mark.full), A7, A7_WITHOUT_NEON], ids=str)
def test_the_case_table(machine, tmp_path):
    run_python(machine, "tests/arm/record_cases.py", tmp_path / "runs")
    runs, failures = pickle.loads((tmp_path / "runs").read_bytes()), []
    assert runs
    for case, x, mask, result in runs:
        try:
            case.checker(x, mask)(result)
        except AssertionError as error:
            failures.append(f"{case}: {error}")
    assert not failures, "\n".join([f"{len(failures)} of {len(runs)} failed", *failures[:12]])


@pytest.mark.parametrize(("machine", "family"), [(A53, "reals"), (A76, "byte_dots")], ids=str)
def test_attention_uses_dot_products_where_the_core_has_them(machine, family):
    code = "x = es.TensorInfo((9, 8), 'int8', 0.1); print(es.plan(es.attention, x, x, x).kernel)"
    assert machine.run_python("-c", f"import edgesoftmax as es; {code}").stdout == f"attention_q8_{family}_neon\n"


@pytest.mark.parametrize(
    ("machine", "family"), [(A53, "pairs"), (A76, "dots"), (N2, "matrices"), (A7, "pairs")], ids=str
)
def test_each_core_gets_its_own_products(machine, family):
    code = "print(es.plan(es.linear, es.TensorInfo((1,), 'float32'), es.Weights([[1.0]])).kernel)"
    assert machine.run_python("-c", f"import edgesoftmax as es; {code}").stdout == f"linear_f32_byte_{family}_neon\n"


@pytest.mark.parametrize("machine", [A53, A7], ids=str)
def test_the_delegate_on_public_models(machine, request):
    shared_path("models")
    run_tests(machine, {"arm/on_board.py": "delegate"}, *["--full"] * request.config.getoption("full"))


@pytest.mark.full
def test_the_delegate_on_generated_models_in_64_bits():
    run_tests(A53, dict.fromkeys(["tflite/test_delegate.py", "tflite/test_attention.py"], SHORT_DELEGATE))


@pytest.mark.full
@pytest.mark.parametrize("machine", [A53, A7], ids=str)
@pytest.mark.parametrize(
    "file",
    [
        "grouped/test_contract.py",
        "gradients/test_definition.py",
        "native/test_guard_pages.py",
        "faults/test_float_mode.py",
    ],
)
def test_the_long_sweeps(machine, file):
    """What emulated_kernels.py cannot replay. It has the dense table, whose oracle then runs on the PC."""
    run_tests(machine, {file: "not reference"})


@pytest.mark.parametrize("machine", ["aarch64", "armv7l"])
def test_the_wheel_suits_old_boards(machine, tmp_path):
    (wheel,) = ROOT.glob(f"dist/edgesoftmax-*-py3-none-*manylinux2014_{machine}*.whl")
    report = subprocess.check_output([ROOT / ".venv-cross/bin/auditwheel", "show", wheel], text=True)
    assert re.search(rf'platform\s+tag:\s+"manylinux_2_17_{machine}"', report)
    libraries = {name for name in zipfile.ZipFile(wheel).namelist() if ".so" in name}
    threaded = {f"_edgesoftmax/libedgesoftmax{part}.so" for part in ("", "_delegate", "_onnxruntime")}
    assert libraries == {*threaded, "_edgesoftmax/libedgesoftmax_arrays.so"}
    # Before glibc 2.34 the threads were a library of their own.
    for name in threaded:
        library = zipfile.ZipFile(wheel).extract(name, tmp_path)
        assert "libpthread.so.0" in subprocess.check_output(["readelf", "-d", library], text=True)


def test_keyword_spotting_on_a_pi():
    model, sample = shared_path("models/kws_int8.tflite"), shared_path("models/kws_int8.sample0.npy")
    assert A53.run_python("examples/keyword_spotting.py", model, sample).stdout.startswith("on ")


def test_keyword_spotting_on_a_32_bit_pi(tmp_path):
    logits, scores = es.TensorInfo((1, 3), "int8", 0.125, 0), es.TensorInfo((1, 3), "int8", 1 / 256, -128)
    (tmp_path / "head.tflite").write_bytes(softmax_model(logits, scores))
    np.save(tmp_path / "logits.npy", np.int8([0, 8, -100]))
    files = [tmp_path / "head.tflite", tmp_path / "logits.npy"]
    printed = A7.run_python("examples/keyword_spotting.py", *files, "--words", "no yes silence").stdout
    assert printed == f"yes {1 / (1 + np.exp(-1)):.2f}\n"
