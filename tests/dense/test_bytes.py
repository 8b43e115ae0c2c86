"""8 bits to 8 bits, on the rows where the errors of tables add up the most."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.support.cases import SOFTMAXES, Case, assert_cases
from tests.support.contract import Exact

# Closest where the kernels change how they split a gap, and fine enough to cross each such place.
SCALES = [1e-3, 0.02, 0.048, 0.05, *np.geomspace(0.1, 0.32, 12).tolist(), 0.6, 1.1, 1.9, 2.5, 9.0, 40.0]


def one_above_flat(length):
    """A row for each gap: the maximum once, and all the others that far below it."""
    rows = np.repeat(127 - np.arange(256)[:, None], length, 1).astype(np.int8)
    rows[:, length // 3] = 127
    return rows


def exact_steps(op, scale, length):
    """For each gap, the results of the maximum and of the others, in unrounded default steps from the lowest."""
    z = -scale * np.arange(256)
    logs = np.stack([0 * z, z], 1) - np.log1p((length - 1) * np.exp(z))[:, None]
    return np.clip(256 * np.exp(logs) if op == "softmax" else 255 + 16 * logs, 0, 255)


@pytest.mark.parametrize("length", [81, 128, 1000, 2000, 4095, 4096, 6143])
@pytest.mark.parametrize("op", SOFTMAXES)
def test_every_gap_repeated_along_a_row(op, length, cpu_backend):
    """An error shows only next to a tie, so each scale comes with neighbours that move the results a little."""
    rows = one_above_flat(length)
    for scale in np.outer(SCALES, 1 + np.arange(1 if cpu_backend == "cpu-scalar" else 6) * 3e-4).flat:
        y = getattr(es, op)(es.QTensor(rows, scale), backend=cpu_backend).data[:, [length // 3, -1]]
        assert np.abs(y + 128.0 - exact_steps(op, scale, length)).max() <= 0.51, scale


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", SOFTMAXES)
def test_every_gap_from_every_maximum(op, dtype, cpu_backends):
    limits = np.iinfo(dtype)
    rows = np.minimum.outer(np.arange(limits.min, limits.max + 1), np.arange(limits.min, limits.max + 1)).astype(dtype)
    for scale, beta in [(0.03, 1.0), (0.1, 1.0), (0.1, -1.0), (0.7, 1.0), (1.7, -1.0)]:
        x = es.QTensor(rows if beta > 0 else ~rows, scale)
        exact = Exact(op, x, beta=beta)
        for backend in cpu_backends:
            exact.check(getattr(es, op)(x, beta=beta, backend=backend))


def test_scales_and_lengths(cpu_backends):
    shapes = [(37, 80), (37, 129), (11, 513), (2, 4096), (1, 9001)]
    cases = [Case(op, "int8", shape, scale=scale) for op in SOFTMAXES for shape in shapes for scale in SCALES[::3]]
    assert_cases(cases, cpu_backends)


def test_a_row_does_not_depend_on_the_rows_beside_it(cpu_backend):
    x, _ = Case("softmax", "int8", (40, 200), scale=0.06).inputs()
    together = es.softmax(x, backend=cpu_backend).data
    np.testing.assert_array_equal([es.softmax(x[row], backend=cpu_backend).data for row in range(40)], together)
